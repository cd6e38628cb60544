"""The Python API, for a client on the laptop."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from anybatch import AnybatchError, SpecError
from anybatch_remote._far.outputs import OPEN
from anybatch_remote._far.state import State
from anybatch_remote._wire import errors
from anybatch_remote._wire.values import Decoder, encode

# After these, jobs may need a client, and the laptop may be gone at any moment.
_CHANGES = ("submit", "submit_many", "submit_script", "retry", "update", "release", "cancel")


def method(state: State, name: str, job: str | None, cwd: str | None, call: Any) -> Any:
    """Read an attribute of the client or of a job, or with `call` call it with those arguments."""
    if name.startswith("_"):
        raise SpecError(f"{name} is not part of the API")
    client = state.client
    value = getattr(client if job is None else client.get(job), name)
    if call is not None:
        args, kwargs = Decoder(client.get).decode(call)
        with _working_in(cwd):
            value = value(*args, **kwargs)
            if name == "resolve":
                value = [errors.describe(each) if isinstance(each, Exception) else each for each in value]
        if name in _CHANGES:
            with contextlib.suppress(AnybatchError):  # the jobs are safe, and `detach` will say what is wrong
                client.detach()
    return encode(value)


@contextlib.contextmanager
def _working_in(folder: str | None) -> Iterator[None]:
    with contextlib.chdir(folder or "."):
        os.environ["PWD"] = os.getcwd()
        yield


def watch(state: State, key: str, add: list[str], timeout: float, others: list[str]) -> Any:
    """The id, end and spec of each job that has ended since the last call. All but the `others` are over."""
    state.watches = {each: found for each, found in state.watches.items() if each in (key, *others)}
    if key not in state.watches:
        state.watches[key] = state.client.watch()
    state.watches[key].add(add)
    return encode([[job.id, job.wait(), job.spec] for job in state.watches[key].ended(timeout)])


def pin(state: State, ids: list[str]) -> dict[str, Any]:
    """The `ids` of the jobs that these stand for now, and for their `folders` whether open jobs use each."""
    jobs = state.client.jobs(*ids)
    names = {name for name, _ in state.folders.of_jobs(jobs).values()}
    still_open = state.client.jobs(state=OPEN) if names else []
    busy = {name for name, _ in state.folders.of_jobs(still_open).values()}
    return {"ids": [job.id for job in jobs], "folders": {name: name in busy for name in names}}
