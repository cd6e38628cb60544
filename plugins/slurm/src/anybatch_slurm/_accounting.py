"""Says how jobs ended, from sacct, from the controller while it remembers them, and from their logs."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from anybatch import Batch, ConfigError, ExitInfo, Handle, Reply, Shell, State, UnavailableError
from anybatch_slurm import _ids, _logs, _rows, _states, _status
from anybatch_slurm._commands import Commands
from anybatch_slurm._rows import Row

FORMAT = "JobID,State,ExitCode,NodeList,Start,End,TotalCPU,MaxRSS,JobName"
_FIELD_COUNT = len(FORMAT.split(","))
_HEADER = re.compile(r"^JobID\|(?:[^|\n]*\|){7}[^|\n]+\n", re.MULTILINE)
# 41, 64_3, 64_[4-9%2], 70+1 for a part of a heterogeneous job, and any of them with a step: 41.batch.
_JOB_ID = re.compile(r"(?P<job>\d+)(?:_\[?(?P<tasks>[^\]]*?)\]?|\+\d+)?(?P<step>\.[\w+]+)?")
_CPU_TIME = re.compile(r"(?:(\d{1,9})-)?(?:(\d\d):)?(\d\d):(\d\d(?:\.\d+)?)")
_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?)([KMGT]?)")
_SIZE_UNITS = {"": 1, "K": 1024, "M": 1024**2, "G": 1024**3, "T": 1024**4}

_MAX_SINGLE_TASKS = 200  # up to this many, sacct is asked about single tasks instead of their whole arrays
_FIND_SECONDS = 5  # nothing is submitted until `find` answers, so this is all that it gives to sacct


class Accounting:
    """A cluster's record of ended jobs. Where there is none, or it is not `enabled`, sacct knows no job."""

    def __init__(self, commands: Commands, *, enabled: bool) -> None:
        self._commands = commands
        self._enabled = enabled

    def find_job(self, batch: Batch) -> str | None:
        """Return the job id of a batch that the controller has forgotten, if sacct gives it promptly."""
        selection = [f"--name={batch.name}", "--allocations", "--starttime=now-7days"]
        try:
            reply = self._sacct(selection, timeout=_FIND_SECONDS)
            rows = _rows.read(reply, _parse, {batch.token}, strict=False) if reply else []
        except (UnavailableError, ConfigError):
            return None  # such a job is over, so nothing need wait for accounting to return
        return rows[0].job if rows else None

    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        """Return how these jobs ended. A failure of sacct is raised only if nothing else tells of any."""
        in_queue = _rows.by_handle(_status.list_states(self._commands, handles), handles)
        ended = [h for h in handles if h not in in_queue or in_queue[h].info.state.ended]
        sacct_error = None
        try:
            history = self._history(ended, in_queue)
        except (UnavailableError, ConfigError) as error:
            history, sacct_error = [], error
        in_history = _rows.by_handle(history, ended)
        accounted_jobs = {(row.job, row.token) for row in history}

        logs = _logs.Logs()
        infos = {}
        for handle in ended:
            from_queue = in_queue[handle].info if handle in in_queue else None
            from_sacct = in_history[handle].info if handle in in_history else None
            if from_sacct and not from_sacct.state.ended:  # accounting lags
                if from_queue and _exited_by_itself(from_queue):
                    continue  # it left a record, and accounting is about to have its usage
                from_sacct = None
            if info := _combine(from_queue, from_sacct):
                detailed = from_sacct or info  # only accounting has the steps
                if detailed.state is State.OUT_OF_MEMORY or logs.killed_for_memory(handle, info.state):
                    info = replace(info, state=State.OUT_OF_MEMORY, reason=_logs.OVER_MEMORY.reason)
                infos[handle] = info
            elif logs.has_started(handle):
                if cause := logs.stop_cause(handle):
                    infos[handle] = ExitInfo(cause.state, reason=cause.reason)
            elif handle not in in_history and (_ids.job_of(handle), handle.token) in accounted_jobs:
                # Cancelling a waiting task only strikes it from its array's list.
                infos[handle] = ExitInfo(State.CANCELLED, reason="CANCELLED")
        if sacct_error and not infos:
            raise sacct_error
        return infos

    def _history(self, handles: Sequence[Handle], in_queue: Collection[Handle]) -> list[Row]:
        jobs = {_ids.job_of(handle) for handle in handles}
        tokens = {handle.token for handle in handles}

        def query(ids: Iterable[str]) -> list[Row]:
            rows = []
            for chunk in Shell.chunks(dict.fromkeys(ids)):
                if reply := self._sacct([f"--jobs={','.join(chunk)}"]):
                    rows += _rows.read(reply, _parse, tokens, jobs)
            return rows

        if len(handles) > _MAX_SINGLE_TASKS:
            return query(_ids.job_of(handle) for handle in handles)
        history = query(handle.id for handle in handles)
        in_history = _rows.by_handle(history, handles)
        missing = [handle for handle in handles if handle not in in_history and handle not in in_queue]
        # Tasks that never started share a row, which only the array's id selects.
        return history + query(_ids.job_of(handle) for handle in missing if _ids.task_of(handle) is not None)

    def _sacct(self, selection: list[str], timeout: float | None = None) -> Reply | None:
        """Return the reply, or `None` where there is no accounting."""
        if not self._enabled:
            return None
        options = ["--parsable2", "--noconvert", "--duplicates", f"--format={FORMAT}"]
        try:
            reply = self._commands.run("sacct", *options, *selection, timeout=timeout)
        except ConfigError:  # sites without accounting need not install sacct
            return None
        return None if "Slurm accounting storage is disabled" in reply.stderr.splitlines() else reply


def _exited_by_itself(info: ExitInfo) -> bool:
    return info.exit_code is not None and info.state in (State.SUCCEEDED, State.FAILED)


def _combine(from_queue: ExitInfo | None, from_sacct: ExitInfo | None) -> ExitInfo | None:
    """The controller has the true exit code, and accounting has the usage."""
    # Before 25.11, sacct takes 128 off an exit code of 128 or more.
    if from_queue and from_sacct:
        return replace(from_queue, usage=from_sacct.usage)
    return from_queue or from_sacct


def _parse(text: str, tokens: Collection[str], jobs: Collection[str]) -> list[Row]:
    """Return the rows with these tokens. A step's line follows its job's, and adds to that row."""
    rows: list[Row] = []
    in_our_job = False
    in_free_text = False  # the name of a step, or of a stranger's job, may go on over several lines
    _header, *lines = _rows.table_lines(text, _HEADER)
    for line in lines:
        fields = line.split("|", _FIELD_COUNT - 1)
        job_id = _JOB_ID.fullmatch(fields[0])
        step = job_id["step"] if job_id else None
        if not job_id or len(fields) < _FIELD_COUNT:
            if not step and _rows.may_be_ours(line, tokens, () if in_free_text else jobs):
                raise _rows.UnreadableLine(line)
        elif step:
            in_free_text = True
            if in_our_job:
                rows[-1] = _add_step(rows[-1], step, fields)
        else:
            token = _rows.token_in(fields[-1], tokens)
            in_our_job = token is not None
            in_free_text = not in_our_job
            if token:
                rows += _parse_job(job_id, token, fields, line)
    return rows


def _parse_job(job_id: re.Match[str], token: str, fields: list[str], line: str) -> list[Row]:
    _id, state, exit_code, nodes, start, end, cpu_time, _max_rss, _name = fields
    status = _states.status(state.partition(" ")[0])  # as in "CANCELLED by 1000"
    try:
        tasks = () if job_id["tasks"] is None else _ids.parse_tasks(job_id["tasks"])
    except ValueError:
        return _rows.whole_job_rows(job_id["job"], token, status, line)
    info = _states.exit_info(status, exit_code, nodes, start, end)
    if info.started:
        info = replace(info, usage=replace(info.usage, cpu_seconds=_cpu_seconds(cpu_time)))
    return [Row(job_id["job"], tasks, token, status, info)]


def _add_step(row: Row, step: str, fields: list[str]) -> Row:
    """Only steps show the memory used, the signal that stopped the script, and where it ran."""
    _id, state, exit_code, nodes, _start, _end, _cpu_time, max_rss, _name = fields
    info = row.info
    if size := _SIZE.fullmatch(max_rss):
        step_peak = round(float(size[1]) * _SIZE_UNITS[size[2]])
        peak = max(step_peak, info.usage.max_rss_bytes or 0)
        info = replace(info, usage=replace(info.usage, max_rss_bytes=peak or None))
    if step == ".batch":
        _code, signal = _states.code_and_signal(exit_code)
        info = replace(info, host=nodes or info.host, signal=info.signal or signal)
    if state == "OUT_OF_MEMORY" and info.state is State.FAILED:
        info = replace(info, state=State.OUT_OF_MEMORY, reason=state)
    return replace(row, info=info)


def _cpu_seconds(text: str) -> float | None:
    """Read `[DD-][HH:]MM:SS[.mmm]`."""
    match = _CPU_TIME.fullmatch(text)
    if not match:
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
