"""One job of a file, and the keys that describe it."""

import dataclasses
import difflib
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from anybatch import JobSpec, SpecError

MAX_JOBS = 1_000_000
KINDS = ("after", "after_any")
KEYS = {
    **{each.name: each.name for each in dataclasses.fields(JobSpec)},
    "cmd": "command",
    "cd": "cwd",
    "out": "stdout",
    "err": "stderr",
    "host": "hosts",
}
"""The field that each key of a job sets."""

_OTHER_TOOLS = {
    "mem": "memory",
    "partition": "queue",
    "walltime": "time",
    "cores": "cpus",
    "threads": "cpus",
    "depends": "after",
    "depends_on": "after",
    "workdir": "cd",
}
_COUNTS = {"cpus", "gpus", "nodes", "ranks_per_node", "retries", "priority"}
_SWITCHES = {"inherit_env", "join_output", "restartable"}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(eq=False, slots=True)
class Task:
    """One job.

    Attributes:
        line: Where it is written. A step that runs once has none.
        item: What comes back with the result.
        own: The fields that the file gives it, unchecked, without `after` and `after_any`.
        parents: True for those that must succeed.
        error: Why it is no valid job.
        step: Its step, in a sheet.
        is_row: It comes from a sheet, so `item` does not show its command.
        hidden: It joins other jobs, and has no result.
        index: Its place among the file's jobs.
        key: What `--resume` knows it by.
    """

    line: int | None
    item: Mapping[str, Any]
    own: dict[str, Any]
    parents: "dict[Task, bool]" = field(default_factory=dict, repr=False)
    error: str | None = None
    step: str | None = None
    is_row: bool = False
    hidden: bool = False
    index: int = 0
    key: str = ""

    @property
    def where(self) -> str:
        """How a message names it."""
        parts = {"line": self.line, "step": self.step}
        return ", ".join(f"{noun} {value}" for noun, value in parts.items() if value)


def join(tasks: list[Task], name: str, *, strict: bool) -> Task:
    """One parent that stands for all of these."""
    if len(tasks) == 1:
        return tasks[0]
    own = {"command": None, "name": name}
    return Task(None, {}, own, dict.fromkeys(tasks, strict), hidden=True)


def nearest(key: str, known: Iterable[str] = KEYS) -> str | None:
    """The key that this one seems to be a misspelling of."""
    key = key.strip().lower().replace("-", "_")
    close = difflib.get_close_matches(key[:100], list(known), n=1, cutoff=0.8)
    swapped = (name for name in known if len(name) == len(key) and sorted(name) == sorted(key))
    return _OTHER_TOOLS.get(key) or next(iter(close), None) or next(swapped, None)


def typed(name: str, value: Any) -> Any:
    """A field's value, where a table has written a count as `2.0` or a switch as `TRUE`."""
    if name in _COUNTS and isinstance(value, str | float):
        whole = re.fullmatch(r"(-?[0-9]{1,18})\.0{1,2}", str(value))  # 2.000 may be two thousand
        return int(whole[1]) if whole else value
    return _TRUTH.get(value.lower(), value) if name in _SWITCHES and isinstance(value, str) else value


def fields(item: Mapping[Any, Any]) -> dict[str, Any]:
    """The job's fields among these keys, under their names in `JobSpec`."""
    found = {KEYS[key]: typed(key, value) for key, value in item.items() if key in KEYS and value is not None}
    for short in ("cmd", "cd", "out", "err", "host"):
        if item.get(short) is not None and item.get(KEYS[short]) is not None:
            raise SpecError(f"{short} and {KEYS[short]} are one field: leave one out")
    barrier = ("cmd" in item or "command" in item) and any(found.get(kind) for kind in KINDS)
    if "command" not in found and not barrier:
        raise SpecError('there is no cmd: write a job like {"cmd": "make all"}')
    return {"command": None, **found}


def parent_names(value: Any) -> list[str]:
    """The names in an `after`."""
    names = [] if value is None else value if isinstance(value, list | tuple) else [value]
    if any(type(name) not in (str, int) for name in names):
        raise SpecError(f"after and after_any take a name or a list of names, not {value!r:.60}")
    return [str(name) for name in names]


def layer(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """`above` wins, except that `env`, `setup` and `native` add up, as in the configuration."""
    found = {**below, **above}
    for name in ("env", "setup", "native"):
        if name in below and name in above:
            both = (below[name], above[name])
            found[name] = _add(*([value] if isinstance(value, str) else value for value in both))
    return found


def _add(below: Any, above: Any) -> Any:
    if isinstance(below, Mapping) and isinstance(above, Mapping):
        return {**below, **{k: _add(below[k], v) if k in below else v for k, v in above.items()}}
    if isinstance(below, list | tuple) and isinstance(above, list | tuple):
        return [*below, *above]
    return above


def from_items(items: Iterable[tuple[int, Any]], limit: int | None = None) -> list[Task]:
    """Jobs from objects and their line numbers: the first `limit`, with all that they wait for."""
    tasks: list[Task] = []
    named: dict[str, list[Task]] = {}
    seen = {*KEYS, "result", "input", "output"}  # the last two are more often the user's than a slip
    for line, item in items:
        if len(tasks) == MAX_JOBS:
            raise SpecError(f"there are more than {MAX_JOBS:,} jobs: split them over several files")
        tasks.append(task := Task(line, item, {}))
        if not isinstance(item, Mapping):
            task.item = {"input": item}
            task.error = f'a job is an object like {{"cmd": "make all"}}, not {item!r:.60}'
            continue
        for key in item:
            if key not in seen and len(seen) < 1000:
                seen.add(key)
                if (near := nearest(str(key))) and near not in item:
                    message = f"line {line}: {key!r} is no field, so it has no effect; did you mean {near!r}?"
                    warnings.warn(message, stacklevel=2)
        if type(name := item.get("name")) in (str, int):
            named.setdefault(str(name), []).append(task)
        try:
            task.own = {field: value for field, value in fields(item).items() if field not in KINDS}
        except SpecError as error:
            task.error = str(error)
        if type(name) is int:
            task.own["name"] = str(name)
    _link(tasks, named)
    return tasks[:limit]


def _link(tasks: list[Task], named: Mapping[str, list[Task]]) -> None:
    joins: dict[tuple[str, bool], Task] = {}
    for task in tasks:
        for kind, strict in (("after_any", False), ("after", True)):
            try:
                names = parent_names(task.item.get(kind))
            except SpecError as error:
                task.error = str(error)
                continue
            for name in names:
                if name not in named:
                    same = [other for other in named if other.casefold() == name.casefold()]
                    close = same or difflib.get_close_matches(name, named, n=1)
                    hint = f"did you mean {close[0]!r}?" if close else 'give the parent a "name"'
                    raise SpecError(f"{task.where}: {kind} names {name!r}, and no job has that name; {hint}")
                if (name, strict) not in joins:
                    joins[name, strict] = join(named[name], f"all of {name:.900}", strict=strict)
                task.parents[joins[name, strict]] = strict
