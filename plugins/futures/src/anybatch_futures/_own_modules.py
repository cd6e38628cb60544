"""Takes the code of the user's own modules as it is at a submit. `_node/sources.py` imports from it.

A module is the user's own unless it belongs to Python or lies in a folder of installed packages. So the
modules beside the script count, and those of `PYTHONPATH` and of editable installs. A call may import any of
them, by a name that it computes, so all are taken, and not just those that are imported here.
"""

import collections
import contextlib
import functools
import importlib.util
import itertools
import os
import pickle
import re
import sys
import sysconfig
import time
import types
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path

from anybatch_futures import _imported, _named_folders
from anybatch_futures._node import NAME_ON_NODE
from anybatch_futures._node.sources import Source

MOST_BYTES = 32 << 20
MOST_FILES = 10_000
_MOST_ENTRIES = 2_000  # that are looked at in a folder with no `__init__.py`, which may well hold data
_DEEPEST_CODE = 3  # such a folder counts if there is code within so many levels
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")

# Looking for edits may take this long, and after that this part of the time.
_FREE_SECONDS = 1.0
_TIME_SHARE = 0.1

_INSTALLED = re.compile(r"/(site|dist)-packages(/|$)")
_PYTHONS_FOLDERS = (f"{os.path.dirname(os.__file__)}/", f"{sysconfig.get_path('platstdlib')}/")
_IMPORT = re.compile(rb"^[ \t]*(?:from|import)[ \t]+([A-Za-z_]\w*)", re.MULTILINE)
_OURS = re.compile(rf"anybatch(_\w+)?|cloudpickle|{NAME_ON_NODE}|__\w+__")

_Stamp = tuple[int, int, int, int] | None


@dataclass(frozen=True)
class Snapshot:
    """The pickled `Source` of each module by its name, and the names of those at the top level."""

    pickled: bytes
    top_level: tuple[str, ...]


class OwnModules:
    """One executor's view of them.

    A module that this process has imported stays as it was imported, as in a pool's worker, until it is
    reloaded. Any other is as its file is at each submit.

    Args:
        shipped: The top-level names that travel in another way.
        uses_this_python: If not, the node's Python has packages of its own, which come first.
    """

    def __init__(self, shipped: Collection[str], *, uses_this_python: bool) -> None:
        self._shipped = shipped
        self._uses_this_python = uses_this_python
        self._specs: dict[str, ModuleSpec] = {}
        self._files: dict[str, tuple[_Stamp, bytes]] = {}  # by path, so that only edited ones are read again
        self._watched: dict[str, _Stamp] = {}
        self._import_state: object = None
        self._snapshot: Snapshot | None = None
        self._created = time.monotonic()
        self._seconds_spent = 0.0
        self._has_warned = False

    def current(self, search_path: list[str]) -> Snapshot:
        """The same object for as long as nothing has changed."""
        began = time.monotonic()
        if self._snapshot is None or self._any_reloaded() or self._any_change(search_path):
            snapshot = self._take(search_path)
            if snapshot != self._snapshot:
                self._snapshot = snapshot
        self._seconds_spent += time.monotonic() - began
        assert self._snapshot
        return self._snapshot

    def _any_reloaded(self) -> bool:
        return any(_spec_of(sys.modules.get(name)) is not spec for name, spec in self._specs.items())

    def _any_change(self, search_path: list[str]) -> bool:
        if self._import_state != (search_path, len(sys.modules)):
            return True
        if self._seconds_spent > _FREE_SECONDS + _TIME_SHARE * (time.monotonic() - self._created):
            return False  # in a tight loop of submits, from a large project
        return any(_stamp(path) != stamp for path, stamp in self._watched.items())

    def _take(self, search_path: list[str]) -> Snapshot:
        self._import_state = (search_path, len(sys.modules))
        self._watched = {}
        sources = self._take_imported()
        size = sum(len(code or b"") for _, code, _ in sources.values())
        for name, path, code in self._walk(search_path, sources):
            size += len(code or b"")
            if size > MOST_BYTES or len(sources) >= MOST_FILES:
                self._warn_of_size(path)
                break
            sources[name] = (path, code, False)
        return Snapshot(
            pickle.dumps(dict(sorted(sources.items()))), tuple(sorted(n for n in sources if "." not in n))
        )

    def _take_imported(self) -> dict[str, Source]:
        self._specs = {}
        sources: dict[str, Source] = {}
        for spec, _ in imported():
            if self._is_wanted(spec.name) and (code := _imported.code_of(spec)) is not None:
                self._specs[spec.name] = spec
                sources[spec.name] = (os.path.abspath(spec.origin or ""), code, self._uses_this_python)
        return sources

    def _walk(
        self, search_path: list[str], taken: dict[str, Source]
    ) -> Iterator[tuple[str, str, bytes | None]]:
        """Yield the name, path and code of each module that is not yet taken, the nearest first.

        A folder that only a call will put on `sys.path` counts as a package whose name is its path.
        """
        names = self._top_level_names(search_path, taken)
        seen: set[str] = set()
        packages: collections.deque[tuple[str, str]] = collections.deque()
        folders = collections.deque(_folders_named_so_far(taken))
        unnamed = self._bare_folders(search_path)  # last, in case there is no room for all
        while names or packages or folders or unnamed:
            if not (names or packages or folders):
                names.append(unnamed.popleft())
            if names:
                name = names.popleft()
                found = [] if name in seen else self._find_top_level(name)
                seen.add(name)
            elif packages:
                package, folder = packages.popleft()
                found = [(f"{package}.{name}", path) for name, path in self._list(folder, bare_folders=True)]
            else:
                folder, found = folders.popleft(), []
                if folder not in seen and folder not in search_path and _is_own(folder):
                    packages.append((folder, folder))
                seen.add(folder)
            for name, path in found:
                is_source = path.endswith(".py")
                if not is_source or path.endswith("/__init__.py"):
                    packages.append((name, path.removesuffix("/__init__.py")))
                code = self._read(path) if is_source and name not in taken else None
                if name not in taken and (code is not None or not is_source):
                    names.extend(_imports(code))
                    folders.extend(_named_folders.in_source(code, path))
                    yield name, path, code

    def _bare_folders(self, search_path: list[str]) -> collections.deque[str]:
        """The names of the namespace packages, which a call may import by a name that it computes."""
        return collections.deque(
            name
            for folder in filter(_is_own, search_path)
            for name, path in self._list(folder, bare_folders=True)
            if not path.endswith(".py")
        )

    def _top_level_names(self, search_path: list[str], taken: dict[str, Source]) -> collections.deque[str]:
        """An editable install is found only if some code names it."""
        names = collections.deque[str]()
        for folder in filter(_is_own, search_path):
            names.extend(name for name, _ in self._list(folder, bare_folders=False))
        for name, (_, code, _) in taken.items():
            names.append(name.partition(".")[0])
            names.extend(_imports(code))
        main = vars(sys.modules["__main__"]).copy()
        with contextlib.suppress(OSError):
            names.extend(_imports(Path(main.get("__file__") or os.devnull).read_bytes()))
        for value in main.values():  # a notebook has no file
            if type(value) is types.FunctionType and value.__globals__.get("__name__") == "__main__":
                names.extend(name.partition(".")[0] for name in value.__code__.co_names)
        return names

    def _find_top_level(self, name: str) -> list[tuple[str, str]]:
        """What this process would import by that name, if it is the user's own."""
        if not self._is_wanted(name):
            return []
        try:
            spec = _spec_of(sys.modules[name]) if name in sys.modules else importlib.util.find_spec(name)
        except (ImportError, ValueError):
            return []
        if spec is None:
            return []
        if spec.origin:
            return [(name, os.path.abspath(spec.origin))] if _is_own_source(spec.origin) else []
        return [
            (name, os.path.abspath(path)) for path in spec.submodule_search_locations or () if _is_own(path)
        ]

    def _is_wanted(self, name: str) -> bool:
        top = name.partition(".")[0]
        return bool(top) and top not in self._shipped and not _OURS.fullmatch(top)

    def _list(self, folder: str, *, bare_folders: bool) -> list[tuple[str, str]]:
        """The name and path of each module and package in a folder. `bare_folders` have no `__init__.py`."""
        self._watched[folder] = _stamp(folder)
        found: dict[str, str] = {}
        is_bounded = bare_folders and not os.path.exists(f"{folder}/__init__.py")
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for count, entry in enumerate(entries):
                if is_bounded and count >= _MOST_ENTRIES:
                    break
                name = entry.name.removesuffix(".py")
                if name in ("__init__", "__pycache__") or "." in name:
                    continue
                if name != entry.name:
                    if not found.get(name, "").endswith("/__init__.py"):
                        found[name] = entry.path
                elif name.isidentifier() and entry.is_dir() and not _leads_back(entry, folder):
                    if os.path.exists(f"{entry.path}/__init__.py"):
                        found[name] = f"{entry.path}/__init__.py"
                    elif bare_folders and _holds_code(entry.path):
                        found.setdefault(name, entry.path)
        return sorted(found.items())

    def _read(self, path: str) -> bytes | None:
        stamp = self._watched[path] = _stamp(path)
        if path not in self._files or self._files[path][0] != stamp:
            try:
                with open(path, "rb") as file:
                    self._files[path] = (stamp, file.read(MOST_BYTES + 1))
            except OSError:  # then a call cannot import it either
                return None
        return self._files[path][1]

    def _warn_of_size(self, path: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"your own modules are more than {MOST_FILES:,} files or {MOST_BYTES >> 20}M, so a job reads "
                f"the rest, such as {path}, as they are when it runs. Import here those that the calls need",
                RuntimeWarning,
                stacklevel=2,
            )


def imported() -> Iterator[tuple[ModuleSpec, types.ModuleType]]:
    """The user's own modules that this process has imported."""
    for name, module in sys.modules.copy().items():
        spec = _spec_of(module)
        if (
            spec
            and spec.name == name
            and _is_own_source(spec.origin)
            and not _OURS.fullmatch(name.partition(".")[0])
        ):
            yield spec, module


def _folders_named_so_far(taken: dict[str, Source]) -> Iterator[str]:
    for path, code, _ in list(taken.values()):
        yield from _named_folders.in_source(code, path)
    for value in vars(sys.modules["__main__"]).copy().values():
        if type(value) is types.FunctionType and value.__globals__.get("__name__") == "__main__":
            yield from _named_folders.in_function(value.__code__)


def _spec_of(module: object) -> ModuleSpec | None:
    """It takes care not to wake a module that loads at its first use."""
    if not issubclass(type(module), types.ModuleType):
        return None
    spec = object.__getattribute__(module, "__dict__").get("__spec__")
    return spec if isinstance(spec, ModuleSpec) else None


def _is_own(path: str) -> bool:
    return not _INSTALLED.search(path) and not f"{path}/".startswith(_PYTHONS_FOLDERS)


@functools.cache
def _is_own_source(path: str | None) -> bool:
    return path is not None and path.endswith(".py") and _is_own(path)


def _leads_back(entry: os.DirEntry[str], folder: str) -> bool:
    return entry.is_symlink() and Path(folder).resolve().is_relative_to(Path(entry.path).resolve())


def _holds_code(folder: str) -> bool:
    """It looks at a bounded number of entries. An environment's code is not the user's own."""
    if any(os.path.exists(f"{folder}/{mark}") for mark in _ENVIRONMENT_MARKS):
        return False
    waiting, entries_left = collections.deque([(folder, 1)]), _MOST_ENTRIES
    while waiting and entries_left:
        path, depth = waiting.popleft()
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            for entry in itertools.islice(entries, entries_left):
                entries_left -= 1
                if entry.name.endswith(".py"):
                    return True
                if depth < _DEEPEST_CODE and entry.name.isidentifier() and entry.is_dir():
                    waiting.append((entry.path, depth + 1))
    return False


def _imports(code: bytes | None) -> list[str]:
    return [name.decode() for name in _IMPORT.findall(code or b"")]


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
