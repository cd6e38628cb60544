"""Writes calls to the private spool, and describes the jobs that make them.

    .anybatch/lib/                          the runner, cloudpickle and the packages in `modules`
    .anybatch/shared/H/HASH.KIND            a function or a part of one, once for all its calls
    .anybatch/N/K.calls, K.result           the arguments of one job, and what came of them

Without a shared file system, jobs are *staged*: the scheduler carries these files to the node and back.
"""

import contextlib
import importlib.util
import os
import pickle
import secrets
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from anybatch import AnybatchError, Client, ConfigError, JobSpec, SpecError
from anybatch_futures import _imported, _node, _own_modules
from anybatch_futures._node import ranks, runner
from anybatch_futures._shared_files import SharedFiles
from anybatch_futures._work import Work
from anybatch_futures._workers import Workers

CALLS_FOLDER = ".anybatch"
CALLS_SUFFIX = ".calls"
RESULT_SUFFIX = ".result"
LABEL_PREFIX = "futures:"
Module = str | os.PathLike[str] | ModuleType

_LIBRARY = f"{CALLS_FOLDER}/lib"
_JOBS_PER_FOLDER = 500

# `python -c THIS VERSION LIBRARY ...`. Pickled code runs only on the same Python version, so this checks it
# before it starts the runner. Any Python can read this line.
_CHECK_VERSION_AND_RUN = (
    "import sys; v = '%d.%d' % sys.version_info[:2]; v == sys.argv[1] or sys.exit("
    "'%s is Python %s, and the call needs Python %s: name the right one with Executor(python=...)'"
    " % (sys.executable, v, sys.argv[1])); import os; sys.path.insert(0, os.path.abspath(sys.argv[2])); "
    f"from {_node.NAME_ON_NODE} import runner; sys.exit(runner.main(*sys.argv[3:]))"
)


@dataclass(frozen=True)
class _JobFiles:
    """The files of one job, relative to its executor's folder in the spool."""

    number: int
    function: str
    parts: Sequence[str]  # that the function's file names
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
        workers: Workers,
    ) -> None:
        if "command" in fields:
            raise SpecError("an Executor makes its own command: use python= or prefix=")
        self.label = LABEL_PREFIX + secrets.token_hex(8)
        self._client = client
        words = python or sys.executable
        self._python = [os.fspath(words)] if isinstance(words, str | os.PathLike) else list(words)
        listed = [modules] if isinstance(modules, str | os.PathLike | ModuleType) else modules
        self._module_paths = [_module_path(module) for module in ("cloudpickle", *listed)]
        self._template = JobSpec(self._python, **fields)
        if self._template.ranks and not self._template.launcher:
            self._template = self._template.replace(launcher="auto")
        resolved = next(client.resolve([self._template], workers=workers.count, worker_time=workers.time))
        if isinstance(resolved, AnybatchError):
            raise resolved
        self._cluster_folder = None
        if client.remote:
            if resolved.cwd and resolved.cwd.is_absolute():
                self._cluster_folder, resolved = resolved.cwd, _without_cluster_folder(resolved)
            resolved = resolved.replace(cwd=os.path.abspath(resolved.cwd or "."))
        self._resolved = resolved
        self._installing = threading.Lock()
        self._is_installed = False

    @property
    def shipped(self) -> set[str]:
        """The names of the packages that are copied whole."""
        return {path.name.removesuffix(".py") for path in self._module_paths}

    @property
    def has_ranks(self) -> bool:
        """Whether each call runs on every rank of its job."""
        return self._resolved.launcher is not None

    @property
    def cwd(self) -> Path:
        """The folder that the calls' `inputs` and `outputs` are relative to."""
        return Path(self._resolved.cwd or "")

    def copy_modules(self) -> None:
        """Take the packages in `modules` as they are now, unless that is done."""
        if len(self._module_paths) > 1:  # besides cloudpickle, which can wait for the first burst
            with self._writing() as folder:
                self._install_library(folder)

    def specs(self, works: Mapping[int, Work]) -> dict[str, JobSpec]:
        """Write the files of these jobs, by number. Returns their specs by key, as `split_key` reads it."""
        staged = self.is_staged()
        with self._writing() as folder:
            self._install_library(folder)
            if staged:
                self._link_inputs(folder)
            all_files = self._write_calls(folder, works)
        make_spec = self._staged_spec if staged else self._shared_spec
        return {
            f"{self.label}/{job_files.number}": make_spec(self._name(work), folder, job_files)
            for work, job_files in zip(works.values(), all_files, strict=True)
        }

    def _name(self, work: Work) -> str:
        return self._template.name or work.name

    @contextlib.contextmanager
    def _writing(self) -> Iterator[Path]:
        folder = self._client.folder(self.label)
        try:
            yield folder
        except OSError as error:
            raise ConfigError(f"cannot write the calls to the spool {folder}: {error}") from error

    def is_staged(self) -> bool:
        """Whether the calls' files have to be carried, to a remote or by the scheduler."""
        return bool(self._client.remote) or self.lacks_shared_filesystem()

    def lacks_shared_filesystem(self) -> bool:
        try:
            return not self._client.capabilities.shared_filesystem
        except AnybatchError:  # an outage; the jobs then wait in the journal
            return False

    def _install_library(self, folder: Path) -> None:
        with self._installing:
            if self._is_installed:
                return
            library = folder / _LIBRARY
            library.mkdir(parents=True, exist_ok=True)
            targets = {path: path.name for path in self._module_paths}
            for source, name in {**targets, Path(_node.__file__).parent: _node.NAME_ON_NODE}.items():
                if source.is_dir():
                    ignore = shutil.ignore_patterns("__pycache__", ".git")
                    shutil.copytree(source, library / name, ignore=ignore, dirs_exist_ok=True)
                else:
                    shutil.copy(source, library)
                _restore_imported(source, library / name)
            self._is_installed = True

    def _link_inputs(self, folder: Path) -> None:
        """Only what lies in a staged job's `cwd` is carried, and that is this folder."""
        for path in self._resolved.inputs:
            link = folder / path
            if not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self.cwd / path)

    def _write_calls(self, folder: Path, works: Mapping[int, Work]) -> list[_JobFiles]:
        shared = SharedFiles(folder / CALLS_FOLDER)
        all_files = []
        for number, work in works.items():
            subfolder = f"{CALLS_FOLDER}/{number // _JOBS_PER_FOLDER}"
            (folder / subfolder).mkdir(exist_ok=True)
            function, *parts = shared.program(work)
            job_files = _JobFiles(
                number=number,
                function=f"{CALLS_FOLDER}/{function}",
                parts=[f"{CALLS_FOLDER}/{part}" for part in parts],
                calls=f"{subfolder}/{number}{CALLS_SUFFIX}",
                result=f"{subfolder}/{number}{RESULT_SUFFIX}",
            )
            (folder / job_files.calls).write_bytes(pickle.dumps((self._name(work), function, work.calls)))
            all_files.append(job_files)
        return all_files

    def _command(self, files: _JobFiles, path_prefix: str = "") -> list[str]:
        """The result's path comes last, which is where `results` looks for it."""
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        paths = [path_prefix + path for path in (_LIBRARY, files.function, files.calls, files.result)]
        return [*self._python, "-u", "-c", _CHECK_VERSION_AND_RUN, version, *paths]

    def _shared_spec(self, name: str, folder: Path, files: _JobFiles) -> JobSpec:
        return self._template.replace(command=self._command(files, f"{folder}/"), name=name, cwd=self.cwd)

    def _staged_spec(self, name: str, folder: Path, files: _JobFiles) -> JobSpec:
        streams = {}
        for stream in ("stdin", "stdout", "stderr"):
            if path := getattr(self._resolved, stream):
                streams[stream] = self.cwd / path
        variables = [f"{runner.FOLDER_VARIABLE}={self._cluster_folder}"] if self._cluster_folder else []
        return self._template.replace(
            command=[
                "env",
                *variables,
                *self._command(files),
            ],  # behind env, the interpreter is not sent along
            name=name,
            cwd=folder,
            inputs=[*self._resolved.inputs, _LIBRARY, files.function, *files.parts, files.calls],
            outputs=[
                *self._resolved.outputs,
                ranks.folder_of(files.result) if self.has_ranks else files.result,
            ],
            **streams,
        )


def _without_cluster_folder(spec: JobSpec) -> JobSpec:
    """The job itself works where its calls are, and only they go to the folder on the cluster."""
    if spec.inputs or spec.outputs:
        raise SpecError("with a cwd on the cluster, no files travel: leave out inputs and outputs")
    streams = {name: path for name in ("stdin", "stdout", "stderr") if (path := getattr(spec, name))}
    return spec.replace(cwd=None, **{name: Path(spec.cwd or "", path) for name, path in streams.items()})


def split_key(key: str | None) -> tuple[str, int] | None:
    """The label of a job's executor and the job's number there, if it is an executor's job."""
    label, _, number = (key or "").partition("/")
    return (label, int(number)) if label.startswith(LABEL_PREFIX) and number.isdecimal() else None


def _restore_imported(source: Path, copy: Path) -> None:
    """In the copy of a package, a module that this process has imported is as it was imported."""
    for spec, _ in _own_modules.imported():
        path = Path(os.path.abspath(spec.origin or ""))
        if path.is_relative_to(source) and (code := _imported.code_of(spec)) is not None:
            target = copy / path.relative_to(source)
            target.unlink(missing_ok=True)  # it may be read-only
            target.write_bytes(code)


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
