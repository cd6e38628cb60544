"""Lists the queue with squeue, and says where each job stands."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from anybatch import Batch, ExitInfo, Handle, Reply, Shell, State, Status
from anybatch_slurm import _errors, _ids, _logs, _messages, _rows, _states
from anybatch_slurm._commands import Commands
from anybatch_slurm._rows import TOKEN_LENGTH, Row

# "Field:|" lifts the limit of 20 columns. The name is cut off where our tokens end.
FORMAT = (
    f"ArrayJobID:|,ArrayTaskID:|,Name:{TOKEN_LENGTH}|,State:|,exit_code:|,BatchHost:|,StartTime:|,EndTime:|,"
    "Partition:|,PendingTime:|,Reason:"
)
_FIELD_COUNT = len(FORMAT.split(","))
# squeue leaves the column of a field that it does not know empty. We need the first three.
_HEADER = re.compile(r"^ARRAY_JOB_ID(?:\|[^|\n]+){2}(?:\|.*)?\n", re.MULTILINE)
_ROW_START = re.compile(r"(?P<job>\d+)\|[^|]*\|(?P<from_name>.*)")
_WORK_DIR_HEADER = re.compile(r"^WORK_DIR\b", re.MULTILINE)


def statuses(commands: Commands, handles: Sequence[Handle]) -> dict[Handle, Status]:
    """Return the status of each job that the controller still knows."""
    logs = _logs.Logs()
    found = {}
    for handle, row in _rows.pair_with_handles(list_states(commands, handles), handles):
        found[handle] = _logs.OVER_MEMORY if logs.killed_for_memory(handle, row.info.state) else row.status
    return found


def find_job(commands: Commands, batch: Batch) -> str | None:
    """Return the job id of a batch, if the controller knows it."""
    reply = _squeue(commands, batch.name.index(batch.token) + TOKEN_LENGTH, f"--name={batch.name}")
    if reply is None:
        return None
    rows = _rows.read(reply, _parse, {batch.token}, strict=False)
    return rows[0].job if rows else None


def list_states(commands: Commands, handles: Sequence[Handle]) -> list[Row]:
    """Return the rows of these jobs, with states that can be reported."""
    return _allow_for_other_qos(commands, list_jobs(commands, handles, strict=True))


def list_jobs(commands: Commands, handles: Sequence[Handle], *, strict: bool) -> list[Row]:
    """Return the rows of these jobs and their arrays. Unless `strict`, a row need only show whose it is."""
    if not handles:
        return []
    jobs = dict.fromkeys(_ids.job_of(handle) for handle in handles)  # a set that keeps its order
    tokens = {handle.token for handle in handles}
    width = max(len(handle.name or handle.token) for handle in handles)
    # The controller sends all of the user's jobs anyway, so a list that is too long is left out.
    selection = [f"--jobs={','.join(jobs)}"] if len(list(Shell.chunks(jobs))) == 1 else []

    def query(*options: str) -> list[Row]:
        reply = _squeue(commands, width, *selection, *options)
        if reply is None:
            return []
        if renamed := _jobs_without_token(reply.stdout, tokens).intersection(jobs):
            reply = _restore_names(commands, reply, width, [h for h in handles if _ids.job_of(h) in renamed])
        return _rows.read(reply, _parse, tokens, jobs, strict=strict)

    rows = query()
    if any(_mixes_states(row) for row in rows):
        return query("--array")  # a row for each task
    return rows


def _squeue(commands: Commands, name_width: int, *options: str) -> Reply | None:
    """Return the reply, or `None` if the controller says that it does not know the one job asked for."""
    columns = FORMAT.replace(f"Name:{TOKEN_LENGTH}", f"Name:{name_width}")
    reply = commands.run("squeue", "--me", "--all", "--states=all", f"--Format={columns}", *options)
    return None if _messages.UNKNOWN_JOB in _errors.error_texts(reply) else reply


def _parse(text: str, tokens: Collection[str], jobs: Collection[str]) -> Iterator[Row]:
    """Yield the rows with these tokens. `jobs` are their ids, as far as those are known."""
    header, *lines = _rows.table_lines(text, _HEADER)
    has_all_columns = len(header.split("|")) == _FIELD_COUNT
    in_strangers_row = False  # whose name may go on over several lines, and start one with any number
    for line in lines:
        start = _ROW_START.match(line)
        if not start:
            if _rows.may_be_ours(line, tokens, () if in_strangers_row else jobs):
                raise _rows.UnreadableLine(line)
            continue
        token = _rows.token_in(start["from_name"], tokens)
        in_strangers_row = token is None
        if token is None:
            continue
        fields = line.split("|", _FIELD_COUNT - 1)
        if has_all_columns and len(fields) == _FIELD_COUNT:
            yield from _parse_fields(fields, token, line)
        else:
            yield from _rows.whole_job_rows(start["job"], token, Status(State.RUNNING), line)


def _parse_fields(fields: list[str], token: str, line: str) -> list[Row]:
    job, task_list, _name, state, exit_code, host, start, end, partition, pending_time, reason = fields
    waited = int(pending_time) if re.fullmatch(r"\d{1,10}", pending_time) else 0
    status = _states.status(state.strip(), reason.strip(), partition, waited)
    try:
        tasks = () if task_list == "N/A" else _ids.parse_tasks(task_list)
    except ValueError:
        return _rows.whole_job_rows(job, token, status, line)
    return [Row(job, tasks, token, status, _states.exit_info(status, exit_code, host, start, end))]


def _mixes_states(row: Row) -> bool:
    """squeue merges an array's waiting tasks and joins their reasons, which hides which ones are held."""
    if not row.tasks or row.status.state is not State.PENDING:
        return False
    reasons = (row.status.reason or "").split(",")
    states = {_states.status("PENDING", reason, partition="any").state for reason in reasons}
    return len(states) > 1


def _jobs_without_token(text: str, tokens: Collection[str]) -> set[str]:
    """Return the jobs that squeue lists under other names: strangers', or ours that were renamed."""
    listed = re.findall(r"^(\d+)\|[^|\n]*\|(.*)\n", text, re.MULTILINE)
    return {job for job, from_name in listed if not _rows.token_in(from_name, tokens)}


def _restore_names(commands: Commands, reply: Reply, width: int, handles: Sequence[Handle]) -> Reply:
    """Return squeue's reply as it would be if these jobs still had our names for them.

    A user or a site's plugin may rename a job. Its working folder, the batch's, has the token too.
    """
    folders = commands.run("squeue", "--me", "--all", "--states=all", "--Format=WorkDir:")
    if folders.returncode or not _WORK_DIR_HEADER.search(folders.stdout):
        raise _errors.query_error(folders)
    # squeue pads a name to the column's width, and it may hold any character, even "|" or a line end.
    # A wrapper may not pad it. The state that follows tells which it is.
    name_column = rf"(?s:.{{{width}}})\|(?=[A-Z_]+\|)|[^|\n]*\|"
    text = reply.stdout
    for job, token in _ids.by_job(handles):
        if token in folders.stdout:
            text = re.sub(
                rf"^({job}\|[^|\n]*\|)(?:{name_column})", rf"\g<1>{token}|", text, flags=re.MULTILINE
            )
    return replace(reply, stdout=text)


def _allow_for_other_qos(commands: Commands, rows: list[Row]) -> list[Row]:
    """Since 24.11 a job may name several QOS. It is not stuck just because it does not fit one of them."""
    stuck_on_qos = {row.job for row in rows if row.status.parked and "QOS" in (row.status.reason or "")}
    if not stuck_on_qos:
        return rows
    reply = commands.run("squeue", "--me", "--all", "--Format=ArrayJobID:|,QOS:")
    if reply.returncode:
        raise _errors.query_error(reply)
    with_one_qos = set(re.findall(r"^(\d+)\|[^,\n]*\n", reply.stdout, re.MULTILINE))
    may_yet_start = stuck_on_qos - with_one_qos
    return [_as_pending(row) if row.status.parked and row.job in may_yet_start else row for row in rows]


def _as_pending(row: Row) -> Row:
    reason = (row.status.reason or "").removeprefix(_states.NEVER_STARTS)
    return replace(row, status=Status(State.PENDING, reason), info=ExitInfo(State.PENDING, reason=reason))
