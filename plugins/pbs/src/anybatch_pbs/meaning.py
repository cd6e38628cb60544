"""What a job's attributes say about its state and its end."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from anybatch import ExitInfo, State, Status, Usage, unknown_state
from anybatch_pbs.dialects import PRO, TORQUE, Dialect
from anybatch_pbs.script import NO_SPOOL

_OPEN = {
    "Q": State.PENDING,
    "H": State.PENDING,  # for a dependency or a throttle, unless Hold_Types says otherwise
    "W": State.PENDING,
    "T": State.PENDING,
    "M": State.PENDING,  # moved to another server, where it may well be running
    "R": State.RUNNING,
    "B": State.RUNNING,
    "E": State.RUNNING,
    "S": State.SUSPENDED,
    "U": State.SUSPENDED,
}
_ENDED = frozenset("FXC")
_DELETED, _FINISHED, _FAILED = "91", "92", "93"  # Pro's substates
_TERMINATED = 256 + 15
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True, slots=True)
class Job:
    """One job as `qstat` lists it. `array` holds the attributes of a Pro element's array."""

    id: str
    attributes: Mapping[str, str]
    array: Mapping[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> str:
        return self.attributes.get(name, "")

    @property
    def ended(self) -> bool:
        return self["job_state"] in _ENDED or (self["job_state"] == "M" and self["substate"] == _FINISHED)

    @property
    def waiting(self) -> bool:
        return _OPEN.get(self["job_state"]) is State.PENDING

    @property
    def holds(self) -> str:
        return self["hold_types"] + self.array.get("hold_types", "")

    @property
    def awaited(self) -> list[str]:
        """The jobs for which PBS is holding this one."""
        if not self.waiting or "s" not in self.holds:
            return []
        clauses = (self.array.get("depend") or self["depend"]).split(",")
        lists = (clause.partition(":")[2] for clause in clauses if clause.startswith("after"))
        # A colon may also come before a server's port.
        return [job for text in lists for job in re.findall(r"(?:^|(?<!\\):)([0-9][^:@\\]*)", text)]


def status(job: Job, dialect: Dialect) -> Status | None:
    """Where the job stands, or `None` if it has ended and PBS does not know how."""
    if job.ended:
        end = exit_info(job, dialect)
        return Status(end.state, end.reason) if end else None
    if (state := _OPEN.get(job["job_state"])) is None:
        return unknown_state(job["job_state"])
    if state is not State.PENDING:
        return Status(state)
    comment = job["comment"] or None
    for words in (job["comment"], job.array.get("comment", "")):
        if "s" in job.holds and "too many failed attempts" in words:
            return Status(State.FAILED, words, parked=True)
    if set(job.holds) & set("uop"):
        return Status(State.HELD, comment if "held" in job["comment"] else None)
    if job.awaited:
        return Status(State.PENDING, "waiting for other jobs to end")
    if "l" in job.holds:
        return Status(State.PENDING, "waiting for other elements of its array")
    if "s" in job.holds and dialect is PRO:
        return Status(State.HELD, comment or "held by the system or an administrator")
    if job["job_state"] == "M":
        return Status(State.PENDING, f"moved to {job['queue']}")
    # An element that waits shows its array's comment.
    return Status(State.PENDING, None if job["comment"].startswith("Job Array Began") else comment)


def exit_info(job: Job, dialect: Dialect) -> ExitInfo | None:
    """How the job ended, or `None` if it has not, or PBS does not know."""
    if not job.ended or job["job_state"] == "M":
        return None
    if job.array and not job["run_count"]:
        # PBS kept nothing of this element, and shows the array's exit status and times in its place.
        whole = Job(job.id, job.array)
        return _cause(whole, dialect) if whole.ended and not whole["stime"] else None
    started = _moment(job["stime"] or job["start_time"])
    usage = Usage(
        _seconds(job["resources_used.walltime"]),
        _seconds(job["resources_used.cput"]),
        _bytes(job["resources_used.mem"]) or None,  # zero until the node's first sample
    )
    ended = _moment(job["obittime"] or job["comp_time"] or job["mtime"])
    if ended is None and started and usage.wall_seconds is not None:
        ended = started + timedelta(seconds=usage.wall_seconds)
    host = re.split("[/+:]", job["exec_host"])[0] or None
    return replace(_cause(job, dialect), host=host, started=started, ended=ended, usage=usage)


def _cause(job: Job, dialect: Dialect) -> ExitInfo:
    comment = job["comment"]
    raw = int(job["exit_status"]) if re.fullmatch("-?[0-9]{1,9}", job["exit_status"]) else None
    ran = bool(job["stime"] or job["start_time"] or job["exec_host"])
    no_status = not job["exit_status"]  # one that cannot be read says nothing about the cause
    deleted = job["substate"] == _DELETED if dialect is PRO else raw == _TERMINATED or no_status
    if not ran:
        dropped = (
            job["substate"] == _FINISHED and job["depend"] if dialect is PRO else "dependency" in comment
        )
        if dropped:
            return ExitInfo(
                State.SKIPPED, reason=comment or f"PBS dropped it for its dependency {job['depend']}"
            )
        if deleted:
            return ExitInfo(State.CANCELLED, reason="deleted before it started")
    if raw is None:
        if dialect is PRO and deleted:
            return ExitInfo(State.CANCELLED, reason=comment or "deleted")
        if not no_status:
            return ExitInfo(State.FAILED, reason=f"PBS gives the exit status {job['exit_status']!r:.40}")
        if ran and job["substate"] == _FAILED:  # Pro files a job so when it gives up on the node
            return ExitInfo(State.NODE_FAILURE, reason=comment or "PBS lost the job's node")
        return ExitInfo(State.FAILED, reason=comment or "PBS has no exit status for it")
    if raw < 0:
        if dialect is PRO and deleted and raw in (-3, -11):  # left over from an earlier start
            return ExitInfo(State.CANCELLED, reason=comment or "deleted")
        state, words = dialect.negative_codes.get(raw, (State.FAILED, comment or "the job could not be run"))
        return ExitInfo(state, reason=f"{words} (PBS exit status {raw})")
    # PBS adds 256 to a signal that killed the job's login shell, and that shell adds 128 for the script's.
    code = None if raw > 255 else raw
    signal = raw % 128 if raw > 128 and 0 < raw % 128 <= 64 else None
    if signal in (9, 15) and _overran(job) and (dialect is TORQUE or not deleted):
        # Moab and Maui enforce the limit with qdel, and older versions of Pro have no code for it.
        return ExitInfo(State.TIMEOUT, code, signal, "the job was killed past its walltime limit")
    if deleted:
        return ExitInfo(State.CANCELLED, code, signal, comment if "terminated" in comment else "deleted")
    if raw == 0:
        return ExitInfo(State.SUCCEEDED, 0)
    reasons = {NO_SPOOL: "the node cannot write to the spool folder: set spool_dir to a shared one"}
    return ExitInfo(State.FAILED, code, signal, reasons.get(raw))


def _overran(job: Job) -> bool:
    used, limit = _seconds(job["resources_used.walltime"]), _seconds(job["resource_list.walltime"])
    return used is not None and limit is not None and used >= limit > 0


def _seconds(text: str) -> float | None:
    if not re.fullmatch(r"([0-9]{1,6}:){0,2}[0-9]{1,9}", text):
        return None
    return float(sum(int(part) * 60**place for place, part in enumerate(reversed(text.split(":")))))


def _bytes(text: str) -> int | None:
    if not (match := re.fullmatch("([0-9]{1,20})([kmgtp]?)([bw]?)", text.lower())):
        return None
    return int(match[1]) * (8 if match[3] == "w" else 1) << 10 * " kmgtp".index(match[2] or " ")


def _moment(text: str) -> datetime | None:
    """Epoch seconds, or `ctime`'s format in UTC. `strptime` would follow the host program's locale."""
    if re.fullmatch("[0-9]{1,11}", text):
        return datetime.fromtimestamp(int(text), UTC)
    try:
        _, month, day, clock, year = text.split()
        hour, minute, second = map(int, clock.split(":"))
        moment = datetime(int(year), _MONTHS.index(month) + 1, int(day), hour, minute, second, tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return moment if 1970 <= moment.year < 9000 else None
