"""What each job must come to, and the count of those that did not. It knows nothing of anybatch.

lost             is missing from the journal, or ran less often than it should have
run twice        has two lines for one attempt, more attempts than it should, or two entries in the journal
wrongly judged   has another state or code than the right one, had two states, or ran and is said not to have
hung             is still open at the scenario's deadline
wrongly sent     ran with another project's partition, variables, umask or Unix group

A job may be missing only if its journal was deleted or replaced by an older one, or if it ran in full and
`clean` came.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

PROBLEMS = ("lost", "run twice", "wrongly judged", "hung", "wrongly sent")
OPEN = ("pending", "held", "running", "suspended")
INTERRUPTED = ("node_failure", "preempted", "timeout", "cancelled")
DENIAL = re.compile("did not start|did not run|before it started")


class Ending(NamedTuple):
    """A state, how often the command has started by then, and its exit code if that is certain."""

    state: str
    runs: int = 1
    code: int | None = None


@dataclass
class Order:
    """One job. It has several right endings only where a fault races with it.

    Attributes:
        context: What its command must find around it: see `workload.logged`.
        purged: Its files in the spool were deleted before anybody had seen its end.
        forgotten: The journal that had it was deleted, or replaced by an older one.
        cleaned: `clean` was free to remove it once it had ended.
    """

    name: str
    command: str
    endings: list[Ending]
    fields: dict = field(default_factory=dict)
    parent: str | None = None
    context: str | None = None
    purged: bool = False
    forgotten: bool = False
    cleaned: bool = False


class Run(NamedTuple):
    """The line that a command writes as it starts."""

    pid: int = 0
    id: str = ""
    attempt: int = 1
    cluster: str = ""
    context: str = ""
    slurm_job: str = ""
    parent: int = 0


class Verdict(NamedTuple):
    state: str
    code: int | None = None
    reason: str | None = None
    attempt: int = 1


def judge(order, verdicts, runs, told=(), *, parent_lost=False):
    """One of `PROBLEMS`, or `None`.

    Args:
        verdicts: One for each job that the journal has for this order.
        told: The states in which clients saw it end.
        parent_lost: A purge kept its parent from being known as a success.
    """
    attempts = [run.attempt for run in runs]
    repeated = len(set(attempts)) < len(attempts) and not order.fields.get("restartable")
    if repeated or len(verdicts) > 1 or len(runs) > max(1, *(ending.runs for ending in order.endings)):
        return "run twice"
    if order.context and any(run.context != order.context for run in runs):
        return "wrongly sent"
    if len(runs) > max(ending.runs for ending in order.endings):
        return "wrongly judged"  # it should have been skipped or cancelled, whatever is said of it
    if not verdicts:
        ran_fully = any(len(runs) == ending.runs for ending in order.endings)
        if set(told) - {ending.state for ending in order.endings}:
            return "wrongly judged"
        return None if order.forgotten or (order.cleaned and ran_fully) else "lost"

    (verdict,) = verdicts
    if set(told) - {verdict.state}:
        return "wrongly judged"
    if verdict.state in OPEN:
        return "hung"
    if verdict.attempt in attempts and DENIAL.search(verdict.reason or ""):
        return "wrongly judged"
    if any(_fits(ending, verdict, len(runs)) for ending in order.endings):
        return None
    if order.purged and _is_true_without_evidence(verdict, attempts, parent_lost):
        return None
    return "lost" if len(runs) < min(ending.runs for ending in order.endings) else "wrongly judged"


def _fits(ending, verdict, runs):
    return verdict.state == ending.state and runs == ending.runs and ending.code in (None, verdict.code)


def _is_true_without_evidence(verdict, attempts, parent_lost):
    if verdict.state == "failed":  # its script was gone
        return verdict.attempt not in attempts
    if verdict.state == "skipped":
        return parent_lost and not attempts
    return verdict.state == "lost"


def ending_on_workers(order, told, ran_on, finished, fates):
    """The right ending of a job whose workers met faults. It follows the job's attempts one by one.

    An attempt may be interrupted only as its own worker was. Any other has to run to its end.

    Args:
        told: The state and the worker that the journal has for each attempt.
        ran_on: The worker on which each attempt's command started, by the attempt's number.
        finished: The attempts whose commands got to their end.
        fates: The state in which a fault leaves a worker's running jobs, by worker.
    """
    (undisturbed,) = order.endings
    runs = 0
    for attempt in range(1, order.fields.get("retries", 0) + 2):
        state, worker = told[attempt - 1] if attempt <= len(told) else (None, None)
        if worker in fates and state == fates[worker] and ran_on.get(attempt, worker) == worker:
            runs += attempt in ran_on
            ending = Ending(state, runs)
        elif attempt in ran_on and attempt not in finished:
            return Ending("interrupted", runs + 1)
        else:
            runs += 1
            fails_at_first = attempt < undisturbed.runs
            ending = Ending("failed", runs, 1) if fails_at_first else undisturbed._replace(runs=runs)
        if ending.state not in order.fields.get("retry_on", ()):
            break
    return ending
