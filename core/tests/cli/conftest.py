import importlib
import math
import os
import secrets
from pathlib import Path

import pytest
from core.tests.cli.helpers import Result, backend_source, until

from anybatch._engine import keeper
from anybatch.cli import main
from anybatch.cli._output import follow


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs a command in this process, on the local backend."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANYBATCH_BACKEND", "local")
    monkeypatch.setattr(follow, "_QUIET_SECONDS", math.inf)  # a busy machine must not add "is pending"

    def call(*words):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(words)
        return Result(ended.value.code, *capfd.readouterr())

    state = Path(os.environ["ANYBATCH_STATE_DIR"])
    yield call
    (tmp_path / "gate").touch()
    (tmp_path / "down").unlink(missing_ok=True)
    until(lambda: not keeper.running(state))


@pytest.fixture
def configure():
    """Writes the user's configuration file."""

    def write(text):
        path = Path(os.environ["XDG_CONFIG_HOME"], "anybatch", "config.toml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a distribution whose module has this source and an object named `plugin`."""
    (folder := tmp_path / "installed").mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))

    def add(group, name, source, distribution=None):
        distribution = distribution or name
        module = f"plugin_{secrets.token_hex(4)}"
        (folder / f"{module}.py").write_text(source)
        (info := folder / f"test_{distribution}-1.2.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: test-{distribution}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[anybatch.{group}]\n{name} = {module}:plugin\n")
        os.utime(folder, (0, len(os.listdir(folder))))  # listings are cached by this time
        importlib.invalidate_caches()

    return add


@pytest.fixture
def down(cli, install, tmp_path, monkeypatch):
    """Jobs go to a scheduler that gives no answer while this file exists."""
    install("backends", "flaky", backend_source())
    monkeypatch.setenv("ANYBATCH_BACKEND", "flaky")
    monkeypatch.setenv("DOWN", str(tmp_path / "down"))
    return tmp_path / "down"
