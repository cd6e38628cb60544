import os
import shutil

import pytest


@pytest.fixture
def wrap(tmp_path, monkeypatch):
    """Put a script before one of Slurm's commands. It calls the real one as `real`."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def wrap(program, body):
        script = f'#!/bin/bash\nset -o pipefail\nreal() {{ {shutil.which(program)} "$@"; }}\n{body}\n'
        (folder / program).write_text(script)
        (folder / program).chmod(0o755)

    return wrap
