"""The files that one command takes along, and those that it brings back."""

import contextlib
import hashlib
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from anybatch import JobSpec, SpecError
from anybatch_remote._commands.typed import Typed
from anybatch_remote._files import ledger, upload
from anybatch_remote._files.defaults import fitting, with_defaults
from anybatch_remote._files.plan import Plan
from anybatch_remote._files.sides import FILE_FIELDS, Cluster, Sides

_STANDARD = ("-", "/dev/stdin", "/dev/stdout", "/dev/stderr", os.devnull)
_LISTS = ("inputs", "outputs")


class Luggage:
    """It reads the jobs and the command's own files.

    Attributes:
        stdin: What reading the jobs took from ours.
        written: The files that the command itself writes.
        has_jobs: Whether it may submit any.
    """

    def __init__(
        self, typed: Typed, jobs: Callable[[], Iterable[JobSpec]], defaults: Mapping[str, Any]
    ) -> None:
        self._typed = typed
        self.plan = Plan(lasting=typed.takes("resume"))
        self._sides = Sides(is_farm=self.plan.lasting)
        self.plan.folders.add(self._sides.here)
        self._read = self._own_files(written=False)
        self.written = self._own_files(written=True)
        for path in self._read:
            if os.path.exists(path) and not os.path.isfile(path):
                raise SpecError(f"{path} is no regular file, so it cannot be sent: pipe it to stdin instead")
        self._first: JobSpec | None = None
        with _recording_stdin() as recorded, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the far side reads the same jobs, and warns
            for spec in jobs():
                spec = with_defaults(spec, defaults, self._sides)
                self._first = self._first or spec
                self.plan.add(spec, self._sides)
        self.stdin = bytes(recorded)
        self.has_jobs = self._first is not None or self.plan.lasting
        if self.has_jobs:
            typed.set_defaults(fitting(defaults, next(iter(typed["cwd"]), None), self._sides))
        self.plan.scripts.update(self._read)
        self.plan.read.update(self._read)
        self.plan.outputs.update(self.written)
        self.plan.folders.update(filter(os.path.isdir, map(os.path.dirname, self.written)))
        if not self.plan.lasting:  # it may add to them
            self.plan.inputs.update(self.written)
            self.plan.updated.update(self.written)

    def _own_files(self, *, written: bool) -> list[str]:
        """It makes them relative, which means the same on both sides."""
        found = []
        for key in self._typed.files(written=written):
            paths = self._typed[key]
            self._typed[key] = [path if path in _STANDARD else _relative(path) for path in paths]
            found += [os.path.abspath(path) for path in paths if path not in _STANDARD]
        return found

    def __bool__(self) -> bool:
        return self.has_jobs or bool(self._read or self.written)

    def folder_name(self) -> str:
        """Each start of a farm has the same."""
        if not self.plan.lasting:
            return upload.new_name()
        with ledger.opened() as known:
            identity = [known.laptop, self._sides.here, *self._typed["file"], *self._typed["input"]]
        return hashlib.sha256(os.fsencode("\0".join(map(os.path.normpath, identity)))).hexdigest()[:12]

    def rewrite(self, cluster: Cluster) -> str:
        """Change the command line for the cluster, and return the folder that it is to run in."""
        typed = self._typed
        given = {
            name: typed[name] if name in _LISTS else typed[name][0] for name in FILE_FIELDS if typed[name]
        }
        for name, value in self._sides.rewritten_files(given, cluster).items():
            typed[name] = value if name in _LISTS else [value]
        if self._first and typed["words"]:
            typed["words"] = self._sides.rewritten(self._first, cluster)["command"]
        return cluster.mirror + self._sides.here


def _relative(path: str) -> str:
    return os.path.relpath(path) if os.path.isabs(path) else path


class _Recorder(io.RawIOBase):
    def __init__(self, descriptor: int, record: bytearray) -> None:
        self._descriptor = descriptor
        self._record = record

    def readable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def readinto(self, buffer: Any) -> int:
        size = os.readv(self._descriptor, [buffer])
        self._record += buffer[:size]
        return size


@contextlib.contextmanager
def _recording_stdin() -> Iterator[bytearray]:
    """A command that does not read stdin must leave it alone, as in a shell's `while read` loop."""
    record, real = bytearray(), sys.stdin
    if real is not None:
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_Recorder(0, record)))
    try:
        yield record
    finally:
        sys.stdin = real
