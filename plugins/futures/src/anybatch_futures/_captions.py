"""A call in a few words, such as `fit(3, lr=0.1)`. Its cost does not grow with its arguments."""

import dataclasses
import enum
import functools
import itertools
import numbers
import pathlib
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

_LONGEST_NAME = 200
_LONGEST_ARGUMENTS = 200
_MOST_ITEMS_TO_SORT = 100  # reprlib sorts a dict or a set
_SMALL = (numbers.Number, enum.Enum, pathlib.PurePath, range, type(None))


class _Short(reprlib.Repr):
    """It calls no `__repr__` that may be slow, such as that of a table."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 2
        self.maxstring = self.maxother = 60

    def repr1(self, x: Any, level: int) -> str:
        if type(x) in (dict, set, frozenset) and len(x) > _MOST_ITEMS_TO_SORT:
            return f"<{type(x).__name__} of {len(x):,}>"
        try:
            return super().repr1(x, level)
        except Exception:  # a caption must not fail a call
            return f"<{type(x).__name__}>"

    def repr_instance(self, x: Any, level: int) -> str:
        if isinstance(x, _SMALL):
            return super().repr_instance(x, level)
        if isinstance(x, bytes):
            return super().repr_instance(x[: self.maxother], level)
        if callable(x) and hasattr(x, "__name__"):
            return name_of(x)
        if dataclasses.is_dataclass(x) and level > 0:
            fields = {field.name: getattr(x, field.name) for field in dataclasses.fields(x) if field.repr}
            return f"{type(x).__name__}({self.arguments((), fields, level - 1)})"
        return f"<{type(x).__name__}>"

    def arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any], level: int) -> str:
        shown: list[str] = []
        length = 0
        for name, value in itertools.chain(((None, value) for value in args), kwargs.items()):
            if length > _LONGEST_ARGUMENTS:
                return ", ".join([*shown, "..."])
            text = self.repr1(value, level)[:_LONGEST_ARGUMENTS]
            shown.append(text if name is None else f"{name}={text}")
            length += len(shown[-1])
        return ", ".join(shown)


_short = _Short()


def name_of(function: object) -> str:
    """The name of the function's jobs."""
    inner = getattr(function, "func", function)  # of a `functools.partial`
    return str(getattr(inner, "__name__", type(function).__name__))[:_LONGEST_NAME]


def of_value(value: object) -> str:
    return _short.repr(value)


def of_call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    return f"{name}({_short.arguments(args, kwargs, _short.maxlevel)})"


def of_job(function: object, args: Sequence[Any], kwargs: Mapping[str, Any], more: int = 0) -> str:
    """A call, and how many `more` follow it in its job."""
    if isinstance(function, functools.partial):
        args, kwargs = (*function.args, *args), {**function.keywords, **kwargs}
    text = of_call(name_of(function), args, kwargs)
    if more:
        text += f" and {more:,} more {'call' if more == 1 else 'calls'}"
    return text
