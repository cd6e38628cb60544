"""Reads what came of a job's calls. `_node/files.py` describes the file."""

import contextlib
import functools
import os
import pickle
import shutil
import time
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anybatch import AnybatchError, Client, ExitInfo, Job, SpecError, State
from anybatch_futures import _rank_results
from anybatch_futures._node import files
from anybatch_futures._node.files import StoredOutcome
from anybatch_futures._packing import CALLS_FOLDER, CALLS_SUFFIX, RESULT_SUFFIX
from anybatch_futures._unpickling import Reader

_LATE_RESULT_SECONDS = 10  # a shared file system may show the exit record before the result
_POLL_SECONDS = 0.2
_TAIL_BYTES = 2000


class JobError(AnybatchError, BrokenProcessPool):
    """A call's job ended without a result. It is what a process pool raises then, but the executor goes on.

    Attributes:
        info: The job's `ExitInfo`.
        job_id: The job's id.
    """

    def __init__(self, message: str, info: ExitInfo, job_id: str) -> None:
        super().__init__(message)
        self.info = info
        self.job_id = job_id

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.info, self.job_id)


class RemoteTraceback(Exception):
    """The cause of an exception from a node: its traceback there, as text."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What one call returned, or what it raised."""

    value: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        """Return the value, or raise the error."""
        if self.error is not None:
            raise self.error
        return self.value


def result(job_id: str, client: Client | None = None, timeout: float | None = None) -> Any:
    """Wait for an executor's job, from any process, and return its call's value or raise its exception.

    A job that made several calls, for `map` with a `chunksize`, gives a list.
    """
    job = (client or Client()).get(job_id)
    values = [outcome.unwrap() for outcome in read_outcomes(job, job.wait(timeout), Reader())]
    return values[0] if len(values) == 1 else values


def read_outcomes(job: Job, info: ExitInfo, reader: Reader) -> list[Outcome]:
    """Return the outcome of each call of a job that has ended. Raises `JobError` if the job died."""
    path = result_path(job)
    if job.spec.launcher:
        return [join_ranks(_stored_by_ranks(job, info, path), path, reader)]
    if info.state is State.SUCCEEDED:
        _wait_for_file(path, _LATE_RESULT_SECONDS)
    elif info.state is State.FAILED:
        _wait_for_file(path, 0)  # a job can fail before it has a result
    else:
        raise _job_error(job, info)
    kept = Path(files.kept_failure(path, job.id))
    try:
        data = (kept if info.state is State.FAILED and kept.exists() else path).read_bytes()
        attempt, stored, *writer = pickle.loads(data)
    except (OSError, EOFError, pickle.UnpicklingError):
        raise _job_error(job, info) from None
    if info.state is State.FAILED:
        # `anybatch retry` makes a new job, which writes the same file.
        is_from_last_attempt = attempt == len(job.attempts()) and writer in ([], [job.id])
        a_call_raised = not all(returned for returned, _, _ in stored)
        if not (is_from_last_attempt and a_call_raised):  # so the file does not explain the failure
            raise _job_error(job, info)
        if not kept.exists():  # a staged job brings back only the one file
            with contextlib.suppress(OSError):
                files.write(str(kept), data)
    return unpickle_outcomes(stored, path, reader)


def _stored_by_ranks(job: Job, info: ExitInfo, path: Path) -> list[StoredOutcome]:
    stored = None
    if info.state is State.SUCCEEDED:
        deadline = time.monotonic() + _LATE_RESULT_SECONDS
        while (
            not (stored := _rank_results.latest(path, job.id, returned=True)) and time.monotonic() < deadline
        ):
            time.sleep(_POLL_SECONDS)
    elif info.state is State.FAILED:
        stored = _rank_results.failure(path, job.id, len(job.attempts()))
    if not stored:
        raise _job_error(job, info)
    return stored


def join_ranks(stored: list[StoredOutcome], path: Path, reader: Reader) -> Outcome:
    """The outcome of a call that ran on every rank: the list of their values, or an error."""
    outcomes = unpickle_outcomes(stored, path, reader)
    for outcome in outcomes:
        if outcome.error is not None:
            return outcome
    return Outcome([outcome.value for outcome in outcomes])


def move_outputs(job: Job, cwd: Path) -> None:
    """Move the `outputs` of a staged job from the spool, where it ran, to the user's folder."""
    spec = job.spec
    if not spec.cwd or spec.cwd == cwd:
        return
    for path in spec.outputs[:-1]:  # the last is the result, which stays
        source, target = Path(spec.cwd, path), cwd / path
        if source.is_dir():
            shutil.copytree(source, target, dirs_exist_ok=True)
        elif source.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)


def result_path(job: Job) -> Path:
    """Raises `SpecError` for a job that is no executor's."""
    spec = job.spec
    if isinstance(spec.command, tuple):
        path = Path(spec.cwd or "", spec.command[-1])
        if path.suffix == RESULT_SUFFIX and CALLS_FOLDER in path.parts:
            return path
    raise SpecError(f"job {job.id} was not made by an Executor")


def _wait_for_file(path: Path, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not path.exists() and path.parent.is_dir():
        os.listdir(path.parent)  # makes NFS look again
        if time.monotonic() >= deadline:
            return
        time.sleep(_POLL_SECONDS)


def _job_error(job: Job, info: ExitInfo) -> JobError:
    message = f"job {job.id} {info.state}: {info.reason or 'its result is missing from the spool'}"
    for path in (job.stderr, job.stdout):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - _TAIL_BYTES))
            if tail := file.read().decode(errors="replace").strip():
                message += f"\nThe end of {file.name}:\n{tail}"
                break
    return JobError(message, info, job.id)


def unpickle_outcomes(stored: list[StoredOutcome], path: Path, reader: Reader) -> list[Outcome]:
    """Those that were read from this file."""
    loads = functools.partial(reader.loads, calls_file=path.with_suffix(CALLS_SUFFIX))
    return [_unpickle_outcome(loads, *entry) for entry in stored]


def _unpickle_outcome(
    loads: Callable[[bytes], Any], returned: bool, pickled: bytes, traceback: str
) -> Outcome:
    try:
        value = loads(pickled)
    except BaseException as cause:
        what = "result" if returned else f"exception ({traceback.strip().splitlines()[-1]})"
        error = pickle.UnpicklingError(f"the call's {what} cannot be unpickled here: {cause!r}")
    else:
        if returned:
            return Outcome(value=value)
        error = value
    if traceback:
        error.__cause__ = RemoteTraceback(f"\n{traceback.rstrip()}")
    return Outcome(error=error)
