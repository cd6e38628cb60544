"""What Slurm's job states, reasons and exit codes mean. squeue and sacct share them."""

import re
import signal
from datetime import UTC, datetime

from anybatch import ExitInfo, State, Status, Usage, unknown_state

_SLURM_STATES = {
    State.PENDING: ("PENDING", "CONFIGURING", "EXPEDITING", "REQUEUED", "REQUEUE_FED", "REVOKED"),
    State.HELD: ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"),
    State.RUNNING: ("RUNNING", "COMPLETING", "RESIZING", "SIGNALING", "STAGE_OUT"),
    State.SUSPENDED: ("SUSPENDED", "STOPPED"),
    State.SUCCEEDED: ("COMPLETED",),
    State.FAILED: ("FAILED",),
    State.CANCELLED: ("CANCELLED",),
    State.TIMEOUT: ("TIMEOUT", "DEADLINE"),
    State.OUT_OF_MEMORY: ("OUT_OF_MEMORY",),
    State.NODE_FAILURE: ("NODE_FAIL", "BOOT_FAIL"),
    State.PREEMPTED: ("PREEMPTED",),
}
_STATE_OF = {name: state for state, names in _SLURM_STATES.items() for name in names}

NEVER_STARTS = "Slurm would never start it: "  # comes before Slurm's reason
_NO_REASON = ("", "None")
# Reasons for which a job would wait for ever: the first anywhere, and the second in this partition. Limits
# on a user's or a group's total are not among them, nor InvalidAccount and InvalidQOS, which say what the
# controller knows of its database just now.
_STUCK = re.compile(r"JobHoldMaxRequeue|[^,]*requeued.held|ReservationInvalid|Reservation \S+ is invalid")
_DOES_NOT_FIT = re.compile(
    r"PartitionTimeLimit|BadConstraints|MaxMemPerLimit|(QOS|Account)NotAllowed"
    r"|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
    r"|Job's (QOS|account) not permitted to use this partition \([^()]*\)"
    r"|uid \d+ not in group permitted to use this partition \([^()]*\)\. groups allowed: .*"
)
# A new job shows PartitionConfig for any problem with its partition, until the scheduler has looked at it.
_PARTITION_CONFIG_SECONDS = 300

# Where the script never ran, Slurm stores an error number of its own as the wait status. Its last seven
# bits then look like a signal above this one: 4021, a log that cannot be opened, shows as 0:53.
_LAST_SIGNAL = 31
_LAST_EXIT_CODE = 255
_RAISED_SIGNAL = re.compile(r"RaisedSignal:(\d{1,3})\b.*")

_NO_HOST = ("n/a", "None assigned")
_HOST_LIST = re.compile(r"[\w.-]+(?P<more_hosts>\[.*|,.*)?")


def status(slurm_state: str, reason: str = "", partition: str = "", waited: int = 0) -> Status:
    """Return where a job stands.

    Args:
        slurm_state: Such as `"PENDING"`.
        reason: squeue's `Reason`.
        partition: The partitions that it may run in, with commas.
        waited: The seconds for which it has been pending.
    """
    if slurm_state not in _STATE_OF:
        return unknown_state(slurm_state or "nothing")
    state = _STATE_OF[slurm_state]
    if reason == "DependencyNeverSatisfied":
        return Status(State.SKIPPED, reason, parked=not state.ended)
    if slurm_state == "PENDING":
        return _pending_status(reason, partition, waited)
    if slurm_state == "FAILED" and reason not in _NO_REASON:
        raised = _RAISED_SIGNAL.fullmatch(reason)
        never_ran = raised and int(raised[1]) > _LAST_SIGNAL
        return Status(state, "JobLaunchFailure" if never_ran else reason)
    return Status(state, None if slurm_state in ("RUNNING", "COMPLETED") else slurm_state)


def exit_info(status: Status, exit_code: str, hosts: str, start: str, end: str) -> ExitInfo:
    """Return how a job ended, from the fields of its row. One that cannot be read is left out."""
    host_list = _HOST_LIST.fullmatch(hosts)
    started = _time(start) if host_list else None  # a job that never ran has a start time too
    ended = _time(end)
    code, signal_number = (None, None) if hosts in _NO_HOST else code_and_signal(exit_code)
    # The controller gives a job that it failed itself the status 1, which reads as SIGHUP.
    if signal_number == signal.SIGHUP and not _RAISED_SIGNAL.fullmatch(status.reason or ""):
        signal_number = None
    return ExitInfo(
        status.state,
        # Slurm also shows 0 for a job that it stopped, or never started.
        exit_code=0 if status.state is State.SUCCEEDED else code,
        signal=signal_number,
        reason=status.reason,
        host=hosts if host_list and not host_list["more_hosts"] else None,
        started=started,
        ended=ended,
        usage=Usage(wall_seconds=(ended - started).total_seconds() if started and ended else None),
    )


def code_and_signal(text: str) -> tuple[int | None, int | None]:
    """Read `3:0`, or the bare wait status that squeue shows before 23.02. Zero is `None`."""
    if pair := re.fullmatch(r"(\d{1,3}):(\d{1,3})", text):
        code, signal_number = int(pair[1]), int(pair[2])
    elif re.fullmatch(r"\d{1,5}", text):
        code, signal_number = int(text) >> 8, int(text) & 0x7F  # as WEXITSTATUS and WTERMSIG
    else:
        return None, None
    if code > _LAST_EXIT_CODE or signal_number > _LAST_SIGNAL or (code and signal_number):
        return None, None
    return code or None, signal_number or None


def _pending_status(reason: str, partition: str, waited: int) -> Status:
    does_not_fit = _DOES_NOT_FIT.fullmatch(reason) or (
        reason == "PartitionConfig" and waited > _PARTITION_CONFIG_SECONDS
    )
    has_one_partition = partition and "," not in partition  # of several, the reason speaks of only one
    if _STUCK.fullmatch(reason) or (does_not_fit and has_one_partition):
        return Status(State.FAILED, NEVER_STARTS + reason, parked=True)
    if reason in ("JobHeldUser", "JobHeldAdmin"):
        return Status(State.HELD, reason)
    return Status(State.PENDING, None if reason in _NO_REASON else reason)


def _time(text: str) -> datetime | None:
    return datetime.fromtimestamp(int(text), UTC) if re.fullmatch(r"[1-9]\d{0,9}", text) else None
