"""Puts jobs in order, names each by its content, and makes their specs."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anybatch import JobSpec, SpecError
from anybatch_farm._tasks import Task, layer

# What a job does. Resources are left out, so that asking for more memory repeats no finished work.
# Its hosts are part of it: a file may run one command on each of several machines.
_CONTENT = ("command", "name", "prefix", "setup", "env", "stdin", "stdout", "stderr", "hosts")
_encode = json.JSONEncoder(default=str, sort_keys=True, skipkeys=True, check_circular=False).encode


@dataclass(frozen=True, slots=True)
class Graph:
    """A file's jobs, parents first, and the defaults for their fields."""

    tasks: list[Task]
    defaults: Mapping[str, Any]

    @classmethod
    def of(cls, chosen: Sequence[Task], defaults: Mapping[str, Any]) -> "Graph":
        """These jobs and all that they wait for, each with its index and key."""
        tasks = list(_parents_first(chosen))
        places = {task: place for place, task in enumerate(chosen)}
        for task in tasks:
            task.index = places.setdefault(task, len(places))
        _give_keys(tasks, defaults.get("cwd"))
        return cls(tasks, defaults)

    def spec(self, task: Task, after: Sequence[Any] = (), after_any: Sequence[Any] = ()) -> JobSpec:
        """Raises `SpecError` if it is no valid job."""
        if task.error:
            raise SpecError(task.error)
        fields = task.own if task.hidden else layer(self.defaults, task.own)
        if after or after_any:
            fields = {**fields, "after": after, "after_any": after_any}
        return JobSpec(**fields)


def _parents_first(chosen: Iterable[Task]) -> Iterator[Task]:
    """In the order of the file, as far as parents allow. No recursion: a chain can be very long."""
    done: set[Task] = set()
    for root in chosen:
        path = {} if root in done else {root: iter(root.parents)}
        while path:
            task = next(reversed(path))
            parent = next((parent for parent in path[task] if parent not in done), None)
            if parent is None:
                path.popitem()
                done.add(task)
                yield task
            elif parent in path:
                raise _cycle(list(path)[list(path).index(parent) :])
            else:
                path[parent] = iter(parent.parents)


def _cycle(path: list[Task]) -> SpecError:
    shown = [task for task in path if not task.hidden]
    names = [f"{task.item.get('name')} ({task.where})" for task in [*shown, shown[0]]]
    names[5:-1] = ["..."] * (len(names) > 6)
    return SpecError(f"{shown[0].where}: a cycle, in which no job can start: {' after '.join(names)}")


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


def _give_keys(tasks: Iterable[Task], cwd: Any) -> None:
    """`CONTENT-PARENTS-N`, for the Nth such job. So a job is new once one of its parents is."""
    folders: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for task in tasks:
        if (given := str(task.own.get("cwd", cwd) or ".")) not in folders:
            try:
                folders[given] = os.path.realpath(given)
            except (OSError, ValueError):  # its spec will say what is wrong
                folders[given] = given
        try:
            content = _encode([folders[given], task.step, *map(task.own.get, _CONTENT)])
        except (TypeError, ValueError, RecursionError):
            content = ""
        parents = _digest(" ".join(sorted(parent.key for parent in task.parents))) if task.parents else ""
        seen[key := f"{_digest(content)}-{parents}"] += 1
        task.key = f"{key}-{seen[key]}"


def content(key: str) -> str:
    """The part of a key that stands for the job itself."""
    return key.partition("-")[0]
