"""Takes what the program has set on its own modules. `_node/module_values.py` sets it again.

The node imports a module anew, and what that computes must stay the node's own: `DEVICE = "cuda" if ...`.
So a global travels only if it differs from the literal in its source, if some code of the program assigns
to it or changes it, or if it is made of one that travels.
"""

import contextlib
import enum
import functools
import logging
import pathlib
import pickle
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any

from anybatch_futures import _assignments, _imported, _own_modules, _pickling
from anybatch_futures._assignments import ANY, Assignments, Chain
from anybatch_futures._node.module_values import Values
from anybatch_futures._node.script import Namespace

MOST_BYTES = 64 << 20
_LARGE = 1 << 20  # such a value is pickled once, and not at each submit
_SCALARS = (bool, int, float, complex, str, bytes, type(None))
_LITERALS = (*_SCALARS, tuple, list, set, dict)
_IMMUTABLE = (*_SCALARS, tuple, frozenset, pathlib.PurePath, enum.Enum, type, types.FunctionType)
_NEVER_SENT = (types.ModuleType, logging.Logger)
_MISSING = object()

_Place = tuple[str, Chain]  # a module's name, and a global or the attribute of a class there
_Pickled = tuple[bytes, Namespace]  # with what it needs of the script


class ModuleValues:
    """One executor's view of them."""

    def __init__(self) -> None:
        self._large: dict[_Place, tuple[object, _Pickled | None]] = {}
        self._warned: set[_Place] = set()

    def current(self, needed: Namespace) -> bytes:
        """The pickled `Values`. It adds the script's functions and classes that they name to `needed`."""
        program = _Program()
        values = Values(imports=[], entries=[])
        by_identity: dict[int, list[_Place]] = {}
        changed = program.changed()
        for place, value in sorted(changed.items()):
            by_identity.setdefault(id(value), []).append(place)
        for places in by_identity.values():
            value = changed[places[0]]
            if pickled := self._pickle(
                places[0], value, is_wanted=bool(program.assigned.intersection(places))
            ):
                needed.update(pickled[1])
                values["entries"].append((places, pickled[0]))
        values["imports"] = program.to_import([place for places, _ in values["entries"] for place in places])
        return pickle.dumps(values)

    def _pickle(self, place: _Place, value: object, *, is_wanted: bool) -> _Pickled | None:
        """A module's own connection or cache may well not travel, and the node then makes its own."""
        if place in self._large and self._large[place][0] is value:
            return self._large[place][1]
        needed: Namespace = {}
        try:
            pickled = _pickling.dumps(value, needed, "it", most_bytes=MOST_BYTES)
            if needed:
                _pickling.definitions(needed)
        except pickle.PicklingError as error:
            self._large[place] = (value, None)
            if (is_wanted or isinstance(error.__cause__, OverflowError)) and place not in self._warned:
                self._warned.add(place)
                name = ".".join((place[0], *place[1]))
                message = f"calls get {name} as its import leaves it, since {error}. Set it in an initializer"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            return None
        if len(pickled) > _LARGE:
            self._large[place] = (value, (pickled, needed))
        return pickled, needed


class _Program:
    """The script and the user's imported modules, at one moment.

    Attributes:
        assigned: What the code of one module sets on another.
    """

    def __init__(self) -> None:
        self._sources: dict[str, Assignments] = {}
        self._globals: dict[str, Namespace] = {"__main__": vars(sys.modules["__main__"]).copy()}
        for spec, module in _own_modules.imported():
            if module is not sys.modules["__main__"] and (code := _imported.code_of(spec)) is not None:
                self._sources[spec.name] = _assignments.read(code)
                self._globals[spec.name] = object.__getattribute__(module, "__dict__").copy()
        self.assigned: set[_Place] = set()

    def changed(self) -> dict[_Place, Any]:
        """The values that may not be what an import gives."""
        if not self._sources:
            return {}
        places = {place for name in self._sources for place in self._unlike_source(name)}
        scripts = [("__main__", _assignments.read(code)) for code in _script_sources()]
        for name, source in [*scripts, *self._sources.items()]:
            for chain in source.by_functions | source.by_import:
                for place in self._resolve(name, source, chain):
                    if place[0] != name:
                        self.assigned.add(place)
                    if place[0] != name or chain in source.by_functions or self._is_borrowed(place):
                        places.add(place)
        found = {place: self._value(place) for place in places if not self._is_as_written(place)}
        found = {place: value for place, value in found.items() if _can_travel(place, value)}
        while more := self._following(found):
            found |= more
        return {place: value for place, value in found.items() if place[0] != "__main__"}

    def to_import(self, places: list[_Place]) -> list[str]:
        """Their modules, and those that may add to a registry there, which must not happen afterwards."""
        homes = {place[0] for place in places}
        registries = {place[0] for place in places if not issubclass(type(self._value(place)), _IMMUTABLE)}
        return [
            name
            for name in self._sources
            if name in homes or (registries and any(map(registries.__contains__, self._uses(name))))
        ]

    def _uses(self, name: str) -> Iterator[str]:
        for value in self._globals[name].values():
            if type(value) is types.ModuleType:
                yield value.__name__
            elif issubclass(type(value), type | types.FunctionType):
                yield value.__module__

    def _unlike_source(self, name: str) -> Iterator[_Place]:
        source = self._sources[name]
        for chain in source.literals:
            if len(chain) == 1 or type(self._value((name, chain))) in _LITERALS:  # as an enum's member is not
                yield name, chain
        if not source.has_star:
            for key, value in self._globals[name].items():
                if key not in source.reads and type(value) in _LITERALS:
                    yield name, (key,)

    def _is_as_written(self, place: _Place) -> bool:
        source = self._sources.get(place[0])
        return source is not None and _is_same(source.literals.get(place[1], _MISSING), self._value(place))

    def _is_borrowed(self, place: _Place) -> bool:
        """Whether an import has given the module this object, or it is the script."""
        return place[0] == "__main__" or place[1][0] in self._sources[place[0]].aliases

    def _resolve(self, name: str, source: Assignments, chain: Chain) -> list[_Place]:
        """Follow a dotted name in a module's code to the global or the class attribute that it is in."""
        value: Any = self._globals[name].get(chain[0], _MISSING)
        if value is _MISSING:
            value = sys.modules.get(source.aliases.get(chain[0], ""), _MISSING)
        while issubclass(type(value), types.ModuleType):
            name, chain = object.__getattribute__(value, "__dict__").get("__name__"), chain[1:]
            if not chain or name not in self._globals:
                return []
            value = self._globals[name].get(chain[0], _MISSING)
        if chain[0] == ANY:
            return [(name, (key,)) for key, each in self._globals[name].items() if not callable(each)]
        if issubclass(type(value), type) and len(chain) > 1:
            home, title = value.__module__, value.__name__
            if home not in self._sources or self._globals[home].get(title) is not value:
                return []
            keys = [key for key, each in vars(value).items() if type(each) in _LITERALS]
            return [(home, (title, key)) for key in (keys if chain[1] == ANY else chain[1:2])]
        return [] if value is _MISSING else [(name, chain[:1])]

    def _value(self, place: _Place) -> Any:
        value = self._globals[place[0]].get(place[1][0], _MISSING)
        if len(place[1]) > 1:
            return vars(value).get(place[1][1], _MISSING) if issubclass(type(value), type) else _MISSING
        return value

    def _following(self, found: dict[_Place, Any]) -> dict[_Place, Any]:
        """Other names for the same objects, and the globals that an import has made of these."""
        names = {chain[-1] for name, chain in found if name != "__main__"}
        objects = {id(value) for value in found.values() if not issubclass(type(value), _IMMUTABLE)}
        more: dict[_Place, Any] = {}
        for name, source in self._sources.items() if found else ():
            for key, value in self._globals[name].items():
                is_derived = not names.isdisjoint(source.reads.get(key, (key,) if source.has_star else ()))
                place = (name, (key,))
                if (is_derived or id(value) in objects) and place not in found and _can_travel(place, value):
                    more[place] = value
        return more


def _can_travel(place: _Place, value: object) -> bool:
    name = place[1][-1]
    if value is _MISSING or issubclass(type(value), _NEVER_SENT):
        return False
    if issubclass(type(value), type | types.FunctionType):
        definition: Any = value
        if (definition.__module__, definition.__qualname__) == (place[0], ".".join(place[1])):
            return False  # it would be pickled by this very name
    return name.isidentifier() and not name.startswith("__")


def _is_same(literal: Any, value: Any) -> bool:
    """It calls no `__eq__` of the user's, and `1` is not `1.0`."""
    if type(literal) is not type(value):
        return False
    if isinstance(literal, dict):
        return len(literal) == len(value) and _is_same(list(literal.items()), list(value.items()))
    if isinstance(literal, list | tuple):
        return len(literal) == len(value) and all(map(_is_same, literal, value))
    return bool(literal == value)


def _script_sources() -> list[bytes | str]:
    """The script, the cells of a notebook, or what follows `python -c`."""
    main = vars(sys.modules["__main__"])
    if type(cells := main.get("_ih")) is list:
        return list(cells)
    if sys.argv[:1] == ["-c"] and "-c" in sys.orig_argv[:-1]:
        return [sys.orig_argv[sys.orig_argv.index("-c") + 1]]
    return [_read_script(main.get("__file__"))]


@functools.cache
def _read_script(path: str | None) -> bytes:
    with contextlib.suppress(OSError):
        if path and pathlib.Path(path).is_file():
            return pathlib.Path(path).read_bytes()
    return b""
