"""Sets what the caller's program has set on its own modules."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, TypedDict


class Values(TypedDict):
    """Built-in types alone.

    Attributes:
        imports: The modules to import before any value is set.
        entries: Each pickled value, after the modules that have it and its dotted name in each.
    """

    imports: list[str]
    entries: list[tuple[list[tuple[str, tuple[str, ...]]], bytes]]


def apply(values: Values, loads: Callable[[bytes], Any]) -> None:
    for name in values["imports"]:
        with contextlib.suppress(Exception):  # a call that needs it meets this error itself
            importlib.import_module(name)
    loaded = [  # all first, since this may import more
        (places, loads(pickled))
        for places, pickled in values["entries"]
        if any(module in sys.modules for module, _ in places)
    ]
    for places, value in loaded:
        for module, (*owners, name) in places:
            if module in sys.modules:
                setattr(functools.reduce(getattr, owners, sys.modules[module]), name, value)
