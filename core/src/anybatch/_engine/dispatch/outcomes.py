"""How the submission of one batch can end. After any but `Accepted` and `Failed`, its jobs are unsent."""

from dataclasses import dataclass

from anybatch.errors import (
    AnybatchError,
    ArrayTooLargeError,
    BackendFault,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    SpecError,
    UnknownParentError,
)


@dataclass(frozen=True)
class Accepted:
    """The scheduler has the batch."""


@dataclass(frozen=True)
class JobsChanged:
    """The plan is out of date: a job was cancelled, held or sent meanwhile, or its room was taken."""


@dataclass(frozen=True)
class FilesDeleted:
    """The spool no longer has what the jobs need, nor the proof that they have not run."""

    folder: str


@dataclass(frozen=True)
class QueueFull:
    """A submit limit was reached. Fewer elements may fit."""

    error: AnybatchError


@dataclass(frozen=True)
class QueueClosed:
    """No job with this request is taken for now."""

    error: AnybatchError


@dataclass(frozen=True)
class ArrayTooLarge:
    """Smaller arrays will do."""


@dataclass(frozen=True)
class ParentUnknown:
    """The scheduler will not wait for these parents, so the client has to."""


@dataclass(frozen=True)
class Rejected:
    """These jobs will never be taken."""

    error: AnybatchError


@dataclass(frozen=True)
class Failed:
    """The call itself failed, which says nothing about the jobs. The batch may be left unanswered."""

    error: AnybatchError


Final = (
    Accepted | JobsChanged | FilesDeleted | QueueClosed | ArrayTooLarge | ParentUnknown | Rejected | Failed
)
"""After these, the batch is not offered again in a smaller size."""

Outcome = Final | QueueFull


def of_error(error: AnybatchError, *, elements: int, has_parents: bool) -> Outcome:
    """What an error means for a batch. Only its type counts, never its text."""
    if isinstance(error, ArrayTooLargeError) and elements > 1:
        return ArrayTooLarge()
    if isinstance(error, QueueClosedError):
        return QueueClosed(error)
    if isinstance(error, QueueFullError):
        return QueueFull(error)
    if isinstance(error, UnknownParentError) and has_parents:
        return ParentUnknown()
    if isinstance(error, RejectedError | SpecError | BackendFault):
        return Rejected(error)
    return Failed(error)
