"""Reading squeue and sacct.

The header line shows where an answer starts, so a banner is no row, and silence is no empty queue. A field
that cannot be read is left out. Where that would make a job of ours look gone, it is an `Unreadable`.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from anybatch import ExitInfo, Handle, State, Status, Usage
from anybatch_slurm import ids, states

# "Field:|" lifts the limit of 20 columns. The name is cut to its token.
QUEUE_FORMAT = (
    "ArrayJobID:|,ArrayTaskID:|,Name:12|,State:|,exit_code:|,BatchHost:|,StartTime:|,EndTime:|,"
    "Partition:|,PendingTime:|,Reason:"
)
ACCOUNTING_FORMAT = "JobID,State,ExitCode,NodeList,Start,End,TotalCPU,MaxRSS,JobName"
# squeue leaves the column of a field that it does not know empty. We need the first three.
QUEUE_HEADER = re.compile(r"^ARRAY_JOB_ID(?:\|[^|\n]+){2}(?:\|.*)?\n", re.MULTILINE)
FOLDERS_HEADER = re.compile(r"^WORK_DIR\b", re.MULTILINE)
ACCOUNTING_HEADER = re.compile(r"^JobID\|(?:[^|\n]*\|){7}[^|\n]+\n", re.MULTILINE)
QUEUE_FIELDS, ACCOUNTING_FIELDS = QUEUE_FORMAT.count(",") + 1, ACCOUNTING_FORMAT.count(",") + 1
TOKEN_LENGTH = 12
EVERY_TASK = (range(10**7),)
NO_HOST = ("n/a", "None assigned")
HANGUP = 1


class Unreadable(ValueError):
    """Its argument is the line that failed."""


@dataclass(frozen=True, slots=True)
class Row:
    """A plain job (no `tasks`), a task, or the tasks of an array that never started.

    A line of ours whose tasks or columns cannot be told apart is kept in `unread`. Its row stands for
    every task of the job, which is enough to find it and to cancel it.
    """

    job: str
    tasks: tuple[range, ...]
    token: str
    status: Status
    info: ExitInfo
    unread: str | None = None


def is_mixed(row: Row) -> bool:
    """squeue merges an array's waiting tasks and joins their reasons, which hides who is held."""
    if not row.tasks or row.status.state is not State.PENDING:
        return False
    reasons = (row.status.reason or "").split(",")
    return len({states.status("PENDING", part, "any").state for part in reasons}) > 1


def still_waiting(row: Row) -> Row:
    """The row of a job that looked as if it would never start, and may yet."""
    status = Status(State.PENDING, (row.status.reason or "").removeprefix(states.NEVER_STARTS))
    return replace(row, status=status, info=ExitInfo(status.state, reason=status.reason))


def match(rows: Iterable[Row], handles: Sequence[Handle]) -> dict[Handle, Row]:
    """Each handle's last row."""
    return dict(pairs(rows, handles))


def pairs(rows: Iterable[Row], handles: Sequence[Handle]) -> Iterator[tuple[Handle, Row]]:
    """Each row with its handles, at a cost that depends on the handles and not on the ranges' size."""
    jobs = ids.by_job(handles)
    ends = {key: max(task or 0 for task in tasks) + 1 for key, tasks in jobs.items()}
    for row in rows:
        if wanted := jobs.get(key := (row.job, row.token)):
            tasks = (task for r in row.tasks for task in range(r.start, min(r.stop, ends[key]), r.step))
            yield from [(wanted[task], row) for task in (tasks if row.tasks else [None]) if task in wanted]


def without_token(text: str, tokens: Collection[str]) -> set[str]:
    """The jobs that squeue lists under other names: strangers', or ours that were renamed."""
    listed = re.findall(r"^(\d+)\|[^|\n]*\|(.*)\n", text, re.MULTILINE)
    return {job for job, rest in listed if rest[:TOKEN_LENGTH] not in tokens}


def with_token(text: str, job: str, token: str) -> str:
    """squeue's answer as it would be if this job still had our name for it."""
    name = rf"(?s:.{{{TOKEN_LENGTH}}})\||[^|\n]*\|"  # squeue pads it, and it may hold any character
    return re.sub(rf"^({job}\|[^|\n]*\|)(?:{name})", rf"\g<1>{token}|", text, flags=re.MULTILINE)


def parse_queue(text: str, tokens: Collection[str], jobs: Collection[str]) -> Iterator[Row]:
    """The rows with these tokens. `jobs` are their ids, as far as those are known."""
    stranger = False  # whose name may go on over several lines
    header, *lines = _lines(text, QUEUE_HEADER)
    for line in lines:
        start = re.match(r"(\d+)\|([^|]*)\|(.*)", line)
        if not start or (token := start[3][:TOKEN_LENGTH]) not in tokens:
            if not start and _may_be_ours(line, tokens, () if stranger else jobs):
                raise Unreadable(line)
            stranger = stranger or bool(start)
            continue
        stranger = False
        fields = line.split("|", QUEUE_FIELDS - 1)
        if len(fields) < QUEUE_FIELDS or header.count("|") != QUEUE_FIELDS - 1:
            yield from _unread(start[1], token, Status(State.RUNNING), line)
            continue
        job, listed, _, word, code, host, began, ended, partition, waited, reason = fields
        seconds = int(waited) if re.fullmatch(r"\d{1,10}", waited) else 0
        status = states.status(word.strip(), reason.strip(), partition, seconds)
        try:
            tasks = () if listed == "N/A" else ids.parse_tasks(listed)
        except ValueError:
            yield from _unread(job, token, status, line)
        else:
            yield Row(job, tasks, token, status, _info(status, code, host, began, ended))


def parse_accounting(text: str, tokens: Collection[str], jobs: Collection[str]) -> list[Row]:
    """Like `parse_queue`. Steps add to the row of their job."""
    rows: list[Row] = []
    ours = free_text = False  # the name of a step, or of a stranger's job, may go on over several lines
    for line in _lines(text, ACCOUNTING_HEADER)[1:]:
        fields = line.split("|", ACCOUNTING_FIELDS - 1)
        start = re.fullmatch(r"(\d+)(?:_\[?([^\]]*?)\]?|\+\d+)?(\.[\w+]+)?", fields[0])
        if not start or len(fields) < ACCOUNTING_FIELDS:
            is_step = start and start[3]
            if not is_step and _may_be_ours(line, tokens, () if free_text else jobs):
                raise Unreadable(line)
            continue
        _, word, code, nodes, began, ended, cpu, rss, name = fields
        token = name[:TOKEN_LENGTH]
        ours = ours if start[3] else token in tokens
        free_text = bool(start[3]) or not ours
        if not ours:
            continue
        if start[3]:
            rows[-1] = _with_step(rows[-1], start[3], word, code, nodes, rss)
            continue
        status = states.status(word.partition(" ")[0])
        try:
            tasks = () if start[2] is None else ids.parse_tasks(start[2])
        except ValueError:
            rows += _unread(start[1], token, status, line)
            continue
        info = _info(status, code, nodes, began, ended)
        info = replace(info, usage=replace(info.usage, cpu_seconds=_seconds(cpu) if info.started else None))
        rows.append(Row(start[1], tasks, token, status, info))
    return rows


def _lines(text: str, header: re.Pattern[str]) -> list[str]:
    """The lines from the header on."""
    text = text.replace("\r\n", "\n")
    if not (found := header.search(text)):
        raise Unreadable(next((line for line in text.split("\n") if "|" in line), ""))
    *lines, unfinished = text[found.start() :].split("\n")
    if unfinished[:1].isdigit():
        raise Unreadable(unfinished)
    return [*lines, unfinished]


def _may_be_ours(line: str, tokens: Collection[str], jobs: Collection[str]) -> bool:
    """Tell a row in another layout from a site's farewell, or from a stranger's row."""
    first = re.match(r"\s*(\d+)\D", line)
    words = re.findall(rf"(?<!\w)\w{{{TOKEN_LENGTH}}}", line)
    return bool(first and first[1] in jobs) or any(word in tokens for word in words)


def _unread(job: str, token: str, status: Status, line: str) -> list[Row]:
    return [Row(job, tasks, token, status, ExitInfo(status.state), line) for tasks in ((), EVERY_TASK)]


def _info(status: Status, exit_code: str, host: str, began: str, ended: str) -> ExitInfo:
    ran = re.fullmatch(r"[\w.-]+(\[.*|,.*)?", host)
    started, end = _time(began) if ran else None, _time(ended)
    code, signal = (None, None) if host in NO_HOST else states.code_and_signal(exit_code)
    # The controller gives a job that it failed itself the status 1, which reads as a signal.
    if signal == HANGUP and not states.RAISED.fullmatch(status.reason or ""):
        signal = None
    return ExitInfo(
        status.state,
        # Slurm also shows 0 for a job that it stopped, or never started.
        exit_code=0 if status.state is State.SUCCEEDED else code,
        signal=signal,
        reason=status.reason,
        host=host if ran and not ran[1] else None,
        started=started,
        ended=end,
        usage=Usage(wall_seconds=(end - started).total_seconds() if started and end else None),
    )


def _with_step(row: Row, step: str, word: str, exit_code: str, nodes: str, rss: str) -> Row:
    """Only steps show the memory used, the signal that stopped the script, and where it ran."""
    info = row.info
    if size := re.fullmatch(r"(\d{1,20}(?:\.\d+)?)([KMGT]?)", rss):
        peak = round(float(size[1]) * 1024 ** " KMGT".index(size[2] or " "))
        peak = max(peak, info.usage.max_rss_bytes or 0)
        info = replace(info, usage=replace(info.usage, max_rss_bytes=peak or None))
    if step == ".batch":
        info = replace(
            info, host=nodes or info.host, signal=info.signal or states.code_and_signal(exit_code)[1]
        )
    if word == "OUT_OF_MEMORY" and info.state is State.FAILED:
        info = replace(info, state=State.OUT_OF_MEMORY, reason=word)
    return replace(row, info=info)


def _time(text: str) -> datetime | None:
    return datetime.fromtimestamp(int(text), UTC) if re.fullmatch(r"[1-9]\d{0,9}", text) else None


def _seconds(text: str) -> float | None:
    found = re.fullmatch(r"(?:(\d{1,9})-)?(?:(\d\d):)?(\d\d):(\d\d(?:\.\d+)?)", text)
    return found and sum(
        float(n or 0) * unit for n, unit in zip(found.groups(), (86400, 3600, 60, 1), strict=True)
    )
