"""Puts a file's tasks in order, and makes their specs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anybatch import JobSpec, SpecError
from anybatch_farm._errors import LineError
from anybatch_farm._graph.defaults import with_defaults
from anybatch_farm._graph.task import Task

_CYCLE_JOBS_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Graph:
    """A file's jobs, parents first, and the defaults for their fields."""

    tasks: list[Task]
    defaults: Mapping[str, Any]

    @classmethod
    def of(cls, chosen: Sequence[Task], defaults: Mapping[str, Any]) -> "Graph":
        """Take these tasks and all that they wait for, and give each its index."""
        tasks = list(_parents_first(chosen))
        indices = {task: index for index, task in enumerate(chosen)}
        for task in tasks:
            if task not in indices:  # a barrier, or a parent from beyond `--limit`
                indices[task] = len(indices)
            task.index = indices[task]
        return cls(tasks, defaults)

    def reorder(self) -> None:
        """Put parents first again, after a task has gained one."""
        self.tasks[:] = list(_parents_first(self.tasks))

    def name(self, task: Task) -> str | None:
        """Its job's name, unless the core is to choose that."""
        name = task.own.get("name") or self.defaults.get("name")
        return None if name is None else str(name)

    def title(self, task: Task) -> str:
        """How a person knows it: `align.S17`, `merge` or `line 3`."""
        name = self.name(task)
        if name and task.tag is not None:
            return f"{name}.{task.tag}"
        if task.line is None:
            return name or task.where
        return f"{name} (line {task.line})" if "name" in task.own else task.where

    def spec(self, task: Task, after: Sequence[Any] = (), after_any: Sequence[Any] = ()) -> JobSpec:
        """Make the task's spec. Raises `SpecError` if it is no valid job."""
        if task.error:
            raise SpecError(task.error)
        fields = task.own if task.hidden else with_defaults(self.defaults, task.own)
        if "directives" not in fields and fields.get("command") is not None:
            fields = {**fields, "directives": "auto"}
        if after or after_any:
            fields = {**fields, "after": after, "after_any": after_any}
        return JobSpec(**fields)


def _parents_first(chosen: Iterable[Task]) -> Iterator[Task]:
    """Yield the tasks in the order of the file, as far as their parents allow.

    It is a depth-first search with a stack of its own, since a chain can be too long for recursion.
    """
    done: set[Task] = set()
    for root in chosen:
        if root in done:
            continue
        # The path from the root, each task with its parents that are still to visit. A dict keeps the
        # order of a stack, and tells at once whether a task is on it.
        path = {root: iter(root.parents)}
        while path:
            task = next(reversed(path))
            parent = next((parent for parent in path[task] if parent not in done), None)
            if parent is None:
                path.popitem()
                done.add(task)
                yield task
            elif parent in path:
                stack = list(path)
                raise _cycle_error(stack[stack.index(parent) :])
            else:
                path[parent] = iter(parent.parents)


def _cycle_error(cycle: list[Task]) -> SpecError:
    visible = [task for task in cycle if not task.hidden]
    names = [f"{task.item.get('name')} ({task.where})" for task in visible]
    if len(names) > _CYCLE_JOBS_SHOWN:
        names = [*names[:_CYCLE_JOBS_SHOWN], "..."]
    chain = " after ".join([*names, names[0]])
    return LineError(f"{visible[0].where}: a cycle, in which no job can start: {chain}")
