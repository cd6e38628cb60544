"""Why a job has to run. One that has no reason is kept, or rejoined if it is open."""

import itertools
from collections.abc import Callable, Container, Iterable
from datetime import datetime

from anybatch import State
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._resume import keys, overwritten
from anybatch_farm._resume.declared_files import DeclaredFiles
from anybatch_farm._resume.earlier import Earlier
from anybatch_farm._resume.keys import Describer, Key
from anybatch_farm._resume.matching import Matches

NEW = "it is new"
_CHANGES_RESULT = {*keys.CONTENT_FIELDS, "after", "after_any"} - {"name", "hosts", "stderr"}
_SETTING_NAMES = {"cwd": "working folder", "index": "index, which it uses,"}


def find(
    graph: Graph,
    tasks: list[Task],
    matches: Matches,
    describer: Describer,
    files: DeclaredFiles,
    neighbours: Callable[[datetime], Iterable[Earlier]],
    forced: Container[Task],
) -> dict[Task, str]:
    """Return the reason of each of these tasks that has one. Their ancestors are among them, and first."""
    reasons: dict[Task, str] = {}
    for task in tasks:
        if task.hidden:
            continue
        if reason := _own_reason(task, matches, forced) or files.change(task, matches.tries[task]):
            reasons[task] = reason
    done = {task: earlier for task, earlier in matches.tries.items() if earlier.state is State.SUCCEEDED}
    if done:
        others = itertools.chain(matches.others, neighbours(min(each.submitted for each in done.values())))
        for task, name in overwritten.by_other_commands(describer, done, others):
            reasons.setdefault(task, f"another command has written {name} since")

    while True:
        _add_descendants(graph, tasks, matches, reasons)
        if not _add_fellow_writers(graph, files, reasons):
            return reasons


def _own_reason(task: Task, matches: Matches, forced: Container[Task]) -> str | None:
    if (earlier := matches.tries.get(task)) is None:
        return NEW
    if task in forced:
        return "--force names it"
    if task.error:
        return "it is no valid job"
    if change := _change_of_key(Key.parse(task.key), earlier):
        return change
    if earlier.stopping:
        return "it is being stopped"
    if earlier.state.ended and earlier.state is not State.SUCCEEDED:
        return f"it ended as {earlier.state}"
    if changed := [name for name in earlier.retry_changes if _changes_result(name, task)]:
        return f"a retry ran it with another {changed[0]}"
    if any(_may_have_overwritten(rival, earlier) for rival in matches.rivals.get(task, ())):
        return "another command has taken its place since"
    return None


def _changes_result(name: str, task: Task) -> bool:
    """It is a field, or `$` and an inherited variable."""
    return name in _CHANGES_RESULT or (
        name[0] == "$" and name[1:] in keys.by_name(Key.parse(task.key).variables)
    )


def _may_have_overwritten(rival: Earlier, earlier: Earlier) -> bool:
    if not rival.state.ended:
        return rival.submitted != earlier.submitted
    theirs, ours = rival.file_times(), earlier.file_times()
    if theirs is None:  # it never started, unless it vanished
        return rival.submitted > earlier.submitted and rival.state is State.LOST
    return ours is not None and theirs[1] > ours[0] and rival.submitted != earlier.submitted


def _change_of_key(new: Key, earlier: Earlier) -> str | None:
    if not (earlier.key and keys.is_current_form(earlier.key)):
        return None  # it was found by its whole key
    old = Key.parse(earlier.key)
    if new.command != old.command:
        return "its command changed"
    if new.settings != old.settings:
        ours, theirs = keys.by_name(new.settings), keys.by_name(old.settings)
        name = next(name for name in (*ours, *theirs) if ours.get(name) != theirs.get(name))
        return f"its {_SETTING_NAMES.get(name, name)} changed"
    if new.variables != old.variables:
        theirs = keys.by_name(old.variables)
        # One that is no longer set was more likely forgotten than meant to be empty.
        for name, value in keys.by_name(new.variables).items():
            if theirs.get(name) != value:
                return f"${name} changed"
    return None


def _add_descendants(graph: Graph, tasks: list[Task], matches: Matches, reasons: dict[Task, str]) -> None:
    newest: dict[Task, tuple[datetime, Task]] = {}  # for a barrier, the latest submit among its parents

    def submit_of(task: Task) -> tuple[datetime, Task]:
        return newest[task] if task.hidden else (matches.tries[task].submitted, task)

    for task in tasks:
        if task in reasons:
            continue
        if cause := next((parent for parent in task.parents if parent in reasons), None):
            reasons[task] = reasons[cause] if cause.hidden else f"it comes after {graph.title(cause)}"
            continue
        latest = max(map(submit_of, task.parents), key=lambda pair: pair[0], default=None)
        if task.hidden and latest:
            newest[task] = latest
        elif latest and latest[0] > matches.tries[task].submitted:
            reasons[task] = f"{graph.title(latest[1])} has run since"
        elif _has_other_parents(task, matches.tries[task]):
            reasons[task] = "it waits for other jobs than it did"


def _has_other_parents(task: Task, earlier: Earlier) -> bool:
    if not (earlier.key and keys.is_current_form(earlier.key)):
        return False
    return Key.parse(task.key).parents != Key.parse(earlier.key).parents


def _add_fellow_writers(graph: Graph, files: DeclaredFiles, reasons: dict[Task, str]) -> bool:
    """Return whether there were any."""
    count = len(reasons)
    for name, writers in files.written_together():
        if cause := next((task for task in writers if task in reasons), None):
            for task in writers:
                reasons.setdefault(task, f"it writes {name} with {graph.title(cause)}")
    return len(reasons) > count
