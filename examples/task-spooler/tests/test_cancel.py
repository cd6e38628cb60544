"""tsp lists a job as running a moment before `tsp -k` can reach it."""

from datetime import UTC, datetime

import pytest
from anybatch_tsp import TaskSpooler

from anybatch import Handle, Shell, UnavailableError

STAND_IN = """#!/bin/sh
case $1 in
-l) echo 'ID State Output E-Level Times(r/u/s) Command'; echo '7 running (...) [token]bash' ;;
-r) exit 255 ;;
-k) {kill} ;;
esac
"""


@pytest.mark.parametrize(
    ("kill", "started"),
    [("echo 'Error: strange PID received: 0' >&2; exit 255", True), ("exit 0", False)],
    ids=["tsp has no pid yet", "the job has no process group yet"],
)
def test_a_cancel_that_may_have_missed_is_not_called_done(tmp_path, monkeypatch, kill, started):
    (tmp_path / "tsp").write_text(STAND_IN.format(kill=kill))
    (tmp_path / "tsp").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    if started:
        (tmp_path / "log").touch()
    with pytest.raises(UnavailableError, match="still starting job 7"):
        TaskSpooler(Shell()).cancel([Handle("7", "token", datetime.now(UTC), tmp_path)])
