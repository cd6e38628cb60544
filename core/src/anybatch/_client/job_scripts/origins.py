"""Remembers which of a job's fields its script gave, so that a retry can read the script as it is then.

A job whose script has been read has this record as its `directives`.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from anybatch._model import fields

COUNTS = ("ranks", "nodes", "ranks_per_node", "cpus_per_rank", "cpus")
_NOT_COMPARED = ("command", "directives", "skip_lines", "env", "native", "setup", "after", "after_any")


class Layers(NamedTuple):
    """A job's fields, taken apart around the place of its script.

    Attributes:
        flags: Those that beat the script.
        defaults: Those that it beats.
        native_at: Where its words go in `native`.
    """

    flags: dict[str, Any]
    defaults: dict[str, Any]
    native_at: int = 0


def record(
    job: Mapping[str, Any],
    flags: Mapping[str, Any],
    given: Mapping[str, Any],
    words: Sequence[str],
    backend: str,
) -> dict[str, Any]:
    """For a job with these final fields, to which its script has given those fields and words."""
    others = {name: value for name, value in job.items() if name not in flags and name not in _NOT_COMPARED}
    from_script: Collection[str] = {*given, *COUNTS} if given.keys() & COUNTS else given
    all_words, typed_words = (each.get("native", {}).get(backend) or () for each in (job, flags))
    parts = {
        "script": _as_json({name: value for name, value in others.items() if name in from_script}),
        "defaults": _as_json({name: value for name, value in others.items() if name not in from_script}),
        # Settling the counts may have turned those of the flags into others.
        "counts": {name: flags[name] for name in COUNTS if name in flags and name not in job},
        "env": [name for name in given.get("env", ()) if name not in flags.get("env", ())],
        "native": list(words),
        "native_at": max(0, len(all_words) - len(words) - len(typed_words)),
    }
    return {name: part for name, part in parts.items() if part}


def take_apart(job: Mapping[str, Any], backend: str) -> Layers:
    """What has changed since the record was made, by `grow` or by a flag of the retry, counts as a flag."""
    flags, defaults = dict(job), {}
    remembered = flags.pop("directives")
    if isinstance(remembered, str):
        return Layers(flags, {})
    now = _as_json({name: value for name, value in flags.items() if name not in _NOT_COMPARED})
    for name, value in remembered.get("script", {}).items():
        if now.get(name) == value:
            del flags[name]
    for name, value in remembered.get("defaults", {}).items():
        if now.get(name) == value:
            defaults[name] = flags.pop(name)
    flags = remembered.get("counts", {}) | flags
    if names := remembered.get("env"):
        env = flags.get("env", {})
        defaults["env"] = {name: value for name, value in env.items() if name in names}
        flags["env"] = {name: value for name, value in env.items() if name not in names}
    native_at = remembered.get("native_at", 0)
    if (words := remembered.get("native")) and backend in flags.get("native", {}):
        flags["native"] = {**flags["native"], backend: _without(flags["native"][backend], words)}
    return Layers(flags, defaults, native_at)


def _without(words: list[str], part: list[str]) -> list[str]:
    """A backend's `defaults` may have respelt them, and then they stay."""
    for at in range(len(words)):
        if words[at : at + len(part)] == part:
            return [*words[:at], *words[at + len(part) :]]
    return [word for word in words if word not in part or "=" not in word]


def _as_json(job: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(fields.encode(job)))
