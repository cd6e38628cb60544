"""The API's values as JSON. Only anybatch's public value types can be made from what is received."""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import anybatch
from anybatch import JobSpec, SpecError, State

_CLASSES = (
    *("Attempt", "Capabilities", "Caption", "Defaults", "ExitInfo", "Inheritance", "Problem"),
    *("Resources", "Snapshot", "Status", "Usage"),
)
_COLLECTIONS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "set": frozenset}


class Encoder:
    """For one message. A spec that occurs twice stays one, since that is how it names its parents."""

    def __init__(self) -> None:
        self._numbers: dict[int, tuple[int, JobSpec]] = {}  # it holds each spec, or its id could be reused

    def encode(self, value: Any) -> Any:
        if isinstance(value, State):
            return {"state": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, JobSpec):
            return self._spec(value)
        if isinstance(value, anybatch.Job):
            return {"job": value.id}
        if isinstance(value, datetime):
            return {"time": value.isoformat()}
        if isinstance(value, timedelta):
            return {"seconds": value.total_seconds()}
        if isinstance(value, os.PathLike):
            return {"path": os.fspath(value)}
        if isinstance(value, Mapping):
            pairs = [[self.encode(key), self.encode(each)] for key, each in value.items()]
            return {"counter" if isinstance(value, Counter) else "dict": pairs}
        if type(value).__name__ in _CLASSES and dataclasses.is_dataclass(value):
            fields = {each.name: self.encode(getattr(value, each.name)) for each in dataclasses.fields(value)}
            return {"class": [type(value).__name__, fields]}
        if isinstance(value, Iterable) and not isinstance(value, bytes):
            items = [self.encode(each) for each in value]
            if isinstance(value, tuple | set | frozenset):
                return {"tuple" if isinstance(value, tuple) else "set": items}
            return items
        if hasattr(value, "__index__"):  # such as NumPy's integers
            return int(value)
        raise SpecError(f"{value!r:.60} cannot be sent to a remote")

    def _spec(self, spec: JobSpec) -> dict[str, Any]:
        if id(spec) in self._numbers:
            return {"same": self._numbers[id(spec)][0]}
        fields = {name: self.encode(value) for name, value in vars(spec).items()}
        self._numbers[id(spec)] = len(self._numbers), spec
        return {"spec": fields}


class Decoder:
    """For one message. `job` makes a job from its id."""

    def __init__(self, job: Callable[[str], Any]) -> None:
        self._job = job
        self._specs: list[JobSpec] = []

    def decode(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.decode(each) for each in data]
        if not isinstance(data, dict):
            return data
        ((kind, value),) = data.items()
        match kind:
            case "state":
                return State(value)
            case "job":
                return self._job(value)
            case "time":
                return datetime.fromisoformat(value)
            case "seconds":
                return timedelta(seconds=value)
            case "path":
                return Path(value)
            case "dict" | "counter":
                pairs = {self.decode(key): self.decode(each) for key, each in value}
                return Counter(pairs) if kind == "counter" else pairs
            case "same":
                return self._specs[value]
            case "spec":
                self._specs.append(JobSpec(**{"command": None, **self._fields(value)}))
                return self._specs[-1]
            case "class" if value[0] in _CLASSES:
                made = getattr(anybatch, value[0])
                known = {each.name for each in dataclasses.fields(made)}  # a later release may have more
                return made(**{name: each for name, each in self._fields(value[1]).items() if name in known})
        return _COLLECTIONS[kind](self.decode(value))

    def _fields(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in data.items()}


def encode(value: Any) -> Any:
    return Encoder().encode(value)
