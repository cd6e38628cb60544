"""Turns calls into work for jobs. All that a call depends on is taken at the moment of its submit."""

import os
import pickle
import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anybatch_futures import _captions, _pickling
from anybatch_futures._module_values import ModuleValues
from anybatch_futures._node import settings
from anybatch_futures._node.script import Namespace
from anybatch_futures._node.settings import Settings
from anybatch_futures._own_modules import OwnModules, Snapshot

Arguments = tuple[Sequence[Any], Mapping[str, Any]]


@dataclass(frozen=True)
class Context:
    """What the caller's interpreter gives a call. `Program` describes the fields."""

    values: bytes
    spares: bytes
    sources: Snapshot
    search_first: list[str]
    search_last: list[str]
    settings: Settings


@dataclass(frozen=True)
class Work:
    """What one job does: a pickled function, and the pickled arguments of each call."""

    name: str
    caption: str
    context: Context
    function: bytes
    definitions: bytes
    calls: Sequence[bytes]


class Preparer:
    """Pickles one executor's functions. Any thread may use it.

    Args:
        shipped: The top-level names of the packages that are copied whole.
    """

    def __init__(
        self,
        initializer: Callable[..., object] | None,
        initargs: tuple[Any, ...],
        start_method: str | None,
        *,
        shipped: Collection[str],
        uses_this_python: bool,
    ) -> None:
        self._initializer, self._initargs = initializer, initargs
        self._start_method = start_method
        self._uses_this_python = uses_this_python
        self._lock = threading.RLock()
        self._own_modules = OwnModules(shipped, uses_this_python=uses_this_python)
        self._module_values = ModuleValues()
        self._spares = _pickling.Spares()
        self._latest: dict[str, Any] = {}

    def prepare(self, function: object) -> "PreparedFunction":
        """Raises `PicklingError`."""
        needed: Namespace = {}
        pickled = _pickling.dumps_function(function, self._initializer, self._initargs, needed)
        context = self._context(needed)
        return PreparedFunction(self, function, self.shared("function", pickled), needed, context)

    def shared(self, kind: str, value: Any) -> Any:
        """The one before it, if that is equal. So a loop of submits keeps one copy of a large global."""
        latest = self._latest.get(kind)
        if latest != value:
            latest = self._latest[kind] = value
        return latest

    def _context(self, needed: Namespace) -> Context:
        # Where this process is itself a call, its own folders in the spool are left out.
        path = [os.path.abspath(entry) for entry in sys.path if "/.anybatch/shared/" not in str(entry)]
        # Another interpreter has its own packages, but can still use the script's folder.
        first, last = (path, []) if self._uses_this_python else ([], path[:1])
        with self._lock:
            context = Context(
                values=self.shared("values", self._module_values.current(needed)),
                spares=self._spares.current(),
                sources=self._own_modules.current(first + last),
                search_first=first,
                search_last=last,
                settings=settings.capture(self._start_method),
            )
        shared: Context = self.shared("context", context)
        return shared


class PreparedFunction:
    """A function as it was at one `submit` or `map`."""

    def __init__(
        self, preparer: Preparer, function: object, pickled: bytes, needed: Namespace, context: Context
    ) -> None:
        self._preparer = preparer
        self._function = function
        self._pickled = pickled
        self._context = context
        self._needed = needed
        self._definitions = b""

    def work(self, calls: Sequence[Arguments]) -> tuple[Work | None, pickle.PicklingError | None]:
        """One job's work, up to the first of these calls that cannot be pickled, and that call's error."""
        pickled, error = [], None
        try:
            for arguments in calls:
                needed = dict(self._needed)
                call = _pickling.dumps(arguments, needed, "an argument")
                self._define(needed)
                pickled.append(call)
        except pickle.PicklingError as caught:
            error = caught
        if not pickled:
            return None, error
        name = _captions.name_of(self._function)
        caption = _captions.of_job(self._function, *calls[0], more=len(pickled) - 1)
        return Work(name, caption, self._context, self._pickled, self._definitions, pickled), error

    def _define(self, needed: Namespace) -> None:
        if not self._definitions or len(needed) > len(self._needed):
            self._definitions = self._preparer.shared("definitions", _pickling.definitions(needed))
            self._needed = needed
