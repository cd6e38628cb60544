"""Lays calls out in the private spool, and describes the jobs that make them.

.anybatch/runner.py, .anybatch/lib/     the runner; cloudpickle and the user's modules
.anybatch/N/HASH.function               a function, once for all its calls
.anybatch/N/K.calls, K.result           the arguments of one job, and what came of them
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

HOME = ".anybatch"
Module = str | os.PathLike[str] | ModuleType

# Pickled code runs only on the same Python version. Any Python can read this line.
_BOOT = (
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


def _source(module: Module) -> Path:
    """The file or folder of a module that is given as itself, by name, or by path."""
    name = module.__name__ if isinstance(module, ModuleType) else module
    found = None
    if isinstance(name, str) and not name.endswith(".py") and all(map(str.isidentifier, name.split("."))):
        try:
            spec = importlib.util.find_spec(name.partition(".")[0])
        except ValueError:
            spec = None
        found = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    if not os.path.exists(path := found or name):
        raise SpecError(f"modules: cannot find {name!r}; give an importable name, or a package's path")
    return Path(os.path.abspath(path))


class Packer:
    """Turns work into `JobSpec`s for one executor."""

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
        listed = [modules] if isinstance(modules, str | os.PathLike | ModuleType) else modules
        self._sources = [_source(module) for module in ("cloudpickle", *listed)]
        self._own_python = python is None
        self._template = JobSpec(self._python, **fields)
        checked = next(client.resolve([self._template]))
        if isinstance(checked, AnybatchError):
            raise checked
        self._resolved = checked
        self._numbers = itertools.count()

    @property
    def cwd(self) -> Path:
        """The folder that the calls' `inputs` and `outputs` are relative to."""
        return Path(self._resolved.cwd or "")

    def _carried(self) -> bool:
        try:
            return not self._client.capabilities.shared_filesystem
        except AnybatchError:  # an outage; the jobs then wait in the journal
            return False

    def _furnish(self, folder: Path, carried: bool) -> None:
        if (folder / HOME / "runner.py").exists():
            return
        (lib := folder / HOME / "lib").mkdir(parents=True, exist_ok=True)
        for source in self._sources:
            if source.is_dir():
                ignore = shutil.ignore_patterns("__pycache__", ".git")
                shutil.copytree(source, lib / source.name, ignore=ignore, dirs_exist_ok=True)
            else:
                shutil.copy(source, lib)
        for path in self._resolved.inputs if carried else ():
            if not (folder / path).exists():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).symlink_to(self.cwd / path)
        shutil.copy(Path(__file__).with_name("runner.py"), folder / HOME)

    def specs(self, works: Sequence[Work]) -> list[JobSpec]:
        """Write the files of these jobs."""
        folder, carried = self._client.folder(self.label), self._carried()
        paths = [os.path.abspath(entry) for entry in sys.path]
        # Another interpreter has its own packages, but can still use the script's folder.
        search = (paths, []) if self._own_python else ([], paths[:1])
        functions: dict[bytes, str] = {}
        specs = []
        try:
            self._furnish(folder, carried)
            for work in works:
                number = next(self._numbers)
                (folder / (shard := f"{HOME}/{number // 500}")).mkdir(exist_ok=True)
                if work.function not in functions:
                    data = pickle.dumps((*search, work.function))
                    functions[work.function] = name = (
                        f"{shard}/{hashlib.sha256(data).hexdigest()[:20]}.function"
                    )
                    if not (folder / name).exists():
                        (folder / name).write_bytes(data)
                (folder / f"{shard}/{number}.calls").write_bytes(pickle.dumps(work.calls))
                files = [f"{HOME}/runner.py", functions[work.function], f"{shard}/{number}.calls"]
                specs.append(self._spec(work.name, folder, files, f"{shard}/{number}.result", carried))
        except OSError as error:
            raise ConfigError(f"cannot write the calls to the spool {folder}: {error}") from error
        return specs

    def _spec(self, name: str, folder: Path, files: list[str], result: str, carried: bool) -> JobSpec:
        words = [*self._python, "-c", _BOOT, "{}.{}".format(*sys.version_info)]
        name = self._template.name or name
        if not carried:
            command = [*words, *(f"{folder}/{file}" for file in (*files, result))]
            return self._template.replace(command=command, name=name, cwd=self.cwd)
        streams = {
            s: self.cwd / path for s in ("stdin", "stdout", "stderr") if (path := getattr(self._resolved, s))
        }
        return self._template.replace(
            command=["env", *words, *files, result],  # behind env, the interpreter is not sent along
            name=name,
            cwd=folder,
            inputs=[*self._resolved.inputs, *files, f"{HOME}/lib"],
            outputs=[*self._resolved.outputs, result],
            **streams,
        )
