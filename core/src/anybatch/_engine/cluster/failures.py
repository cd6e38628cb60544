"""A failed call to a scheduler: which kind it is, how long to pause after it, and what to tell the user."""

import time

from anybatch._journal.sites import Failure, FailureKind
from anybatch.errors import (
    AnybatchError,
    BackendFault,
    ConfigError,
    RejectedError,
    SpecError,
    UnreadableError,
)

LONGEST_OUTAGE_PAUSE = 30.0

_LASTING = 3  # unreadable answers in a row, after which the fault is called ours
_MOST_DOUBLINGS = 20
_HOW_TO_RECORD = (
    "record it for a bug report: run `anybatch doctor --record calls.jsonl`, or set "
    'record = "calls.jsonl" under [scheduler] in the configuration and repeat this command'
)


def kind_of(error: AnybatchError) -> FailureKind:
    """The kind of an error that a hook raised."""
    if isinstance(error, UnreadableError | BackendFault):
        return FailureKind.UNREADABLE
    if isinstance(error, ConfigError | RejectedError | SpecError):
        return FailureKind.DENIED
    return FailureKind.OUTAGE


def from_error(error: AnybatchError, count: int = 1) -> Failure:
    """The failure that an error stands for.

    An error may quote a job's environment from an answer, and ends up in bug reports. So that is removed.
    """
    from anybatch._plugins.recorder import scrub  # not needed while all is well

    return Failure(kind_of(error), scrub(str(error)), count, time.time())


def pause_after(count: int, longest: float) -> float:
    """Seconds to pause after this many failures in a row: 1, 2, 4 and so on."""
    return min(longest, 2.0 ** min(count - 1, _MOST_DOUBLINGS))


def is_our_fault(failure: Failure) -> bool:
    """Whether answers have been unreadable for too long to be an accident."""
    return failure.kind is FailureKind.UNREADABLE and failure.count >= _LASTING


def describe(failure: Failure, backend: str, version: str | None) -> str:
    """What to tell the user, with no full stop at its end."""
    message = failure.message.removesuffix(".")
    if failure.kind is FailureKind.OUTAGE:
        return f"{backend} cannot be reached: {message}"
    if failure.kind is FailureKind.DENIED:
        return f"cannot go on with {backend}: {message}"
    what = f"cannot read an answer of {backend} {version or '(version unknown)'}: {message}"
    if not is_our_fault(failure):
        return f"{what}. If this goes on, {_HOW_TO_RECORD}"
    return (
        f"{what}. This is a fault of anybatch's {backend} backend, not an outage, and it changes no "
        f"job's state. Please {_HOW_TO_RECORD}"
    )
