"""Pickles calls, and what they use of the script. `_node/script.py` loads them."""

import contextlib
import functools
import io
import marshal
import pickle
import re
import sys
import threading
import types
import typing
from typing import Any

import cloudpickle

from anybatch_futures._node import script
from anybatch_futures._node.script import Namespace

_CachedFunction = type(functools.cache(abs))
_DEFINITIONS = (types.FunctionType, type, _CachedFunction, typing.NewType)
_DISPATCHING_CODE = functools.singledispatch(abs).__code__  # type: ignore[attr-defined]
_LOCK_MAKERS = {type(make()): make for make in (threading.Lock, threading.RLock)}
_LARGEST_SPARE = 256 << 10  # bytes, with the globals that it uses


class _ScriptGlobals:
    def __reduce__(self) -> tuple[Any, ...]:
        return script.script_globals, ()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the script's top-level functions and classes in `met`. It names them, unless `by_value`."""

    def __init__(self, file: io.BytesIO, met: Namespace, *, by_value: bool) -> None:
        super().__init__(file)
        self._met = met
        self._by_value = by_value
        self._namespace = vars(sys.modules["__main__"])
        self.globals_ref[id(self._namespace)] = _ScriptGlobals()

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is types.CodeType:  # cloudpickle would drop the name of its file, which tracebacks show
            return marshal.loads, (_marshal(obj, obj.co_filename),)
        if kind is functools.cached_property:
            return kind, (obj.func,), {"attrname": obj.attrname}
        if self._by_value and kind in _LOCK_MAKERS:  # a global one, of which a pool's worker has its own too
            return _LOCK_MAKERS[kind], ()
        if not issubclass(kind, _DEFINITIONS):
            return NotImplemented
        if (top := script.outermost(obj, self._namespace)) is not None:
            if not self._by_value:
                self._met[top.__qualname__] = top
                return NotImplemented
            if top is obj or issubclass(kind, type):
                self._met[obj.__qualname__] = obj
        return _reduce_wrapper(obj) or super().reducer_override(obj)


def _reduce_wrapper(obj: Any) -> tuple[Any, ...] | None:
    """For what the standard library makes of a script's definitions, and cloudpickle cannot take."""
    kind = type(obj)
    if getattr(obj, "__module__", None) != "__main__":
        return None
    if kind is _CachedFunction:
        return script.make_cached, (obj.__wrapped__, obj.cache_parameters())
    if kind is typing.NewType:
        return typing.NewType, (obj.__name__, obj.__supertype__), {"__module__": "__main__"}
    if kind is types.FunctionType and obj.__code__ is _DISPATCHING_CODE:
        return (
            functools.singledispatch,
            (obj.__wrapped__,),
            dict(obj.registry),
            None,
            None,
            script.register_all,
        )
    return None


@functools.lru_cache(maxsize=1024)
def _marshal(code: types.CodeType, _filename: str) -> bytes:
    """Remembered, so that equal functions have equal pickles. Codes of different files can be equal."""
    return marshal.dumps(code)


def dumps(value: object, needed: Namespace, what: str, *, most_bytes: int | None = None) -> bytes:
    """Pickle a value, and add the script's functions and classes that it names to `needed`."""
    return _dump_all([value], needed, what, io.BytesIO() if most_bytes is None else _SmallFile(most_bytes))


def dumps_function(function: Any, initializer: object, initargs: object, needed: Namespace) -> bytes:
    """What a `functools.partial` binds comes first, so that it can be read without the function."""
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = {}
    while type(function) is functools.partial:
        function, args, kwargs = function.func, (*function.args, *args), function.keywords | kwargs
    what = "the function" if initializer is None else "the function or the initializer"
    return _dump_all([(args, kwargs), (function, initializer, initargs)], needed, what, io.BytesIO())


def _dump_all(values: list[Any], needed: Namespace, what: str, file: io.BytesIO) -> bytes:
    pickler = _Pickler(file, needed, by_value=False)
    try:
        for value in values:
            pickler.dump(value)
    except Exception as error:
        raise pickle.PicklingError(f"{what} cannot be pickled: {error}") from error
    return file.getvalue()


def definitions(needed: Namespace, file: io.BytesIO | None = None) -> bytes:
    """These functions and classes of the script, with the globals that they use."""
    file = file or io.BytesIO()
    met: Namespace = {}
    pickler = _Pickler(file, met, by_value=True)
    try:
        pickler.dump(needed)
        pickler.dump(dict(met))
    except Exception as error:
        names = ", ".join(needed)
        raise pickle.PicklingError(f"{names}, or a global used there, cannot be pickled: {error}") from error
    return file.getvalue()


class _SmallFile(io.BytesIO):
    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self._most_bytes = most_bytes

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._most_bytes:
            raise OverflowError(f"it is more than {self._most_bytes:,} bytes")
        return super().write(data)


def _in_annotations(defined: Namespace) -> list[str]:
    """The names in the annotations that are strings, such as `Optional` in `"Optional[Point]"`."""
    names: set[str] = set()
    for each in [*defined.values(), *script.functions_of(defined.values())]:
        with contextlib.suppress(NameError):  # from Python 3.14 on, reading them evaluates them
            for hint in getattr(each, "__annotations__", {}).values():
                text = getattr(hint, "__forward_arg__", hint)
                names.update(re.findall(r"\w+", text) if isinstance(text, str) else ())
    return sorted(names)


class Spares:
    """Each of the script's definitions by itself, for a call that finds one by name, as in a pickle."""

    def __init__(self) -> None:
        self._defined: Namespace = {}
        self._pickled = pickle.dumps({})

    def current(self) -> bytes:
        namespace = vars(sys.modules["__main__"]).copy()
        defined = {
            name: value
            for name, value in namespace.items()
            if issubclass(type(value), _DEFINITIONS) and script.outermost(value, namespace) is value
        }
        if defined != self._defined:
            spares = {}
            annotated = {name: namespace[name] for name in _in_annotations(defined) if name in namespace}
            for name, value in (defined | annotated).items():
                with contextlib.suppress(pickle.PicklingError):  # no call may need it
                    spares[name] = definitions({name: value}, _SmallFile(_LARGEST_SPARE))
            self._defined, self._pickled = defined, pickle.dumps(spares)
        return self._pickled
