"""Decides, for each job of a file, whether it is kept, rejoined, run or ruled out."""

import contextlib
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from anybatch import AnybatchError, Client, Job, JobSpec, SpecError
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._resume import choice, overwritten, reasons
from anybatch_farm._resume.earlier import Earlier
from anybatch_farm._resume.matching import Matches
from anybatch_farm._run import checks
from anybatch_farm._run.history import History
from anybatch_farm._run.options import Options
from anybatch_farm._run.results import Ends

# Stands in for a parent that has no valid spec, so that its child is still checked as a job that waits.
_INVALID_PARENT = JobSpec(None)
_REASONS_SHOWN = 5


@dataclass(slots=True)
class Plan:
    """What a start will do.

    Attributes:
        kept: The jobs that succeeded in an earlier start, and are up to date.
        ruled_out: The invalid jobs, and those that they keep from running.
        rejoined: The open jobs of an earlier start.
        new: The jobs to submit.
        reasons: Why each of those runs, if this resumes an earlier start.
        outdated: Open jobs to cancel. Their successors wait for them, so that the two never run at once.
        awaited: Open jobs of other commands, which may write the same files. They go on, and are waited for.
    """

    graph: Graph
    kept: list[tuple[Task, Earlier]] = field(default_factory=list)
    ruled_out: Ends = field(default_factory=list)
    rejoined: dict[Task, Job] = field(default_factory=dict)
    new: dict[Task, JobSpec] = field(default_factory=dict)
    reasons: dict[Task, str] = field(default_factory=dict)
    outdated: list[Job] = field(default_factory=list)
    awaited: list[Job] = field(default_factory=list)

    def _counts(self) -> dict[str, int]:
        groups: dict[str, Iterable[Task]] = {
            "to run": self.new,
            "rejoined": self.rejoined,
            "done before": (task for task, _ in self.kept),
            "invalid or skipped": (task for task, _ in self.ruled_out),
        }
        return {what: sum(not task.hidden for task in tasks) for what, tasks in groups.items()}

    @property
    def size(self) -> int:
        """The number of results that there will be."""
        return sum(self._counts().values())

    def __str__(self) -> str:
        text = ", ".join(f"{count:,} {what}" for what, count in self._counts().items() if count) or "no jobs"
        if not self.outdated:
            return text
        which = self.outdated[0].id + (", ..." if self.outdated[1:] else "")
        return f"{text}; {len(self.outdated):,} out of date to cancel ({which})"

    def explanations(self) -> Iterator[str]:
        """A line for each job that runs."""
        for task, reason in self.reasons.items():
            yield f"{self.graph.title(task)}: {reason}"

    def main_reasons(self) -> Iterator[str]:
        """The same in a few lines."""
        alike: dict[str, list[Task]] = {}
        for task, reason in self.reasons.items():
            alike.setdefault(reason, []).append(task)
        rest = len(self.reasons)
        for reason, tasks in list(alike.items())[:_REASONS_SHOWN]:
            others = f" and {len(tasks) - 1:,} more" if len(tasks) > 1 else ""
            yield f"{self.graph.title(tasks[0])}{others}: {reason}"
            rest -= len(tasks)
        if rest:
            yield f"and {rest:,} more: --resume --dry-run gives each job's reason"


def make(client: Client, graph: Graph, history: History, options: Options) -> Plan:
    """Plan a start. It submits nothing."""
    plan, matches = Plan(graph), history.matches
    to_run = _keep_and_rejoin(plan, history, options)
    invalid = _make_specs(plan, matches, to_run, wait_for_rivals=options.resume)
    invalid |= checks.refused(client, plan.new, graph.defaults, options.workers)
    plan.ruled_out = checks.rule_out(invalid, to_run, fail_fast=options.fail_fast)
    for task, _ in plan.ruled_out:
        plan.new.pop(task, None)
    plan.reasons = {
        task: reason for task, reason in plan.reasons.items() if task in plan.new and not task.hidden
    }

    for task in plan.new:
        ours = _open_jobs([matches.tries[task]] if task in matches.tries else [])
        (plan.awaited if task in matches.guessed else plan.outdated).extend(ours)
        plan.awaited += _open_rivals(task, matches) if options.resume else ()
    _warn(plan, history)
    return plan


def _keep_and_rejoin(plan: Plan, history: History, options: Options) -> list[Task]:
    """Fill in `plan.kept`, `plan.rejoined` and `plan.reasons`. Return the tasks to run, parents first."""
    graph, matches = plan.graph, history.matches
    forced = choice.choose(graph, options.force, "--force") if options.force else set()
    tasks, chosen = graph.tasks, None
    if options.only:
        chosen = choice.choose(graph, options.only, "--only")
        needed = choice.with_ancestors(graph, chosen)
        tasks = [task for task in tasks if task in needed]
    if options.resume or chosen:
        anew = chosen if chosen and not options.resume else forced
        with contextlib.closing(history.ledger):
            why = reasons.find(
                graph, tasks, matches, history.describer, history.files, history.neighbours, anew
            )
    else:
        why = dict.fromkeys(tasks, reasons.NEW)

    to_run = {task for task in tasks if task in why and not task.hidden}
    for task in tasks:
        if task.hidden or task in to_run:
            continue
        earlier = matches.tries[task]
        if earlier.state.ended:
            plan.kept.append((task, earlier))
        elif earlier.job:
            plan.rejoined[task] = earlier.job
    plan.kept.sort(key=lambda pair: pair[0].index)
    barriers = {parent for task in to_run for parent in task.parents if parent.hidden}
    to_run |= {
        barrier
        for barrier in barriers
        if any(each in to_run or each in plan.rejoined for each in barrier.parents)
    }
    if options.resume and (matches.tries or matches.rivals):
        plan.reasons = {task: why[task] for task in tasks if task in why}
    return [task for task in tasks if task in to_run]


def _open_jobs(tries: Iterable[Earlier]) -> list[Job]:
    return [earlier.job for earlier in tries if not earlier.state.ended and earlier.job]


def _open_tries(task: Task, matches: Matches) -> list[Job]:
    earlier = matches.tries.get(task)
    return _open_jobs([earlier, *matches.stopping.get(earlier.id, ())]) if earlier else []


def _open_rivals(task: Task, matches: Matches) -> list[Job]:
    return list(dict.fromkeys(_open_jobs(matches.rivals.get(task, ()))))


def _make_specs(
    plan: Plan, matches: Matches, to_run: list[Task], *, wait_for_rivals: bool
) -> dict[Task, AnybatchError]:
    """Fill in `plan.new`. Return the error of each task that has no valid spec."""
    invalid: dict[Task, AnybatchError] = {}
    for task in to_run:
        after: list[Job | JobSpec] = []
        after_any: list[Job | JobSpec] = [*_open_tries(task, matches)]
        if wait_for_rivals:
            after_any += _open_rivals(task, matches)
        for parent, must_succeed in task.parents.items():
            waits_for = after if must_succeed else after_any
            if parent in plan.new:
                waits_for.append(plan.new[parent])
            elif parent in plan.rejoined:
                waits_for.append(plan.rejoined[parent])
            elif parent in invalid:
                waits_for.append(_INVALID_PARENT)
        try:
            plan.new[task] = plan.graph.spec(task, after, after_any)
        except SpecError as error:
            invalid[task] = error
    return invalid


def _warn(plan: Plan, history: History) -> None:
    if plan.awaited:
        ids = " ".join(
            dict.fromkeys(job.id if history.matches.guessed else job.group for job in plan.awaited)
        )
        warnings.warn(
            "an earlier command may still write the same files, so its jobs are waited for. "
            f"If they are no longer wanted, run `anybatch cancel {ids}`",
            stacklevel=2,
        )
    for script, count in overwritten.edited_scripts(history.describer, plan.kept).most_common(_REASONS_SHOWN):
        warnings.warn(
            f"{script} has changed since {count:,} of the kept jobs ran. To run them again, name their "
            f"step in --force, or list {script} in their inputs",
            stacklevel=2,
        )
