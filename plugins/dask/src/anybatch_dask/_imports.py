"""Has a worker import the program's own modules as they were when it was asked for.

Workers run the text of this file, so it must not import anybatch.
"""

import contextlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin


class ForWorkers(WorkerPlugin):
    """Takes over what `_program.Program` has noted. See there for the arguments."""

    def __init__(
        self,
        folders: list[str],
        cwd: str | None,
        argv: list[str],
        modules: dict[str, tuple[str | None, bytes]],
        pinned: bool,
    ) -> None:
        self._folders = folders
        self._cwd = cwd
        self._argv = argv
        self._finder = _Finder(modules, pinned)

    def setup(self, worker: object) -> None:
        sys.path.extend(folder for folder in self._folders if folder not in sys.path)
        sys.argv = self._argv
        sys.meta_path.insert(0, self._finder)
        if self._cwd:
            try:
                os.chdir(self._cwd)
            except OSError as error:  # Dask would carry on, and tasks would use another folder's files
                print(f"anybatch: cannot follow the program to its folder: {error}", flush=True)
                os._exit(1)


class _Finder:
    """Supplies a module that the node cannot find, or, if `pinned`, whose file has changed."""

    def __init__(self, modules: dict[str, tuple[str | None, bytes]], pinned: bool) -> None:
        self._modules = modules
        self._pinned = pinned

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules or name in sys.modules:  # the second is a reload, which reads the file
            return None
        file, source = stored = self._modules.pop(name)  # so that the search below passes this finder by
        try:
            found = importlib.util.find_spec(name)
        finally:
            self._modules[name] = stored
        if file is None:
            return found or ModuleSpec(name, None, is_package=True)
        if found is None or (self._pinned and found.origin == file and _has_changed(file, source)):
            return importlib.util.spec_from_file_location(name, file, loader=_Loader(name, file, source))
        return found


def _has_changed(file: str, source: bytes) -> bool:
    with contextlib.suppress(OSError):
        return Path(file).read_bytes() != source
    return True


class _Loader(SourceFileLoader):
    """Runs the given source under its file's name, so that `__file__` still leads to the data beside it."""

    def __init__(self, name: str, file: str, source: bytes) -> None:
        super().__init__(name, file)
        self._source = source

    def get_code(self, fullname: str) -> Any:
        return compile(self._source, self.path, "exec", dont_inherit=True)
