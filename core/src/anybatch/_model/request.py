"""A request: those of a job's fields that all jobs of a batch have in common, encoded as text."""

import functools
from collections.abc import Mapping
from typing import Any

from anybatch._model import fields
from anybatch._model.values import Resources


@functools.lru_cache(maxsize=256)
def decode_request(request: str | None) -> Mapping[str, Any]:
    """A request's fields. A barrier has no request, and so no fields."""
    return fields.decode(request) if request else {}


@functools.lru_cache(maxsize=256)
def resources_of(request: str | None) -> Resources:
    """What a request asks the scheduler for."""
    asked = decode_request(request)
    return Resources(**{name: value for name, value in asked.items() if name in fields.RESOURCES})


def encode_request(asked: Mapping[str, Any]) -> str:
    """Those of these fields that make a request, in the one order that makes equal requests equal text."""
    return fields.encode({name: asked[name] for name in fields.REQUEST if name in asked})


def with_field(request: str, name: str, value: Any) -> str:
    """The request with one field set."""
    return encode_request({**decode_request(request), name: value})
