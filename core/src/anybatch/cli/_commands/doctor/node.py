"""What the test job shows of its node."""

import re
from pathlib import Path

from anybatch._model.units import format_duration
from anybatch.cli._commands.doctor.finding import Finding
from anybatch.cli._exit_status import NOT_SUCCEEDED
from anybatch.cli._output.failures import last_lines

COMMAND = 'echo "bash $BASH_VERSION"; for t in date mkdir mv sleep; do type -P $t || echo "lacks $t"; done'
"""The test job's."""

_OLDEST_BASH = (3, 2)
_SKEW_SECONDS = 5.0  # that clocks may differ by
_LAG_SECONDS = 90.0  # that NFS may take to show a record


def check_tools(stdout: Path, *, shared_filesystem: bool) -> Finding:
    """Whether the job's output arrived, and shows the bash and the tools that the job script needs."""
    output = "\n".join(last_lines(stdout))
    version = re.search(r"^bash (\d+)\.(\d+)", output, re.MULTILINE)
    lacking = re.findall(r"^lacks (\w+)", output, re.MULTILINE)
    if lacking or not version:
        detail = f"it lacks {', '.join(lacking)}" if lacking else f"the job's output did not reach {stdout}"
        fix = "give every node coreutils on PATH, and the spool"
        return Finding("node", "fail", detail, fix, exit_status=NOT_SUCCEEDED)
    if (int(version[1]), int(version[2])) < _OLDEST_BASH:
        return Finding(
            "node", "fail", f"it has {version[0]}", "install bash 3.2 or later", exit_status=NOT_SUCCEEDED
        )
    files = "sees the spool" if shared_filesystem else "sent files back"
    return Finding("node", "ok", f"it {files}, and has {version[0]}")


def check_clock(submitted: float, started: float, ended: float, seen: float) -> Finding:
    """Whether the node's times, `started` and `ended`, lie between ours."""
    ahead = ended - seen
    behind = max(submitted - started, seen - ended - _LAG_SECONDS)
    if max(ahead, behind) <= _SKEW_SECONDS:
        return Finding("clock", "ok", "the node agrees on the time")
    direction = "ahead of" if ahead > behind else "behind"
    detail = (
        f"the node's clock is at least {format_duration(int(max(ahead, behind)))} {direction} this host's"
    )
    fix = "synchronise both hosts, as with NTP, or the times that jobs report will be wrong"
    return Finding("clock", "fail", detail, fix, exit_status=NOT_SUCCEEDED)
