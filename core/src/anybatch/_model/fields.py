"""Works on a job's fields as a plain dict: checking, layering and storing them.

It all follows from the declarations on `JobSpec`. To add a field, declare it in `spec.py`.
"""

import json
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from anybatch._model.checks import MAX_WORD, RESERVED, RETRY_ON, VARIABLE, signal_name, text, whole
from anybatch._model.spec import CHECKS, FIELDS, normalise
from anybatch._model.values import Resources

__all__ = [
    "CHECKS",
    "FIELDS",
    "MAX_WORD",
    "REQUEST",
    "RESERVED",
    "RESOURCES",
    "RETRY_ON",
    "VARIABLE",
    "add",
    "decode",
    "encode",
    "layer",
    "normalise",
    "signal_name",
    "text",
    "whole",
]

_ADDITIVE = [name for name, field in FIELDS.items() if field.additive]
_SAME_IN_BATCH = [name for name, field in FIELDS.items() if field.same_in_batch]
_FROM_JSON = {name: field.from_json for name, field in FIELDS.items() if field.from_json}

RESOURCES = tuple(Resources.__dataclass_fields__)
"""The fields that a backend is given as `Resources`."""

REQUEST = (*RESOURCES, *reversed(_SAME_IN_BATCH))
"""Jobs that agree in these fields can share a batch.

The journal stores a request with its keys in this order, and compares requests as text. So a new field
may stand anywhere, but the order of the others must not change: a test holds it.
"""


def layer(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of both. `above` wins, except in the fields that add up, such as `env`."""
    layered = {**below, **above}
    for name in _ADDITIVE:
        if name in below and name in above:
            layered[name] = add(below[name], above[name])
    return layered


def add(below: Any, above: Any) -> Any:
    """Two layers of one value: mappings are merged at every depth, lists joined, and the rest replaced."""
    if isinstance(below, dict) and isinstance(above, dict):
        merged = dict(below)
        for key, value in above.items():
            merged[key] = add(below[key], value) if key in below else value
        return merged
    if isinstance(below, list | tuple) and isinstance(above, list | tuple):
        return type(below)([*below, *above])
    return above


def _to_json(value: object) -> int | str:
    """A duration as its seconds, and a path as text."""
    if isinstance(value, timedelta):
        return int(value.total_seconds())
    return str(value)


encode: Callable[[Mapping[str, Any]], str] = json.JSONEncoder(default=_to_json, separators=(",", ":")).encode
"""Normalised fields as the journal stores them."""


def decode(stored: str) -> dict[str, Any]:
    """The inverse of `encode`. It checks nothing, so a rule added later cannot lock out a stored job."""
    decoded: dict[str, Any] = json.loads(stored)
    for name, value in decoded.items():
        if name in _FROM_JSON:
            decoded[name] = _FROM_JSON[name](value)
        elif type(value) is list:
            decoded[name] = tuple(value)
    return decoded
