"""The supervisor's states and results as anybatch's values."""

import signal
from collections.abc import Sequence
from datetime import UTC, datetime

from anybatch import ExitInfo, Handle, State, Status, Usage
from anybatch_local import _ids, _protocol
from anybatch_local._protocol import BatchState, Result

_STATUSES = {
    chr(_protocol.BLOCKED): Status(State.PENDING, "waiting for other jobs to end"),
    chr(_protocol.HELD): Status(State.HELD, "held by its owner"),
    chr(_protocol.RUNNING): Status(State.RUNNING),
    chr(_protocol.SUSPENDED): Status(State.SUSPENDED, "stopped by a signal"),
}
_SIGNAL_EXIT_BASE = 128  # a shell reports signal N as exit code 128 + N


def statuses(handles: Sequence[Handle], batch: BatchState) -> dict[Handle, Status]:
    """Return the status of each of these jobs that is in the batch and has not ended."""
    known = {**_STATUSES, chr(_protocol.READY): Status(State.PENDING, batch.reason)}
    expected_number, states = str(batch.number), batch.states
    found = {}
    for handle in handles:
        number, index = _ids.split(handle.id)
        if number == expected_number and index < len(states) and states[index] in known:
            found[handle] = known[states[index]]
    return found


def exit_info(result: Result, host: str) -> ExitInfo:
    """Return the end of a job on this host."""
    exit_code = result.code
    signal_number = None
    if exit_code is not None:
        if exit_code < 0:
            exit_code = _SIGNAL_EXIT_BASE + abs(exit_code)
        if 0 < exit_code - _SIGNAL_EXIT_BASE < signal.NSIG:
            signal_number = exit_code - _SIGNAL_EXIT_BASE
    return ExitInfo(
        State(result.state),
        exit_code=exit_code,
        signal=signal_number,
        reason=result.reason,
        host=None if result.started is None else host,
        started=_datetime(result.started),
        ended=_datetime(result.ended),
        usage=Usage(result.wall_seconds, result.cpu_seconds, result.max_rss_bytes),
    )


def _datetime(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
