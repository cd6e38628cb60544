"""What the engine needs of a batch's files, whether or not the nodes share a file system with the client."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar, Protocol

from anybatch._model.values import Batch, Capabilities, ExitInfo, Resources, Transfer
from anybatch._spool.exit_record import Record
from anybatch._spool.group_folder import Variables
from anybatch._spool.layout import Streams
from anybatch._spool.scripts.copies import KeptScript


@dataclass(frozen=True, slots=True)
class JobToRun:
    """One job of a batch, with the paths that it has on the client.

    Attributes:
        slot: Its position in the batch.
        fields: Its fields, with the resources of this attempt.
        env: Its own variables.
        log_folder: The folder for the streams that it does not name.
        parents: The claims of its open parents, each with whether that parent has to succeed.
        earlier_claims: Those of its earlier attempts that may yet succeed, on a node that was given up.
        script: The script that its command starts, as that was at the submit.
    """

    slot: int
    id: str
    index: int
    attempt: int
    fields: Mapping[str, Any]
    env: Mapping[str, str]
    stdin: str
    streams: Streams
    log_folder: str
    parents: Sequence[tuple[str, bool]]
    earlier_claims: tuple[str, ...] = ()
    script: KeptScript | None = None


@dataclass(frozen=True, slots=True)
class BatchContents:
    """All that a batch's script needs.

    Attributes:
        resources: What one job asks for. `batch.resources` are those of a whole element.
        variables: Those of the group, as they were at its submit.
    """

    batch: Batch
    capabilities: Capabilities
    resources: Resources
    variables: Variables
    jobs: Sequence[JobToRun]


@dataclass(frozen=True, slots=True)
class Destination:
    """Where the files that come back from one attempt of a job belong."""

    fields: Mapping[str, Any]
    streams: Streams
    attempt: int


class BatchSpool(Protocol):
    """One batch's folder. `SharedSpool` and `StagedSpool` are its two forms.

    Attributes:
        can_revoke_claims: Whether the client can take a job's claim, and so be sure that it never runs.
        shows_progress: Whether a claim can be read, by the client and by other jobs, while its job runs.
        needs_delivery: Whether a client has to move each job's files to their places when it has ended.
        extra_time: What the scheduler's time limit needs on top of the job's.
    """

    can_revoke_claims: ClassVar[bool]
    shows_progress: ClassVar[bool]
    needs_delivery: ClassVar[bool]
    extra_time: ClassVar[timedelta]

    @property
    def folder(self) -> str:
        """The batch's folder on the client."""

    @property
    def event_log(self) -> str | None:
        """The log that its jobs append to, if they can reach one."""

    def transfers(self) -> tuple[Transfer, ...]:
        """What the backend has to carry for each element."""

    def write(self, contents: BatchContents) -> None:
        """Make the folder, with all that the elements read."""

    def claim_path(self, slot: int) -> str:
        """Where the client finds a job's claim."""

    def read_record(self, slot: int) -> Record | None:
        """What a job's claim says, or `None` if it is free or out of reach."""

    def was_purged(self) -> bool:
        """Whether files of the batch were deleted, so that a missing claim proves nothing."""

    def revoke_claim(self, slot: int) -> bool:
        """Take a job's claim, so that its script does nothing. True if it did not run and never will."""

    def close_claim(self, slot: int) -> None:
        """For a job that has ended with no record: neither its script nor another journal is to run it."""

    def rule_out(self, slot: int) -> bool:
        """For a batch that the scheduler does not know: whether this job may be submitted again."""

    def request_stop(self, slot: int) -> None:
        """Ask a pack's script to stop this one job, if the script can be reached."""

    def claimed_slots(self) -> Collection[int]:
        """The slots whose claims can be read now, with no word from the scheduler."""

    def returned_elements(self) -> Collection[int]:
        """The elements whose files have begun to come back."""

    def deliver(self, slot: int, record: Record, reported: ExitInfo | None, to: Destination) -> Record:
        """Move an ended job's files to their places. Returns the record as far as they bear it out."""
