"""Sums up jobs and their attempts as the figures of a report. It does no I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from anybatch import Snapshot, State
from anybatch_report._attempts import Attempt
from anybatch_report._causes import Cause, by_cause, describe, ended_badly
from anybatch_report._logs import Errors
from anybatch_report._sizing import Kind, kinds, other_kinds
from anybatch_report._spread import Spread, spread


@dataclass(frozen=True)
class Report:
    """All that a report shows. Durations are seconds, and sizes bytes. `--json` prints these fields."""

    jobs: int
    replaced: int  # earlier tries, which are not among `jobs` but are among `attempts`
    attempts: int
    counts: dict[State, int]
    causes: list[Cause]
    wait: Spread | None
    cpu_seconds_held: float
    cpu_seconds_used: float | None
    cpu_seconds_wasted: float  # held by attempts that ended and did not succeed
    workers: int  # the runs that have ended, of the workers of the jobs' groups
    workers_cpu_seconds_held: float
    kinds: list[Kind]
    other_kinds: list[Kind]  # the names that the table has no room for, once more, in a few rows


def report(
    jobs: Sequence[Snapshot],
    attempts: Sequence[Attempt],
    waits: Sequence[float],
    replaced: int = 0,
    errors: Errors | None = None,
    workers: Sequence[Attempt] = (),
) -> Report:
    """Compute every figure, from the latest try of each job and the attempts of all tries."""
    errors = errors or {}
    counts = Counter(job.state for job in jobs)
    cpu_times = [attempt.cpu_seconds for attempt in attempts if attempt.cpu_seconds is not None]
    wasted = [attempt for attempt in attempts if ended_badly(attempt.state) and not attempt.spare]
    by_name = kinds(jobs, attempts)
    return Report(
        jobs=len(jobs),
        replaced=replaced,
        attempts=len(attempts),
        counts={state: counts[state] for state in State if counts[state]},
        causes=[describe(group, errors) for group in by_cause(jobs, errors)],
        wait=spread(waits),
        cpu_seconds_held=sum(attempt.cpu_seconds_held for attempt in attempts),
        cpu_seconds_used=sum(cpu_times) if cpu_times else None,
        cpu_seconds_wasted=sum(attempt.cpu_seconds_held for attempt in wasted),
        workers=len(workers),
        workers_cpu_seconds_held=sum(worker.cpu_seconds_held for worker in workers),
        kinds=by_name,
        other_kinds=other_kinds(by_name, jobs, attempts),
    )
