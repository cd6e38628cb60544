"""Reads what came of a job's calls."""

import contextlib
import os
import pickle
import shutil
import time
from pathlib import Path
from typing import Any

from anybatch import AnybatchError, Client, ExitInfo, Job, SpecError, State
from anybatch_futures.packing import HOME

Outcome = tuple[Any, BaseException | None]
_LATE_SECONDS = 10  # a shared file system may show the exit record before the result


class JobError(AnybatchError):
    """A call's job ended without a result.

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


def _died(job: Job, info: ExitInfo) -> JobError:
    message = f"job {job.id} {info.state}: {info.reason or 'its result is missing from the spool'}"
    with contextlib.suppress(OSError), open(job.stderr, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2000))
        if tail := file.read().decode(errors="replace").strip():
            message += f"\nThe end of {file.name}:\n{tail}"
    return JobError(message, info, job.id)


def _outcome(worked: bool, stored: bytes, text: str) -> Outcome:
    try:
        value = pickle.loads(stored)
    except BaseException as error:
        what = "result" if worked else f"exception ({text.strip().splitlines()[-1]})"
        worked, value = (
            False,
            pickle.UnpicklingError(f"the call's {what} cannot be unpickled here: {error!r}"),
        )
    if worked:
        return value, None
    if text:
        value.__cause__ = RemoteTraceback(f"\n{text.rstrip()}")
    return None, value


def outcomes(job: Job, info: ExitInfo) -> list[Outcome]:
    """The value or the exception of each call of a job that has ended. Raises `JobError` if it died."""
    spec = job.spec
    path = Path(spec.cwd or "", spec.command[-1] if isinstance(spec.command, tuple) else "")
    if path.suffix != ".result" or HOME not in path.parts:
        raise SpecError(f"job {job.id} was not made by an Executor")
    if info.state not in (State.SUCCEEDED, State.FAILED):
        raise _died(job, info)
    # A job can fail before it has a result, so that is not waited for.
    deadline = time.monotonic() + _LATE_SECONDS * (info.state is State.SUCCEEDED)
    while not path.exists() and path.parent.is_dir():
        os.listdir(path.parent)  # makes NFS look again
        if time.monotonic() >= deadline:
            break
        time.sleep(0.2)
    try:
        attempt, stored = pickle.loads(path.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError):
        raise _died(job, info) from None
    if info.state is State.FAILED and (
        attempt != len(job.attempts()) or all(worked for worked, _, _ in stored)
    ):
        raise _died(job, info)
    return [_outcome(*entry) for entry in stored]


def bring_home(job: Job, cwd: Path) -> None:
    """Move the `outputs` of a job whose files were carried from the spool to the user's folder."""
    spec = job.spec
    for path in spec.outputs[:-1] if spec.cwd and spec.cwd != cwd else ():
        source, target = Path(spec.cwd or "", path), cwd / path
        if source.is_dir():
            shutil.copytree(source, target, dirs_exist_ok=True)
        elif source.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)


def result(job_id: str, client: Client | None = None, timeout: float | None = None) -> Any:
    """Wait for an executor's job, from any process, and return its call's value or raise its exception.

    A job that made several calls, for `map` with a `chunksize`, gives a list.
    """
    job = (client or Client()).get(job_id)
    values = []
    for value, error in outcomes(job, job.wait(timeout)):
        if error is not None:
            raise error
        values.append(value)
    return values[0] if len(values) == 1 else values
