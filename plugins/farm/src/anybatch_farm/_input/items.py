"""Makes tasks of the objects of a job file, and links them by name."""

import difflib
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from anybatch import SpecError
from anybatch_farm._errors import LineError
from anybatch_farm._graph.task import Task, all_of
from anybatch_farm._input import fields
from anybatch_farm._input.fields import DEPENDENCY_KEYS, FIELD_OF_KEY, MAX_JOBS

# A job may have keys of the user's own, so only a very near one counts as a misspelt field.
_MISSPELLING_SIMILARITY = 0.8
_USUAL_OWN_KEYS = ("result", "input", "output")
_MAX_KEYS_CHECKED = 1000
_LONGEST_NAME_IN_BARRIER = 900  # so that the barrier's own name is within the limit for a job's


def tasks_from_items(items: Iterable[tuple[int, Any]], limit: int | None = None) -> list[Task]:
    """Return the first `limit` tasks of these line numbers and objects. Their parents may lie beyond."""
    tasks: list[Task] = []
    by_name: dict[str, list[Task]] = {}
    checked_keys = {*FIELD_OF_KEY, *_USUAL_OWN_KEYS}
    for line, item in items:
        if len(tasks) == MAX_JOBS:
            raise SpecError(f"there are more than {MAX_JOBS:,} jobs: split them over several files")
        if not isinstance(item, Mapping):
            error = f'a job is an object like {{"cmd": "make all"}}, not {item!r:.60}'
            tasks.append(Task(line, {"input": item}, {}, error=error))
            continue
        _warn_of_misspelt_keys(line, item, checked_keys)
        task = _task(line, item)
        tasks.append(task)
        if fields.is_job_name(item.get("name")):
            by_name.setdefault(str(item["name"]), []).append(task)
    _link(tasks, by_name)
    return tasks[:limit]


def _task(line: int, item: Mapping[Any, Any]) -> Task:
    task = Task(line, item, {})
    try:
        task.own = fields.job_fields(item)
    except SpecError as error:
        task.error = str(error)
    for key in DEPENDENCY_KEYS:
        task.own.pop(key, None)
    if type(item.get("name")) is int:
        task.own["name"] = str(item["name"])
    return task


def _warn_of_misspelt_keys(line: int, item: Mapping[Any, Any], checked: set[str]) -> None:
    """Look at the keys that are not yet in `checked`, and add them to it."""
    for key in item:
        if key in checked or len(checked) >= _MAX_KEYS_CHECKED:
            continue
        checked.add(key)
        near = fields.nearest_key(str(key), FIELD_OF_KEY, similarity=_MISSPELLING_SIMILARITY)
        if near and near not in item:
            message = f"line {line}: {key!r} is no field, so it has no effect; did you mean {near!r}?"
            warnings.warn(message, stacklevel=2)


def _link(tasks: list[Task], by_name: Mapping[str, list[Task]]) -> None:
    """Set each task's parents. All who wait for one name in the same way share one barrier."""
    parents: dict[tuple[str, str], Task] = {}
    for task in tasks:
        for key in ("after_any", "after"):  # `after` is last, so it wins for a name that is in both
            must_succeed = key == "after"
            try:
                names = fields.parent_names(task.item.get(key))
            except SpecError as error:
                task.error = str(error)
                continue
            for name in names:
                if name not in by_name:
                    hint = _hint_for_parent(name, by_name)
                    raise LineError(f"{task.where}: {key} names {name!r}, and no job has that name; {hint}")
                if (name, key) not in parents:
                    barrier_name = f"all of {name[:_LONGEST_NAME_IN_BARRIER]}"
                    parents[name, key] = all_of(by_name[name], barrier_name, must_succeed=must_succeed)
                task.parents[parents[name, key]] = must_succeed


def _hint_for_parent(name: str, known: Mapping[str, object]) -> str:
    close = [other for other in known if other.casefold() == name.casefold()]
    if not close:
        close = difflib.get_close_matches(name, known, n=1)
    return f"did you mean {close[0]!r}?" if close else 'give the parent a "name"'
