"""Which job writes which declared file, and the order that follows from that."""

from collections.abc import Iterator

from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._resume.keys import Describer

_MOST_ANCESTORS = 1000  # that are looked through. Beyond that a job gets a parent that it may not need


class Writers:
    """The declared outputs of a graph, by their whole paths.

    Attributes:
        last: The last task to write each.
        shared: All writers of those that several tasks declare.
    """

    def __init__(self, graph: Graph, describer: Describer) -> None:
        self._graph = graph
        self._describer = describer
        self.last: dict[str, Task] = {}
        self.shared: dict[str, list[Task]] = {}
        for task in graph.tasks:
            for _, path in self.declared(task, "outputs"):
                if (earlier := self.last.get(path, task)) is not task:
                    self.shared.setdefault(path, [earlier]).append(task)
                self.last[path] = task

    def declared(self, task: Task, *fields: str) -> Iterator[tuple[str, str]]:
        """Each of a task's paths as it is written, and in full."""
        for field in fields:
            for name in self._describer.paths(task, field):
                yield name, self._describer.whole_path(task, name)

    def order_readers(self) -> None:
        """Make each task wait for the writers of its inputs, unless the graph has an order for the two."""
        changed = False
        for task in self._graph.tasks if self.last else ():
            paths = (path for _, path in self.declared(task, "inputs", "stdin") if path not in self.shared)
            writers = [self.last[path] for path in paths if path in self.last]
            if not (
                unordered := [each for each in writers if each is not task and not is_parent(each, task)]
            ):
                continue
            above = _ancestors(task, _MOST_ANCESTORS + 2 * len(writers))
            missing = [each for each in unordered if each not in above and task not in _ancestors(each)]
            if missing:
                task.parents = {**task.parents, **dict.fromkeys(missing, True)}
                changed = True
        if changed:
            self._graph.reorder()


def is_parent(other: Task, task: Task) -> bool:
    """Directly, or through a barrier."""
    parents = task.parents
    return other in parents or any(parent.hidden and other in parent.parents for parent in parents)


def _ancestors(task: Task, most: int = _MOST_ANCESTORS) -> set[Task]:
    """The nearest ones."""
    found: set[Task] = set()
    queue = [task]
    for each in queue:
        for parent in each.parents:
            if len(found) == most:
                return found
            if parent not in found:
                found.add(parent)
                queue.append(parent)
    return found
