"""What Slurm's state words, reasons and exit codes mean."""

import re

from anybatch import State, Status, unknown_state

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
# Reasons for which a job would wait for ever. Limits on a user's or a group's total are not among them,
# nor InvalidAccount and InvalidQOS, which say what the controller knows of its database just now.
STUCK = re.compile(r"JobHoldMaxRequeue|[^,]*requeued.held|ReservationInvalid|Reservation \S+ is invalid")
UNFIT = re.compile(
    r"PartitionTimeLimit|BadConstraints|MaxMemPerLimit|(QOS|Account)NotAllowed"
    r"|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
    r"|Job's (QOS|account) not permitted to use this partition \([^()]*\)"
    r"|uid \d+ not in group permitted to use this partition \([^()]*\)\. groups allowed: .*"
)
# A new job shows PartitionConfig for any trouble with its partition, until the scheduler has looked at it.
SETTLING_SECONDS = 300
NEVER_STARTS = "Slurm would never start it: "
LAUNCH_FAILURE = "JobLaunchFailure"
# Where the script never ran, Slurm stores an error number of its own as the wait status. Its last seven
# bits then look like a signal above this one: 4021, a log that cannot be opened, shows as 0:53.
LAST_SIGNAL = 31
RAISED = re.compile(r"RaisedSignal:(\d{1,3})\b.*")


def status(word: str, reason: str = "", partition: str = "", waited: int = 0) -> Status:
    if word not in STATES:
        return unknown_state(word or "nothing")
    state = STATES[word]
    if reason == "DependencyNeverSatisfied":
        return Status(State.SKIPPED, reason, parked=not state.ended)
    if word == "FAILED" and reason not in ("", "None"):
        raised = RAISED.fullmatch(reason)
        return Status(state, LAUNCH_FAILURE if raised and int(raised[1]) > LAST_SIGNAL else reason)
    if word != "PENDING":
        return Status(state, None if word in ("RUNNING", "COMPLETED") else word)
    unfit = UNFIT.fullmatch(reason) or (reason == "PartitionConfig" and waited > SETTLING_SECONDS)
    # With several partitions, the reason speaks of only one.
    if STUCK.fullmatch(reason) or (unfit and partition and "," not in partition):
        return Status(State.FAILED, NEVER_STARTS + reason, parked=True)
    held = reason in ("JobHeldUser", "JobHeldAdmin")
    return Status(State.HELD if held else state, None if reason in ("", "None") else reason)


def code_and_signal(text: str) -> tuple[int | None, int | None]:
    """Read `3:0`, or the bare wait status that squeue shows before 23.02. Zero is `None`."""
    if pair := re.fullmatch(r"(\d{1,3}):(\d{1,3})", text):
        code, signal = int(pair[1]), int(pair[2])
    elif re.fullmatch(r"\d{1,5}", text):
        code, signal = int(text) >> 8, int(text) & 0x7F
    else:
        return None, None
    if code > 255 or (code and signal) or signal > LAST_SIGNAL:
        return None, None
    return code or None, signal or None
