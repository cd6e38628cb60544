"""Sums up jobs and their attempts as the figures of a report. It does no I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from anybatch import Snapshot, State
from anybatch_report._attempts import Attempt
from anybatch_report._sizing import Kind, kinds
from anybatch_report._spread import Spread, spread


@dataclass(frozen=True)
class Cause:
    """The jobs that did not succeed for one reason. `--json` prints these fields.

    Attributes:
        example: The id of one of them.
        host: Where they ran, if they are several and all ran on one host.
    """

    state: State
    reason: str
    count: int
    example: str
    host: str | None


@dataclass(frozen=True)
class Report:
    """All that a report shows. Durations are seconds, and sizes bytes. `--json` prints these fields."""

    jobs: int
    attempts: int
    counts: dict[State, int]
    causes: list[Cause]
    wait: Spread | None
    cpu_seconds_held: float
    cpu_seconds_used: float | None
    cpu_seconds_wasted: float  # held by attempts that ended and did not succeed
    kinds: list[Kind]


def report(jobs: Sequence[Snapshot], attempts: Sequence[Attempt], waits: Sequence[float]) -> Report:
    """Compute every figure."""
    counts = Counter(job.state for job in jobs)
    cpu_times = [attempt.cpu_seconds for attempt in attempts if attempt.cpu_seconds is not None]
    wasted = [attempt for attempt in attempts if _ended_badly(attempt.state)]
    return Report(
        jobs=len(jobs),
        attempts=len(attempts),
        counts={state: counts[state] for state in State if counts[state]},
        causes=causes(jobs),
        wait=spread(waits),
        cpu_seconds_held=sum(attempt.cpu_seconds_held for attempt in attempts),
        cpu_seconds_used=sum(cpu_times) if cpu_times else None,
        cpu_seconds_wasted=sum(attempt.cpu_seconds_held for attempt in wasted),
        kinds=kinds(jobs, attempts),
    )


def causes(jobs: Iterable[Snapshot]) -> list[Cause]:
    """Group the failures by cause, the commonest first."""
    groups: dict[tuple[State, str], list[Snapshot]] = defaultdict(list)
    for job in jobs:
        if _ended_badly(job.state):
            groups[job.state, _general_reason(job)].append(job)
    found = [
        Cause(state, reason, count=len(group), example=group[0].id, host=_common_host(group))
        for (state, reason), group in groups.items()
    ]
    return sorted(found, key=lambda cause: cause.count, reverse=True)


def _ended_badly(state: State) -> bool:
    return state.ended and state is not State.SUCCEEDED


def _general_reason(job: Snapshot) -> str:
    """Return the job's reason without what is particular to it: its parent's id, or its host."""
    if job.state is State.SKIPPED:
        return "a parent did not succeed"
    return (job.reason or "").replace(f" on {job.host}", "", 1)


def _common_host(jobs: Sequence[Snapshot]) -> str | None:
    hosts = {job.host for job in jobs}
    return jobs[0].host if len(jobs) > 1 and len(hosts) == 1 else None
