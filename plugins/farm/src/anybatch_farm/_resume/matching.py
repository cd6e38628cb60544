"""Finds each job's earlier try: by what it does, or else, after an edit, by its step and row or its files."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._resume import keys, released_keys
from anybatch_farm._resume.earlier import Earlier
from anybatch_farm._resume.keys import Key

_MOST_LOOKED_AT = 20  # of the tries with one mark, for each task

Marks = Callable[[Key, str | None], Iterable[Hashable]]
"""From a key and a tag to the values of which two tries must share one."""


@dataclass(slots=True)
class Matches:
    """A file's jobs beside all that has run under its label.

    Attributes:
        tries: Each task's latest try, if it has one.
        guessed: The tasks whose try is only a line that has gone, and may have been other work.
        rivals: For some tasks, the tries of other commands that may write the same files.
        others: The tries that belong to no task.
        stopping: By a try's id, the open jobs that it has replaced.
    """

    tries: dict[Task, Earlier] = field(default_factory=dict)
    guessed: set[Task] = field(default_factory=set)
    rivals: dict[Task, list[Earlier]] = field(default_factory=dict)
    others: list[Earlier] = field(default_factory=list)
    stopping: dict[str, list[Earlier]] = field(default_factory=dict)


def match(graph: Graph, history: Iterable[Earlier], *, whole_file: bool) -> Matches:
    """`whole_file` says that the label is this file's alone, and that the graph has all of its lines."""
    matches, released = Matches(), []
    for earlier in history:
        if earlier.replaced_by:
            matches.stopping.setdefault(earlier.replaced_by, []).append(earlier)
        elif earlier.key and keys.is_current_form(earlier.key):
            matches.others.append(earlier)
        else:
            released.append(earlier)
    matches.others.sort(key=lambda earlier: earlier.submitted, reverse=True)

    tasks = [task for task in graph.tasks if not task.hidden]
    for marks in (_same_in_all, _same_work, _same_row):
        tasks = _pair(matches, tasks, marks)
    tasks = _pair_by_name(matches, tasks, whole_file=whole_file)
    same_file = _same_file(graph) if matches.others else _same_row
    tasks = _pair(matches, tasks, same_file)
    tasks = _pair(
        matches, tasks, _kin, lambda task, earlier: earlier.state.ended and _may_clash(task, earlier)
    )
    if whole_file:
        matches.others.sort(key=lambda earlier: earlier.state.ended)
        left = _pair(matches, tasks, _edited_line, _may_clash)
        matches.guessed, tasks = set(tasks).difference(left), left
    _find_rivals(matches, graph, same_file)
    if released:
        found, unclaimed = released_keys.match(graph, tasks, released)
        matches.tries |= found
        matches.others += unclaimed
    return matches


def _same_in_all(key: Key, tag: str | None) -> Iterable[Hashable]:
    return [hash((key.command, key.settings, key.parents, tag))]  # which takes less room, for a million


def _same_work(key: Key, tag: str | None) -> Iterable[Hashable]:
    return [(key.command, key.settings)]


def _same_row(key: Key, tag: str | None) -> Iterable[Hashable]:
    return [] if tag is None else [(key.folder, key.step, tag)]


def _same_file(graph: Graph) -> Marks:
    """What several jobs write, such as one folder for all results, does not tell which job is which."""
    writers = Counter(path for task in graph.tasks for path in Key.parse(task.key).writes.split())
    return lambda key, tag: [path for path in key.writes.split() if writers[path] == 1]


def _kin(key: Key, tag: str | None) -> Iterable[Hashable]:
    return [(key.folder, key.kin, tag)] if key.kin else []


def _edited_line(key: Key, tag: str | None) -> Iterable[Hashable]:
    return [(key.folder, key.step)]


def _key_of(earlier: Earlier) -> Key:
    return Key.parse(earlier.key or "")


def _may_clash(task: Task, earlier: Earlier) -> bool:
    """Return False if each plainly writes files of its own."""
    ours, theirs = Key.parse(task.key).writes.split(), _key_of(earlier).writes.split()
    return not (ours and theirs) or not set(ours).isdisjoint(theirs)


def _by_mark(tries: Sequence[Earlier], marks: Marks) -> dict[Hashable, list[Earlier]]:
    """The first of those with one mark stands last."""
    found: dict[Hashable, list[Earlier]] = {}
    for earlier in reversed(tries):
        for mark in marks(_key_of(earlier), earlier.tag):
            found.setdefault(mark, []).append(earlier)
    return found


def _pair(
    matches: Matches, tasks: list[Task], marks: Marks, fits: Callable[[Task, Earlier], bool] | None = None
) -> list[Task]:
    """Give each task the first free try with one of its marks. Return the tasks that are left."""
    if not (tasks and matches.others):
        return tasks
    candidates, taken, left = _by_mark(matches.others, marks), set[int](), []
    for task in tasks:
        for mark in marks(Key.parse(task.key), task.tag):
            waiting = candidates.get(mark, [])
            while waiting and id(waiting[-1]) in taken:
                waiting.pop()
            nearest = (each for each in waiting[: -_MOST_LOOKED_AT - 1 : -1] if id(each) not in taken)
            if found := next((each for each in nearest if not fits or fits(task, each)), None):
                matches.tries[task] = found
                taken.add(id(found))
                if found.key and found.key.startswith(task.key):  # it only adds its start
                    task.key = found.key  # so one text serves both
                break
        else:
            left.append(task)
    matches.others = [earlier for earlier in matches.others if id(earlier) not in taken]
    return left


def _pair_by_name(matches: Matches, tasks: list[Task], *, whole_file: bool) -> list[Task]:
    """For a step that runs once, and for a job of a file that has its name to itself."""
    if not (tasks and matches.others):
        return tasks
    named = (task for task in (*tasks, *matches.tries) if task.tag is None and (task.step or whole_file))
    counts = Counter(Key.parse(task.key).step for task in named)
    single = {step for step, count in counts.items() if step and count == 1}
    return _pair(
        matches,
        tasks,
        lambda key, tag: [(key.folder, key.step)] if tag is None and key.step in single else [],
    )


def _find_rivals(matches: Matches, graph: Graph, same_file: Marks) -> None:
    if not matches.others:
        return
    for marks in (_same_row, same_file, _kin):
        candidates = _by_mark(matches.others, marks)
        for task in graph.tasks if candidates else ():
            for mark in () if task.hidden else marks(Key.parse(task.key), task.tag):
                for rival in candidates.get(mark, [])[-_MOST_LOOKED_AT:]:
                    if marks is not _kin or _may_clash(task, rival):
                        matches.rivals.setdefault(task, []).append(rival)
