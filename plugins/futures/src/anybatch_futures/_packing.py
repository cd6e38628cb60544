"""Writes calls to the private spool, and describes the jobs that make them.

    .anybatch/runner.py, .anybatch/lib/     the runner; cloudpickle and the user's modules
    .anybatch/N/HASH.function               a function, once for all its calls
    .anybatch/N/K.calls, K.result           the arguments of one job, and what came of them

Without a shared file system, jobs are *staged*: the scheduler carries these files to the node and back.
"""

import hashlib
import importlib.util
import itertools
import os
import pickle
import secrets
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from anybatch import AnybatchError, Client, ConfigError, JobSpec, SpecError

CALLS_FOLDER = ".anybatch"
RESULT_SUFFIX = ".result"
Module = str | os.PathLike[str] | ModuleType

_RUNNER = f"{CALLS_FOLDER}/runner.py"
_LIBRARY = f"{CALLS_FOLDER}/lib"
_JOBS_PER_FOLDER = 500
_HASH_LENGTH = 20

# `python -c THIS VERSION RUNNER ...`. Pickled code runs only on the same Python version, so this checks it
# before it starts the runner. Any Python can read this line.
_CHECK_VERSION_AND_RUN = (
    "import runpy, sys; v = '%d.%d' % sys.version_info[:2]; v == sys.argv[1] or sys.exit("
    "'%s is Python %s, and the call needs Python %s: name the right one with Executor(python=...)'"
    " % (sys.executable, v, sys.argv[1])); runpy.run_path(sys.argv[2], run_name='__main__')"
)


@dataclass(frozen=True)
class Work:
    """What one job does: a pickled function, and the pickled arguments of each call."""

    name: str
    function: bytes
    calls: Sequence[bytes]


@dataclass(frozen=True)
class _JobFiles:
    """The files of one job, relative to its executor's folder in the spool."""

    function: str
    calls: str
    result: str


class Packer:
    """Turns work into `JobSpec`s for one executor.

    Attributes:
        label: The label of its jobs, which also names their folder in the spool.
    """

    def __init__(
        self,
        client: Client,
        python: str | Sequence[str] | None,
        modules: Iterable[Module],
        fields: Mapping[str, Any],
    ) -> None:
        if "command" in fields:
            raise SpecError("an Executor makes its own command: use python= or prefix=")
        self.label = f"futures:{secrets.token_hex(8)}"
        self._client = client
        words = python or sys.executable
        self._python = [os.fspath(words)] if isinstance(words, str | os.PathLike) else list(words)
        self._uses_this_python = python is None
        listed = [modules] if isinstance(modules, str | os.PathLike | ModuleType) else modules
        self._module_paths = [_module_path(module) for module in ("cloudpickle", *listed)]
        self._template = JobSpec(self._python, **fields)
        resolved = next(client.resolve([self._template]))
        if isinstance(resolved, AnybatchError):
            raise resolved
        self._resolved = resolved
        self._job_numbers = itertools.count()

    @property
    def cwd(self) -> Path:
        """The folder that the calls' `inputs` and `outputs` are relative to."""
        return Path(self._resolved.cwd or "")

    def specs(self, works: Sequence[Work]) -> list[JobSpec]:
        """Write the files of these jobs, and return their specs."""
        folder = self._client.folder(self.label)
        staged = self._is_staged()
        try:
            self._install_runner(folder, staged=staged)
            all_files = self._write_calls(folder, works)
        except OSError as error:
            raise ConfigError(f"cannot write the calls to the spool {folder}: {error}") from error
        make_spec = self._staged_spec if staged else self._shared_spec
        return [
            make_spec(self._template.name or work.name, folder, files)
            for work, files in zip(works, all_files, strict=True)
        ]

    def _is_staged(self) -> bool:
        try:
            return not self._client.capabilities.shared_filesystem
        except AnybatchError:  # an outage; the jobs then wait in the journal
            return False

    def _install_runner(self, folder: Path, *, staged: bool) -> None:
        """Write what all jobs share, once. The runner goes last, and so shows that the rest is there."""
        if (folder / _RUNNER).exists():
            return
        library = folder / _LIBRARY
        library.mkdir(parents=True, exist_ok=True)
        for source in self._module_paths:
            if source.is_dir():
                ignore = shutil.ignore_patterns("__pycache__", ".git")
                shutil.copytree(source, library / source.name, ignore=ignore, dirs_exist_ok=True)
            else:
                shutil.copy(source, library)
        if staged:  # only what lies in a job's `cwd` is carried, and that is this folder
            for path in self._resolved.inputs:
                link = folder / path
                if not link.exists():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(self.cwd / path)
        shutil.copy(Path(__file__).with_name("_runner.py"), folder / _RUNNER)

    def _write_calls(self, folder: Path, works: Sequence[Work]) -> list[_JobFiles]:
        function_files: dict[bytes, str] = {}
        all_files = []
        for work in works:
            number = next(self._job_numbers)
            subfolder = f"{CALLS_FOLDER}/{number // _JOBS_PER_FOLDER}"
            (folder / subfolder).mkdir(exist_ok=True)
            if work.function not in function_files:
                function_files[work.function] = self._write_function(folder, subfolder, work.function)
            files = _JobFiles(
                function=function_files[work.function],
                calls=f"{subfolder}/{number}.calls",
                result=f"{subfolder}/{number}{RESULT_SUFFIX}",
            )
            (folder / files.calls).write_bytes(pickle.dumps(work.calls))
            all_files.append(files)
        return all_files

    def _write_function(self, folder: Path, subfolder: str, function: bytes) -> str:
        """Store a function with the folders to search before and after the node's own `sys.path`."""
        our_path = [os.path.abspath(entry) for entry in sys.path]
        if self._uses_this_python:
            search_first, search_last = our_path, []
        else:  # another interpreter has its own packages, but can still use the script's folder
            search_first, search_last = [], our_path[:1]
        data = pickle.dumps((search_first, search_last, function))
        name = f"{subfolder}/{hashlib.sha256(data).hexdigest()[:_HASH_LENGTH]}.function"
        if not (folder / name).exists():
            (folder / name).write_bytes(data)
        return name

    def _command(self, files: _JobFiles, path_prefix: str = "") -> list[str]:
        """The result's path comes last, which is where `results` looks for it."""
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        paths = [path_prefix + path for path in (_RUNNER, files.function, files.calls, files.result)]
        return [*self._python, "-c", _CHECK_VERSION_AND_RUN, version, *paths]

    def _shared_spec(self, name: str, folder: Path, files: _JobFiles) -> JobSpec:
        return self._template.replace(command=self._command(files, f"{folder}/"), name=name, cwd=self.cwd)

    def _staged_spec(self, name: str, folder: Path, files: _JobFiles) -> JobSpec:
        streams = {}
        for stream in ("stdin", "stdout", "stderr"):
            if path := getattr(self._resolved, stream):
                streams[stream] = self.cwd / path
        return self._template.replace(
            command=["env", *self._command(files)],  # behind env, the interpreter is not sent along
            name=name,
            cwd=folder,
            inputs=[*self._resolved.inputs, _RUNNER, files.function, files.calls, _LIBRARY],
            outputs=[*self._resolved.outputs, files.result],
            **streams,
        )


def _module_path(module: Module) -> Path:
    """Return the file or folder of a module that is given as itself, by name, or by path."""
    name = module.__name__ if isinstance(module, ModuleType) else module
    path = name
    if isinstance(name, str) and _is_module_name(name):
        path = _find_top_package(name) or name
    if not os.path.exists(path):
        raise SpecError(f"modules: cannot find {name!r}; give an importable name, or a package's path")
    return Path(os.path.abspath(path))


def _is_module_name(text: str) -> bool:
    return not text.endswith(".py") and all(part.isidentifier() for part in text.split("."))


def _find_top_package(name: str) -> str | None:
    try:
        spec = importlib.util.find_spec(name.partition(".")[0])
    except ValueError:  # a module with no spec, such as `__main__`
        return None
    if spec is None:
        return None
    if spec.submodule_search_locations:
        return next(iter(spec.submodule_search_locations))
    return spec.origin
