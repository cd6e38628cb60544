"""Job ClassAds: the attributes that anybatch sets and asks for, and reading them from `-json` output."""

import json
import re
from datetime import UTC, datetime
from typing import Any

from anybatch import Reply
from anybatch_htcondor import _errors

Ad = dict[str, Any]

# The values of JobStatus.
IDLE = 1
RUNNING = 2
REMOVED = 3
COMPLETED = 4
HELD = 5
TRANSFERRING_OUTPUT = 6
SUSPENDED = 7
BLOCKED = 9  # this and the next are in release 25, as while files that several jobs share are sent
PREPARING = 10

# The values of HoldReasonCode that leave a job alive. Any other hold ends it.
HELD_BY_USER = 1
SUBMITTED_ON_HOLD = 15
SPOOLING_INPUT = 16
HARMLESS_HOLDS = (HELD_BY_USER, SUBMITTED_ON_HOLD, SPOOLING_INPUT)

# The attributes that anybatch adds.
TOKEN = "AnybatchToken"
SIZE = "AnybatchSize"  # a factory has no TotalSubmitProcs until it has made a job
RUN_ONCE = "AnybatchOnce"  # true unless the job is restartable
CANCEL_MARK = "AnybatchCancel"  # `_factories` explains the marks
HOLD_MARK = "AnybatchHold"

# What queries ask for, as values of `-attributes`.
ID_ATTRIBUTES = f"{TOKEN},ClusterId,ProcId"
JOB_ATTRIBUTES = (
    f"{ID_ATTRIBUTES},JobStatus,NumJobStarts,{RUN_ONCE},RemoveReason,"
    "HoldReason,HoldReasonCode,HoldReasonSubCode,LastHoldReason,LastHoldReasonCode,LastHoldReasonSubCode,"
    "VacateReason,VacateReasonCode,VacateReasonSubCode,JobFinishedHookDone,"
    "ExitBySignal,ExitCode,ExitSignal,LastRemoteHost,JobCurrentStartDate,EnteredCurrentStatus,"
    "RemoteUserCpu,RemoteSysCpu,ResidentSetSize_RAW,LastJobStatus"
)
FACTORY_ATTRIBUTES = (
    f"{TOKEN},ClusterId,{SIZE},TotalSubmitProcs,{CANCEL_MARK},{HOLD_MARK},"
    "JobMaterializeLimit,JobMaterializeNextProcId,JobMaterializePaused,JobMaterializePauseReason"
)

_QUOTED_CHARACTERS = 200  # from the end of an answer that cannot be read
_IMPLAUSIBLE = 2**36  # too large for a count, a size in KiB or a time in seconds


def parse(reply: Reply) -> list[Ad]:
    """Return the ads of a `-json` answer, without their undefined attributes.

    An empty list proves nothing: condor_q prints nothing at all for no match, and so does a broken link.
    """
    if reply.returncode:
        raise _errors.command_error(reply)
    start = re.search(r"^\[\s*\{", reply.stdout, re.MULTILINE)  # a login banner may stand on either side
    if not start:
        return []
    try:
        ads, _ = json.JSONDecoder(strict=False).raw_decode(reply.stdout, start.start())
    except (ValueError, RecursionError):
        raise reply.unreadable(reply.stdout[-_QUOTED_CHARACTERS:]) from None
    if not all(isinstance(ad, dict) for ad in ads):
        raise reply.unreadable(reply.stdout[-_QUOTED_CHARACTERS:])
    return [_without_undefined(ad) for ad in ads]


def _without_undefined(ad: Ad) -> Ad:
    return {name: value for name, value in ad.items() if value is not None}


def integer(ad: Ad, name: str) -> int | None:
    """Return an attribute if it is a whole number."""
    value = ad.get(name)
    return value if type(value) is int else None


def quantity(ad: Ad, name: str) -> Any:
    """Return an attribute if it is a plausible number from 0 up, whole or not, and otherwise `None`."""
    value = ad.get(name)
    if isinstance(value, int | float) and 0 <= value < _IMPLAUSIBLE:
        return value
    return None


def text(ad: Ad, name: str) -> str | None:
    """Return an attribute if it is a string, with `?` for each byte that is not UTF-8."""
    value = ad.get(name)
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


def timestamp(ad: Ad, name: str) -> datetime | None:
    """Return an attribute that counts seconds since 1970, unless it is 0 or unreadable."""
    seconds = quantity(ad, name)
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


def has_started(ad: Ad) -> bool:
    """Return True if the job has run at some time."""
    return bool(quantity(ad, "NumJobStarts"))
