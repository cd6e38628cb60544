"""What workers take over from the program that owns the cluster.

`LocalCluster` starts its workers at once, through `multiprocessing`. That gives them the program's
`sys.path`, arguments and working folder, and imports the script's modules. Dask adds its configuration.
A job starts later and elsewhere, so all this is noted when the job is asked for.
"""

import contextlib
import json
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import dask.config

from anybatch_dask import _imports, _node_plugins

PLUGIN_NAME = "anybatch-program"

_PATH_VARIABLE = "ANYBATCH_DASK_PATH"
_CONFIG_VARIABLE = "DASK_INTERNAL_INHERIT_CONFIG"  # Dask reads it when it is imported
_SET_BY_A_CLIENT = ("scheduler", "scheduler-address", "shuffle")
# A scheduler puts a temporary folder of this machine on `sys.path`. On a node, anybody could make that.
_DASK_SCRATCH = "/dask-scratch-space"

# For `python -P -c`. Folders that only the node has, as from `setup`, come right after the script's.
START_WORKER = f"""\
import json, os, sys
ours = json.loads(os.environ.pop("{_PATH_VARIABLE}"))
nodes = [folder for folder in sys.path if folder not in ours]
sys.path[:] = dict.fromkeys(ours[:1] + nodes + ours)
from distributed.cli.dask_worker import main
main()
"""


class Program:
    """Notes on this process, for the workers to come. Its methods read files, and any thread may call them.

    Args:
        job_cwd: The working folder of the jobs.
        follows_cwd: Workers go along if the program moves to another folder.
    """

    def __init__(self, job_cwd: Path, *, follows_cwd: bool) -> None:
        self._job_cwd = str(job_cwd)
        self._follows_cwd = follows_cwd
        self._libraries = _library_folders()
        self._lock = threading.Lock()
        # The file and source of each module, by name. A namespace package has no file.
        self._modules: dict[str, tuple[str | None, bytes]] = {}

    def forget_modules(self) -> None:
        """Have the next `plugin` read every module anew."""
        with self._lock:
            self._modules = {}

    def variables(self) -> dict[str, str]:
        """Return the environment for what a worker needs before it connects."""
        path = _search_path() if self._follows_cwd else [*_search_path(), self._job_cwd]
        variables = {_PATH_VARIABLE: json.dumps(path)}
        if settings := _settings_made_in_code():
            variables[_CONFIG_VARIABLE] = dask.config.serialize(settings)
        return variables

    def plugin(self) -> bytes:
        """Return the worker plugin with the rest. A module that was read before keeps that text."""
        with self._lock:
            for name, module in sys.modules.copy().items():
                if name not in self._modules and (found := self._read_own_module(name, module)):
                    self._modules[name] = found
            modules = dict(self._modules)
        cwd = os.getcwd()
        return _node_plugins.pickled(
            _imports,
            "ForWorkers",
            folders=[folder for folder in _search_path() if not self._is_in_library(folder)],
            cwd=cwd if self._follows_cwd and cwd != self._job_cwd else None,
            argv=list(sys.argv),
            modules=modules,
            # In a notebook, people edit a module and go on. `LocalCluster` reads it at first use there.
            pinned=hasattr(sys.modules["__main__"], "__file__"),
        )

    def _read_own_module(self, name: str, module: object) -> tuple[str | None, bytes] | None:
        """Return `None` for what is installed, compiled or unreadable."""
        if not issubclass(type(module), ModuleType):
            return None
        spec = object.__getattribute__(module, "__dict__").get("__spec__")  # it wakes no lazy module
        if spec is None or spec.name != name or name == "__main__":
            return None
        if spec.origin is None:
            folders = spec.submodule_search_locations or ()
            return (None, b"") if any(not self._is_in_library(folder) for folder in folders) else None
        if not spec.origin.endswith(".py") or self._is_in_library(spec.origin):
            return None
        with contextlib.suppress(OSError):
            return spec.origin, Path(spec.origin).read_bytes()
        return None

    def _is_in_library(self, path: str) -> bool:
        return os.path.join(path, "").startswith(self._libraries)


def _library_folders() -> tuple[str, ...]:
    """Return where this Python's standard library and installed packages lie, each with a final slash."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def _search_path() -> list[str]:
    """An entry that names no file, such as the key of an editable install's hook, stays as it is."""
    entries = [entry for entry in sys.path if isinstance(entry, str) and _DASK_SCRATCH not in entry]
    return [os.path.abspath(entry) if os.path.exists(entry or ".") else entry for entry in entries]


def _settings_made_in_code() -> dict[str, Any]:
    """Return what `dask.config.set` has changed. A node reads files and variables itself."""
    unchanged: dict[str, Any] = {}
    dask.config.refresh(unchanged)
    changes = _changes(dask.config.config, unchanged)
    return {key: value for key, value in changes if key not in _SET_BY_A_CLIENT}


def _changes(now: Mapping[str, Any], before: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the dotted keys that differ, with their values, as far as JSON can hold those."""
    for key, value in list(now.items()):
        old = before.get(key)
        if isinstance(value, Mapping) and isinstance(old, Mapping):
            yield from ((f"{key}.{inner}", changed) for inner, changed in _changes(value, old))
        elif _is_json(value) and (key not in before or value != old):
            yield key, value


def _is_json(value: object) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return True
