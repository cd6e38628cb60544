"""Reading squeue and sacct. Text that cannot be read is a `ValueError`.

The header line shows where an answer starts, so a banner is no row, and silence is no empty queue.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from anybatch import ExitInfo, Handle, State, Status, Usage, unknown_state
from anybatch_slurm import ids

# "Field:|" lifts the limit of 20 columns. The name is cut to its token.
QUEUE_FORMAT = (
    "ArrayJobID:|,ArrayTaskID:|,Name:12|,State:|,exit_code:|,BatchHost:|,StartTime:|,EndTime:|,"
    "Partition:|,PendingTime:|,Reason:"
)
ACCOUNTING_FORMAT = "JobID,State,ExitCode,NodeList,Start,End,TotalCPU,MaxRSS,JobName"
QUEUE_HEADER = re.compile(r"^ARRAY_JOB_ID\|(?:[^|\n]+\|){9}[^|\n]+\n", re.MULTILINE)
ACCOUNTING_HEADER = re.compile(r"^JobID\|(?:[^|\n]+\|){7}[^|\n]+\n", re.MULTILINE)
TOKEN_LENGTH = 12

STATES = {
    word: state
    for state, words in {
        State.PENDING: "PENDING CONFIGURING EXPEDITING REQUEUED REQUEUE_FED REVOKED",
        State.HELD: "REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT",
        State.RUNNING: "RUNNING COMPLETING RESIZING SIGNALING STAGE_OUT",
        State.SUSPENDED: "SUSPENDED STOPPED",
        State.SUCCEEDED: "COMPLETED",
        State.FAILED: "FAILED",
        State.CANCELLED: "CANCELLED",
        State.TIMEOUT: "TIMEOUT DEADLINE",
        State.OUT_OF_MEMORY: "OUT_OF_MEMORY",
        State.NODE_FAILURE: "NODE_FAIL BOOT_FAIL",
        State.PREEMPTED: "PREEMPTED",
    }.items()
    for word in words.split()
}
# Reasons for which a job would wait for ever.
FAILED_STARTS = re.compile(r"JobHoldMaxRequeue|[^,]*requeued.held")
OVER_A_LIMIT = re.compile(r"PartitionTimeLimit|BadConstraints|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?")
# A new job shows PartitionConfig for any trouble with its partition, until the scheduler has looked at it.
SETTLING_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Row:
    """A plain job (no `tasks`), a task, or the tasks of an array that never started."""

    job: str
    tasks: tuple[range, ...]
    token: str
    status: Status
    info: ExitInfo


def is_mixed(row: Row) -> bool:
    """squeue merges an array's waiting tasks and joins their reasons, which hides who is held."""
    if not row.tasks or row.status.state is not State.PENDING:
        return False
    return len({_status("PENDING", part).state for part in (row.status.reason or "").split(",")}) > 1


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


def parse_queue(text: str, tokens: Collection[str]) -> Iterator[Row]:
    stranger = False  # whose name may go on over several lines
    for line in _lines(text, QUEUE_HEADER, tokens):
        start = re.match(r"(\d+)\|([^|]+)\|(.*)", line)
        if not start and not stranger:
            raise ValueError(line)
        if not start or (stranger := start[3][:TOKEN_LENGTH] not in tokens):
            continue
        token, word, raw, host, began, ended, partition, waited, reason = start[3].split("|", 8)
        status = _status(word, reason.strip(), partition, int(waited))
        info = _info(status, *_exit_code(raw), host, began, ended)
        yield Row(start[1], () if start[2] == "N/A" else ids.parse_tasks(start[2]), token, status, info)


def parse_accounting(text: str, tokens: Collection[str]) -> list[Row]:
    rows: list[Row] = []
    ours = free_text = False  # the name of a step, or of a stranger's job, may go on over several lines
    for line in _lines(text, ACCOUNTING_HEADER, tokens):
        fields = line.split("|", 8)
        start = re.fullmatch(r"(\d+)(?:_\[?([^.\]]+)\]?|\+\d+)?(\..+)?", fields[0])
        if not start or len(fields) < 9:
            if free_text:
                continue
            raise ValueError(line)
        _, word, codes, nodes, began, ended, cpu, rss, name = fields
        ours = ours if start[3] else name[:TOKEN_LENGTH] in tokens
        free_text = bool(start[3]) or not ours
        if not ours:
            continue
        code, signal = map(int, (codes or "0:0").split(":"))
        if start[3]:
            rows[-1] = _with_step(rows[-1], start[3], word, signal, nodes, rss)
            continue
        status = _status(word.partition(" ")[0])
        info = _info(status, code, signal if signal < 65 else 0, nodes, began, ended)
        info = replace(info, usage=replace(info.usage, cpu_seconds=_seconds(cpu) if info.started else None))
        rows.append(
            Row(start[1], ids.parse_tasks(start[2]) if start[2] else (), name[:TOKEN_LENGTH], status, info)
        )
    return rows


def _lines(text: str, header: re.Pattern[str], tokens: Collection[str]) -> list[str]:
    """The lines between the header and any farewell."""
    found = header.search(text)
    if not found or text.rpartition("\n")[2][:1].isdigit():
        raise ValueError("the answer is missing or cut off")
    lines = [line for line in text[found.end() :].split("\n") if line.strip()]
    while lines and not re.match(r"\d\S*\|", lines[-1]):
        if any(word in tokens for word in re.findall(rf"\b\w{{{TOKEN_LENGTH}}}", lines.pop())):
            raise ValueError("a row has another layout")
    return lines


def _status(word: str, reason: str = "", partition: str = "", waited: int = 0) -> Status:
    if not re.fullmatch("[A-Z_]+", word):
        raise ValueError(word)
    if word not in STATES:
        return unknown_state(word)
    state = STATES[word]
    if reason == "DependencyNeverSatisfied":
        return Status(State.SKIPPED, reason, parked=not state.ended)
    if word == "FAILED" and reason not in ("", "None"):
        return Status(state, reason)
    if word != "PENDING":
        return Status(state, None if word in ("RUNNING", "COMPLETED") else word)
    unfit = OVER_A_LIMIT.fullmatch(reason) or (reason == "PartitionConfig" and waited > SETTLING_SECONDS)
    # With several partitions, the reason speaks of only one.
    if FAILED_STARTS.fullmatch(reason) or (unfit and "," not in partition):
        return Status(State.FAILED, f"Slurm would never start it: {reason}", parked=True)
    held = reason in ("JobHeldUser", "JobHeldAdmin")
    return Status(State.HELD if held else state, None if reason in ("", "None") else reason)


def _exit_code(text: str) -> tuple[int, int]:
    """The code and the signal, from `3:0` or from the wait status that squeue showed before 23.02."""
    if pair := re.fullmatch(r"(\d{1,3}):(\d{1,3})", text):
        code, signal = int(pair[1]), int(pair[2])
    elif re.fullmatch(r"\d{1,10}", text):
        code, signal = divmod(int(text), 256)
    else:
        return 0, 0
    # Slurm puts its own error numbers here too, when the script never ran.
    known = code < 256 and (code == 0 or signal == 0) and signal % 128 < 65
    return (code, signal % 128) if known else (0, 0)


def _info(status: Status, code: int, signal: int, host: str, began: str, ended: str) -> ExitInfo:
    ran = re.fullmatch(r"[\w.-]+(\[.*|,.*)?", host)
    started, end = _time(began) if ran else None, _time(ended)
    return ExitInfo(
        status.state,
        # Slurm also shows 0 for a job that it stopped, or never started.
        exit_code=0 if status.state is State.SUCCEEDED else code or None,
        signal=signal or None,
        reason=status.reason,
        host=host if ran and not ran[1] else None,
        started=started,
        ended=end,
        usage=Usage(wall_seconds=(end - started).total_seconds() if started and end else None),
    )


def _with_step(row: Row, step: str, word: str, signal: int, nodes: str, rss: str) -> Row:
    """Only steps show the memory used, the signal that stopped the script, and where it ran."""
    info = row.info
    if size := re.fullmatch(r"(\d{1,20}(?:\.\d+)?)([KMGT]?)", rss):
        peak = round(float(size[1]) * 1024 ** " KMGT".index(size[2] or " "))
        peak = max(peak, info.usage.max_rss_bytes or 0)
        info = replace(info, usage=replace(info.usage, max_rss_bytes=peak or None))
    if step == ".batch":
        info = replace(info, host=nodes, signal=info.signal or (signal if 0 < signal < 65 else None))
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
