"""The keys of a JSON job or of a step, and the fields of `JobSpec` that they set."""

import dataclasses
import difflib
import re
from collections.abc import Collection, Mapping
from typing import Any

from anybatch import JobSpec, SpecError

MAX_JOBS = 1_000_000
DEPENDENCY_KEYS = ("after", "after_any")

_SHORT_KEYS = {"cmd": "command", "cd": "cwd", "out": "stdout", "err": "stderr", "host": "hosts"}
FIELD_OF_KEY = {field.name: field.name for field in dataclasses.fields(JobSpec)} | _SHORT_KEYS

# A job may have keys of its own. Without a warning, these would be taken for such, and do nothing.
_KEYS_OF_OTHER_TOOLS = {
    "mem": "memory",
    "partition": "queue",
    "walltime": "time",
    "cores": "cpus",
    "threads": "cpus",
    "depends": "after",
    "depends_on": "after",
    "workdir": "cd",
}
_COUNTS = {"cpus", "gpus", "nodes", "ranks_per_node", "ranks", "cpus_per_rank", "retries", "priority"}
_SWITCHES = {"inherit_env", "join_output", "restartable"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WHOLE_DECIMAL = re.compile(r"(-?[0-9]{1,18})\.0{1,2}")  # not 2.000, which may be two thousand
_LONGEST_KEY_COMPARED = 100


def job_fields(item: Mapping[Any, Any]) -> dict[str, Any]:
    """Pick the job's fields from these keys, under their names in `JobSpec`."""
    fields = {}
    for key, value in item.items():
        if key in FIELD_OF_KEY and value is not None:
            fields[FIELD_OF_KEY[key]] = convert(key, value)
    for short, long in _SHORT_KEYS.items():
        if item.get(short) is not None and item.get(long) is not None:
            raise SpecError(f"{short} and {long} are one field: leave one out")
    if "command" not in fields:
        has_null_command = "cmd" in item or "command" in item
        has_parents = any(fields.get(key) for key in DEPENDENCY_KEYS)
        if not (has_null_command and has_parents):  # which makes a barrier
            raise SpecError('there is no cmd: write a job like {"cmd": "make all"}')
    return {"command": None, **fields}


def convert(field: str, value: Any) -> Any:
    """Read a count that a spreadsheet wrote as `2.0`, or a switch as `TRUE`. Any other value stays."""
    if field in _COUNTS and isinstance(value, str | float):
        whole = _WHOLE_DECIMAL.fullmatch(str(value))
        return int(whole[1]) if whole else value
    if field in _SWITCHES and isinstance(value, str):
        return _BOOLEANS.get(value.lower(), value)
    return value


def parent_names(value: Any) -> list[str]:
    """Return the names in the value of an `after` or an `after_any`."""
    if value is None:
        return []
    names = value if isinstance(value, list | tuple) else [value]
    if not all(is_job_name(name) for name in names):
        raise SpecError(f"after and after_any take a name or a list of names, not {value!r:.60}")
    return [str(name) for name in names]


def is_job_name(value: Any) -> bool:
    """Return True for text or a whole number, but not for `true` or `false`."""
    return type(value) in (str, int)


def nearest_key(key: str, known: Collection[str], *, similarity: float) -> str | None:
    """Return the known key that this one seems to be a misspelling of. `similarity` is difflib's cutoff."""
    key = key.strip().lower().replace("-", "_")
    if key in _KEYS_OF_OTHER_TOOLS:
        return _KEYS_OF_OTHER_TOOLS[key]
    if close := difflib.get_close_matches(key[:_LONGEST_KEY_COMPARED], known, n=1, cutoff=similarity):
        return close[0]
    for name in known:  # difflib rates two swapped letters of a short name as a large change
        if len(name) == len(key) and sorted(name) == sorted(key):
            return name
    return None
