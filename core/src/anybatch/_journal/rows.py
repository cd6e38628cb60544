"""The journal's rows, typed. Each field is the column of that name, which schema.sql describes.

A row is a copy. To change a job, use `Transitions`.
"""

import dataclasses
import json
import os
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from anybatch._journal.encoding import decode_info
from anybatch._model import fields
from anybatch._model.request import decode_request
from anybatch._model.values import ExitInfo, State
from anybatch._model.workers import Workers


class Phase(IntEnum):
    """Who has a job. `State` is what users see of it."""

    UNSENT = 0
    SUBMITTED = 1
    ENDED = 2


# For queries. They are written out, since SQLite uses a partial index only for a constant.
UNSENT = f"phase = {Phase.UNSENT:d}"
SUBMITTED = f"phase = {Phase.SUBMITTED:d}"
ENDED = f"phase = {Phase.ENDED:d}"
OPEN = f"phase < {Phase.ENDED:d}"
BARRIER = "(request IS NULL)"
WORKER = "(job_index < 0)"

# Looking a member up is several times as fast as calling its enum, and a million jobs are read at once.
_PHASES = {int(phase): phase for phase in Phase}
_STATES = {str(state): state for state in State}


class Route(NamedTuple):
    """Where a group's jobs go, and under which settings: those of this name in this spool."""

    backend: str
    profile: str | None
    site: str
    settings: str | None
    spool: str


@dataclass(slots=True)
class GroupRow:
    """One call of `submit` or `submit_many`."""

    pk: int
    id: str
    backend: str
    profile: str | None
    site: str
    spool: str
    label: str | None
    created: float
    first_job: int
    size: int
    numbered: bool
    open_jobs: int
    pack: int | None
    max_running: int | None
    last_submit_at: float | None
    last_end_at: float
    logged_batches: int
    settings: str | None
    series: int
    retry_changes: str | None
    receipts: bool
    workers: int
    workers_wanted: str | None

    def __post_init__(self) -> None:
        self.spool = os.fsdecode(self.spool)
        self.label = None if self.label is None else os.fsdecode(self.label)
        self.numbered = bool(self.numbered)
        self.receipts = bool(self.receipts)

    @property
    def route(self) -> Route:
        return Route(self.backend, self.profile, self.site, self.settings, self.spool)

    @property
    def job_pks(self) -> range:
        return range(self.first_job, self.first_job + self.size)

    @property
    def worker_pks(self) -> range:
        return range(self.job_pks.stop, self.job_pks.stop + self.workers)

    def worker_plan(self) -> Workers:
        """How the workers of a group that has some were asked for."""
        assert self.workers_wanted
        return Workers.decode(self.workers_wanted)


@dataclass(slots=True)
class BatchRow:
    """One submission to the scheduler.

    Attributes:
        slots: The jobs that it was submitted with.
        pack: The jobs in each element, or 0 if they are not packed. It may be below the group's `pack`.
        throttle: How many of its elements may run at once, if not all.
        ordered: Whether the scheduler was told to hold it for other jobs.
        event_log: The log that its jobs append to, or `None` if its spool is staged.
        number: Its entry in its group's log, unless it is from format 1.
        for_workers: No scheduler has it, and so it has no elements: its group's workers take its jobs.
    """

    group: GroupRow
    pk: int
    token: str
    name: str
    request: str
    slots: int
    pack: int
    throttle: int | None
    ordered: bool
    event_log: str | None
    submitted: float
    open_jobs: int
    number: int | None
    indices: str | None
    for_workers: bool

    def __post_init__(self) -> None:
        self.event_log = None if self.event_log is None else os.fsdecode(self.event_log)
        self.ordered = bool(self.ordered)
        self.for_workers = bool(self.for_workers)

    @property
    def jobs_per_element(self) -> int:
        return self.pack or 1

    @property
    def shares_elements(self) -> bool:
        """Whether its jobs run beside others in the scheduler's, so that it cannot act on one of them."""
        return bool(self.pack) or self.for_workers


@dataclass(slots=True)
class JobRow:
    """One job, with its group, and the batch of its current attempt if that was submitted."""

    group: GroupRow
    current_batch: BatchRow | None
    pk: int
    job_index: int
    name: str
    key: str | None
    spec: str
    env: int | None
    request: str | None
    phase: Phase
    state: State
    reason: str | None
    open_parents: int
    held_for_parents: bool
    forced_state: State | None
    forced_reason: str | None
    attempt: int
    slot: int  # 0 while it has no batch
    native_id: str | None
    started: float | None
    host: str | None
    doubtful: bool
    left_queue_at: float | None
    reported: str | None
    verdict: str | None
    tag: str | None
    caption: str | None
    hidden: bool
    latest_try: int | None
    worker: int | None
    worker_attempt: int | None

    def __post_init__(self) -> None:
        self.name = os.fsdecode(self.name)
        self.key = None if self.key is None else os.fsdecode(self.key)
        self.phase = _PHASES[self.phase]
        self.state = _STATES[self.state]
        self.held_for_parents = bool(self.held_for_parents)
        self.forced_state = None if self.forced_state is None else _STATES[self.forced_state]
        self.slot = self.slot or 0
        self.doubtful = bool(self.doubtful)
        self.tag = None if self.tag is None else os.fsdecode(self.tag)
        self.caption = None if self.caption is None else os.fsdecode(self.caption)
        self.hidden = bool(self.hidden)

    @property
    def id(self) -> str:
        """`k3f9x2`, or `k3f9x2.17` in a group."""
        if self.is_worker:
            return f"{self.group.id}.worker{-self.job_index}"
        return f"{self.group.id}.{self.job_index}" if self.group.numbered else self.group.id

    @property
    def title(self) -> str:
        """`align.S17`, or its name if it has no tag."""
        return self.name if self.tag is None else f"{self.name}.{self.tag}"

    @property
    def batch(self) -> BatchRow:
        """The batch of a job that was submitted."""
        assert self.current_batch, f"{self.id} has not been submitted"
        return self.current_batch

    @property
    def element(self) -> int:
        """The element of that batch that runs it."""
        return self.slot // self.batch.jobs_per_element

    @property
    def is_barrier(self) -> bool:
        return self.request is None

    @property
    def is_worker(self) -> bool:
        return self.job_index < 0

    @property
    def cancel_requested(self) -> bool:
        return self.forced_state is State.CANCELLED

    def submitted_fields(self) -> dict[str, Any]:
        """Its fields as they were submitted, without `env`."""
        return fields.decode(self.spec)

    def attempt_fields(self) -> dict[str, Any]:
        """Its fields, with the resources of the current attempt."""
        return self.submitted_fields() | dict(decode_request(self.request))

    def reported_info(self) -> ExitInfo | None:
        """How the scheduler has said that it ended, while it waits for a verdict."""
        return decode_info(self.reported) if self.reported else None

    def exit_info(self) -> ExitInfo | None:
        """The verdict, once it has ended."""
        return decode_info(self.verdict) if self.verdict else None


@dataclass(frozen=True, slots=True)
class AttemptRow:
    """One attempt of a job."""

    number: int
    native_id: str | None
    request: str | None
    info: ExitInfo | None


@dataclass(frozen=True, slots=True)
class AlikeJobs:
    """The submitted jobs of one batch of which the journal says the same. Most of a long queue are alike."""

    stored_pks: str
    stored_slots: str
    native_ids: list[str | None]
    state: State
    reason: str | None
    started: float | None
    doubtful: bool
    left_queue_at: float | None
    cancel_requested: bool

    def pks(self) -> list[int]:
        """Their keys, in the order of `native_ids`."""
        return list(json.loads(self.stored_pks))

    def elements(self, batch: BatchRow) -> dict[str | None, int]:
        """The number of each of their elements in this batch, by its id."""
        slots, share = json.loads(self.stored_slots), batch.jobs_per_element
        return {id: slot // share for id, slot in zip(self.native_ids, slots, strict=True)}


@dataclass(frozen=True, slots=True)
class SiteRow:
    """What a user's clients share about a scheduler."""

    query_budget: str | None
    poll_requested_at: float | None
    last_submit_at: float
    throttle_reason: str | None
    queue_limit: int | None
    queue_limit_at: float


def column_names(row_type: type) -> list[str]:
    """The columns to select for a type of row, in the order of its fields."""
    joined = ("group", "current_batch")
    return [field.name for field in dataclasses.fields(row_type) if field.name not in joined]


def columns(row_type: type, table: str) -> str:
    """`g.pk, g.id, …`."""
    return ", ".join(f"{table}.{name}" for name in column_names(row_type))
