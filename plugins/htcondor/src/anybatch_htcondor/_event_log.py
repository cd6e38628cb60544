"""A batch's job event log, which outlives the history and needs no daemon."""

import re
from pathlib import Path

from anybatch import UnavailableError
from anybatch_htcondor._ads import COMPLETED, HELD, IDLE, REMOVED, Ad

FILE_NAME = "events"  # in the batch's folder
FACTORY_PROC = -1  # a factory's own events come under this ProcId

# Event numbers.
_JOB_SUBMITTED = "000"
_JOB_EXECUTING = "001"
_JOB_TERMINATED = "005"
_JOB_ABORTED = "009"
_JOB_HELD = "012"
_JOB_RELEASED = "013"
_CLUSTER_REMOVED = "036"

# An event is a header, a body, and a line of three dots. The body need not be indented: before 23.0.10, a
# starter's message could bring lines of its own.
_HEADER = r"(?P<number>\d{3}) \((?P<cluster>\d{1,9})\.(?P<proc>-?\d{1,9})\.\d+\).*\n"
_BODY_LINE = r"(?!\d{3} \(|\.\.\.$).*\n"
_EVENT = re.compile(rf"^{_HEADER}(?P<body>(?:{_BODY_LINE})*)\.\.\.$", re.MULTILINE)

_TERMINATION = re.compile(r"\((?P<how>return value|signal) (?P<number>\d{1,9})\)")
_HOLD_CODES = re.compile(r"Code (?P<code>\d{1,9}) Subcode (?P<subcode>-?\d{1,10})")
_MATERIALIZED = re.compile(r"Materialized (?P<count>\d{1,9}) jobs")


def read(folder: Path) -> dict[str, Ad]:
    """Return the log in a batch's folder, as `parse` gives it."""
    try:
        return parse((folder / FILE_NAME).read_text(errors="replace"))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UnavailableError(f"cannot read HTCondor's event log: {error}") from error


def shows_plain_cluster(folder: Path) -> bool:
    """Return True if the log opens with a job's submission, and not with a factory's."""
    try:
        with open(folder / FILE_NAME, "rb") as log:
            return log.readline().startswith(f"{_JOB_SUBMITTED} (".encode())
    except OSError:
        return False


def parse(text: str) -> dict[str, Ad]:
    """Return, by job id, the attributes that the history would have after these events."""
    ads: dict[str, Ad] = {}
    for event in _EVENT.finditer(text):
        job_id = f"{int(event['cluster'])}.{int(event['proc'])}"
        ad = ads.setdefault(job_id, {"JobStatus": IDLE})
        ad.update(_changed_attributes(event["number"], event["body"]))
    return ads


def _changed_attributes(number: str, body: str) -> Ad:
    """Return what one event sets. An event that cannot be read sets nothing."""
    first_line = body.strip().partition("\n")[0]
    if number == _JOB_EXECUTING:
        return {"NumJobStarts": 1}
    if number == _JOB_TERMINATED and (termination := _TERMINATION.search(first_line)):
        by_signal = termination["how"] == "signal"
        attribute = "ExitSignal" if by_signal else "ExitCode"
        return {"JobStatus": COMPLETED, "ExitBySignal": by_signal, attribute: int(termination["number"])}
    if number == _JOB_ABORTED:
        return {"JobStatus": REMOVED, "RemoveReason": first_line}
    if number == _JOB_HELD and (codes := _HOLD_CODES.search(body)):
        return {
            "LastJobStatus": HELD,
            "LastHoldReason": first_line,
            "LastHoldReasonCode": int(codes["code"]),
            "LastHoldReasonSubCode": int(codes["subcode"]),
        }
    if number == _JOB_RELEASED:
        return {"LastJobStatus": IDLE}
    if number == _CLUSTER_REMOVED and (materialized := _MATERIALIZED.search(body)):
        return {"JobMaterializeNextProcId": int(materialized["count"])}
    return {}
