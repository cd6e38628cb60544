"""Packs the plugins that workers and nannies run when they connect."""

import inspect
import pickle
from functools import cache
from types import ModuleType
from typing import Any


def pickled(module: ModuleType, class_name: str, **arguments: Any) -> bytes:
    """Return what unpickles as a new instance of a class, made from the text of its module.

    Nodes need not have anybatch, and pickled code would tie them to this version of Python.
    """
    return pickle.dumps(_AsSource(module, class_name, arguments))


@cache
def _source(module: ModuleType) -> str:
    return inspect.getsource(module)


class _AsSource:
    def __init__(self, module: ModuleType, class_name: str, arguments: dict[str, Any]) -> None:
        self._class_name = class_name
        self._names = {"__name__": module.__name__, "source": _source(module), "arguments": arguments}

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling calls `eval` with these globals. `exec` defines the class in them and returns `None`, so
        # the value is what follows `or`. It has to be one expression, since a pickle can only make calls.
        return eval, (f"exec(source) or {self._class_name}(**arguments)", self._names)
