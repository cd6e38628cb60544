"""Rebuilds the caller's script as `__main__`, without running it.

Functions, arguments and results name the script's functions and classes, as plain pickle does. So a result
comes back as the caller's own class. What the names stand for travels beside them, as *definitions*: two
pickles in a row, of what is needed and of what that needs in turn, each a dict by name.
"""

import contextlib
import functools
import io
import pickle
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Namespace = dict[str, Any]

# Code that mentions one of these may use any of the script's definitions.
_LOOKUPS = frozenset({"globals", "eval", "exec", "get_type_hints", "get_annotations", "__subclasses__"})


def script_globals() -> Namespace:
    """Stands in a pickle for the globals that all of the script's functions share."""
    raise pickle.UnpicklingError("only anybatch_futures can load this pickle")


def make_cached(function: Any, parameters: Mapping[str, Any]) -> Any:
    """Rebuilds a function of `functools.lru_cache`."""
    return functools.lru_cache(**parameters)(function)


def register_all(function: Any, registry: Mapping[type, Any]) -> None:
    """Rebuilds a function of `functools.singledispatch`."""
    for kind, implementation in registry.items():
        function.register(kind, implementation)


class Unpickler(pickle.Unpickler):
    """Gives the script's functions this namespace as their globals."""

    def __init__(self, pickled: bytes, namespace: Namespace) -> None:
        super().__init__(io.BytesIO(pickled))
        self._namespace = namespace

    def find_class(self, module: str, name: str) -> Any:
        if module == "anybatch_futures._node.script":
            module = __name__  # which differs on the node
        if (module, name) == (__name__, script_globals.__name__):
            namespace = self._namespace  # and not `self`, whose memo would then be in a cycle
            return lambda: namespace
        return super().find_class(module, name)


def load_definitions(definitions: bytes, namespace: Namespace) -> Namespace:
    """Add them to the namespace, with the globals that they use. Returns the functions and classes."""
    unpickler = Unpickler(definitions, namespace)
    defined: Namespace = unpickler.load() | unpickler.load()
    for name in [name for name in defined if "." in name]:
        defined.pop(name).__qualname__ = name  # of a class in a class, which cloudpickle forgets
    namespace.update(defined)
    return defined


class Script:
    """The script in this process.

    Attributes:
        defined: The functions and classes that came from the caller, who therefore knows them by name.
    """

    def __init__(self, module: types.ModuleType, spares: Mapping[str, bytes]) -> None:
        self.namespace = vars(module)
        self.defined: Namespace = {}
        self._spares = dict(spares)
        self.namespace["__getattr__"] = self._load_spare

    def define(self, definitions: bytes) -> None:
        self.defined |= load_definitions(definitions, self.namespace)
        if any(_looks_up_by_name(each.__code__) for each in functions_of(self.defined.values())):
            for name in list(self._spares):
                if name not in self.namespace:
                    with contextlib.suppress(Exception):  # the call may not want this one
                        self._load_spare(name)

    def loads(self, pickled: bytes) -> Any:
        return Unpickler(pickled, self.namespace).load()

    def dumps(self, value: object) -> bytes:
        import cloudpickle

        known = {id(each) for name, each in self.defined.items() if self.namespace.get(name) is each}

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, obj: object) -> Any:
                if isinstance(obj, type) and id(outermost(obj, namespace)) in known:
                    return NotImplemented
                return NotImplemented if id(obj) in known else super().reducer_override(obj)

        namespace, file = self.namespace, io.BytesIO()
        Pickler(file).dump(value)
        return file.getvalue()

    def _load_spare(self, name: str) -> Any:
        """What the call's code does not mention, such as a class in a pickle that it reads."""
        if name not in self._spares:
            raise AttributeError(f"module '__main__' has no attribute {name!r}")
        before = dict(self.namespace)
        self.defined = load_definitions(self._spares.pop(name), self.namespace) | self.defined
        self.namespace.update(before)  # the call may have changed some
        return self.namespace[name]


def functions_of(definitions: Iterable[Any]) -> Iterator[types.FunctionType]:
    """The functions among them, and the methods of the classes."""
    for definition in definitions:
        for member in vars(definition).values() if isinstance(definition, type) else [definition]:
            function = member.__func__ if type(member) in (staticmethod, classmethod) else member
            if type(function) is types.FunctionType:
                yield function


def _looks_up_by_name(code: types.CodeType) -> bool:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return not _LOOKUPS.isdisjoint(code.co_names) or any(map(_looks_up_by_name, inner))


def outermost(obj: Any, namespace: Namespace) -> Any:
    """What the script defines at its top level and `obj` is, or is part of by its name. Else `None`."""
    if getattr(obj, "__module__", None) != "__main__":
        return None
    first, *rest = getattr(obj, "__qualname__", "").split(".")
    found = top = namespace.get(first)
    for name in rest:
        found = getattr(found, name, None)
    return top if found is obj and getattr(top, "__qualname__", None) == first else None
