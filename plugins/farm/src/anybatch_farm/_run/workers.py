"""What is particular to a farm on workers: its defaults place them, and a line has to fit that place."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from anybatch import AnybatchError, Client, JobSpec, SpecError
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task

_SHARED_FIELDS = ("queue", "account", "priority", "inherit_env", "native")


@dataclass(frozen=True, slots=True)
class Workers:
    """The arguments of `Client.submit_many` that ask for workers."""

    count: int
    slots: int | None
    time: str | timedelta | None
    python: str | None

    def arguments(self) -> dict[str, Any]:
        return {
            "workers": self.count,
            "slots": self.slots,
            "worker_time": self.time,
            "worker_python": self.python,
        }


def divide(
    graph: Graph, count: int | None, slots: int | None, python: str | None
) -> tuple[Workers | None, Graph]:
    """Return the workers, if there are to be any, and the graph with the defaults that are left for its jobs.

    `time` goes to the workers. Scripts' directives are read only on request, since most would not fit them.
    """
    if count is None:
        if slots is not None or python is not None:
            raise SpecError("slots and worker_python are for workers: say how many, or leave them out")
        return None, graph
    left = {"directives": None, **graph.defaults}
    return Workers(count, slots, left.pop("time", None), python), Graph(graph.tasks, left)


class Place:
    """Where the workers are. The core would refuse the whole file for one line that is elsewhere."""

    def __init__(self, client: Client, defaults: Mapping[str, Any]) -> None:
        given = {name: defaults[name] for name in (*_SHARED_FIELDS, "gpu_type", "hosts") if name in defaults}
        (worker,) = client.resolve([JobSpec("true", **given)])
        if isinstance(worker, AnybatchError):
            raise worker
        self._worker = worker
        self._gpu_type = worker.gpu_type

    def admit(self, task: Task, spec: JobSpec) -> None:
        """Raises `SpecError` for a job that asks for another place."""
        if spec.command is None:
            return
        for name in _SHARED_FIELDS:
            is_asked_for = name in task.own or spec.directives
            if is_asked_for and getattr(spec, name) != getattr(self._worker, name):
                raise SpecError(f"all workers have one {name}: set it for the whole farm, not for one job")
        if self._worker.hosts and set(spec.hosts).isdisjoint(self._worker.hosts):
            raise SpecError(f"no worker is on {' or '.join(spec.hosts)}: add it to --hosts")
        self._gpu_type = self._gpu_type or spec.gpu_type
        if spec.gpu_type not in (None, self._gpu_type):
            raise SpecError(f"all workers have one gpu_type, which is {self._gpu_type}")
