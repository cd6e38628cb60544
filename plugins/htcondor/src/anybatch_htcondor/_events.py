"""A batch's event log, which outlives the history and needs no daemon."""

import re
from pathlib import Path

from anybatch import UnavailableError
from anybatch_htcondor._ads import COMPLETED, HELD, IDLE, REMOVED, Ad
from anybatch_htcondor._description import EVENTS

_HEADER = r"(\d{3}) \((\d{1,9})\.(-?\d{1,9})\.\d+\).*\n"
# Before 23.0.10, a starter's message could bring lines of its own into an event.
_EVENT = re.compile(rf"^{_HEADER}((?:(?!\d{{3}} \(|\.\.\.$).*\n)*)\.\.\.$", re.MULTILINE)


def read(folder: Path) -> dict[str, Ad]:
    """The log in a batch's folder, as `parse` gives it."""
    try:
        return parse((folder / EVENTS).read_text(errors="replace"))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UnavailableError(f"cannot read HTCondor's event log: {error}") from error


def shows_plain_cluster(folder: Path) -> bool:
    """Whether the log opens with a job's submission (000), and not with a factory's (035)."""
    try:
        with open(folder / EVENTS, "rb") as log:
            return log.readline().startswith(b"000 (")
    except OSError:
        return False


def parse(text: str) -> dict[str, Ad]:
    """An event log as ads by job id. A factory's own events come under proc -1."""
    ads: dict[str, Ad] = {}
    for event, cluster, proc, body in _EVENT.findall(text):
        ad = ads.setdefault(f"{int(cluster)}.{int(proc)}", {"JobStatus": IDLE})
        first = body.strip().partition("\n")[0]
        if event == "001":
            ad["NumJobStarts"] = 1
        elif event == "005" and (end := re.search(r"\((return value|signal) (\d{1,9})\)", first)):
            by_signal = end[1] == "signal"
            ad.update(JobStatus=COMPLETED, ExitBySignal=by_signal)
            ad["ExitSignal" if by_signal else "ExitCode"] = int(end[2])
        elif event == "009":
            ad.update(JobStatus=REMOVED, RemoveReason=first)
        elif event == "012" and (codes := re.search(r"Code (\d{1,9}) Subcode (-?\d{1,10})", body)):
            ad.update(LastHoldReason=first, LastHoldReasonCode=int(codes[1]), LastJobStatus=HELD)
            ad["LastHoldReasonSubCode"] = int(codes[2])
        elif event == "013":
            ad["LastJobStatus"] = IDLE
        elif event == "036" and (made := re.search(r"Materialized (\d{1,9}) jobs", body)):
            ad["JobMaterializeNextProcId"] = int(made[1])
    return ads
