"""Imports the user's own modules as they were at the submit.

Only their code comes from the spool. `__file__` and `__path__` are the real ones, so a module finds the data
beside it, and what it writes there is not lost.

The folder has `FILE`, and a stub for each top-level module. It is on `sys.path`, so the stubs also reach a
process that gets no more than that from its parent, such as a worker of joblib.
"""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import linecache
import os
import sys
import types
from collections.abc import Sequence
from importlib.machinery import ModuleSpec

from . import NAME_ON_NODE, files

FILE = "sources.pickle"
STUB = f"from {NAME_ON_NODE} import sources\n\nsources.replace_stub(__name__, __file__)\n"

Source = tuple[str, bytes | None, bool]
"""A module's path; its code, or `None` for a namespace package; and whether no other may take its place."""


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, code: bytes) -> None:
        super().__init__(name, path)
        self._code = code

    def get_data(self, path: str) -> bytes:
        return self._code if path == self.path else super().get_data(path)

    def get_code(self, fullname: str | None) -> types.CodeType:
        """No `__pycache__` is read or written: that belongs to the file as it is now."""
        _show_in_tracebacks(self.path, self._code)
        return compile(self._code, self.path, "exec", dont_inherit=True)


class _Finder:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.sources: dict[str, Source] = files.load(os.path.join(folder, FILE))
        self.by_path = {path: code for path, code, _ in self.sources.values() if code is not None}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> ModuleSpec | None:
        folders = [entry for entry in sys.path if entry != self._folder] if path is None else list(path)
        if name not in self.sources:
            return self._find_by_path(name, folders)
        location, code, is_certain = self.sources[name]
        if not is_certain:
            other = importlib.machinery.PathFinder.find_spec(name, folders)
            if other and (code is None or (other.origin and _parent(other.origin) != _parent(location))):
                # The call has changed `sys.path`, or the node's Python has its own.
                return self._find_by_path(name, folders) or other
        if code is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [location]
            return spec
        return _spec(name, location, code)

    def _find_by_path(self, name: str, folders: list[str]) -> ModuleSpec | None:
        """A file that was taken under another name, from a folder that the call has put on `sys.path`."""
        if name in sys.builtin_module_names or importlib.machinery.FrozenImporter.find_spec(name):
            return None
        for place, folder in enumerate(folders):
            stem = os.path.abspath(os.path.join(str(folder), name.rpartition(".")[2]))
            for location in (f"{stem}/__init__.py", f"{stem}.py"):
                if location in self.by_path:
                    other = importlib.machinery.PathFinder.find_spec(name, folders[: place + 1])
                    origin = os.path.abspath(other.origin) if other and other.origin else location
                    return _spec(name, location, self.by_path[location]) if origin == location else None
        return None


def _spec(name: str, location: str, code: bytes) -> ModuleSpec | None:
    return importlib.util.spec_from_file_location(name, location, loader=_Loader(name, location, code))


def _parent(path: str) -> str:
    """The folder in which a module or a package is found."""
    return os.path.dirname(os.path.abspath(path).removesuffix("/__init__.py"))


def _show_in_tracebacks(path: str, code: bytes) -> None:
    lines = importlib.util.decode_source(code).splitlines(keepends=True)
    linecache.cache[path] = (len(code), None, lines, path)  # with no time, it is never checked


def install(folder: str, script: str | None = None) -> None:
    """From now on, import from this folder. Tracebacks show the `script` as it was, too."""
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    finder = _Finder(folder)
    sys.meta_path.insert(0, finder)
    for path, code, _ in finder.sources.values():
        if path == script and code:
            _show_in_tracebacks(path, code)


def edited_since_submit() -> list[str]:
    """The files of the script and of the imported modules that now differ from the code that ran."""
    finder = next((each for each in sys.meta_path if isinstance(each, _Finder)), None)
    ran = {
        object.__getattribute__(module, "__dict__").get("__file__")
        for module in list(sys.modules.values())
        if type(module) is types.ModuleType
    }
    edited = []
    for path, code in finder.by_path.items() if finder else ():
        if path in ran:
            with contextlib.suppress(OSError), open(path, "rb") as file:  # a node may not see it
                if file.read() != code:
                    edited.append(path)
    return edited


def replace_stub(name: str, stub: str) -> None:
    """The import of a stub gives what is in `sys.modules` afterwards."""
    install(os.path.dirname(stub))
    del sys.modules[name]
    importlib.import_module(name)
