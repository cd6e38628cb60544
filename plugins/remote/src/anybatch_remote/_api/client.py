"""`Client`, for a remote. The core's class describes each method."""

import dataclasses
import math
import os
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn, Self

from anybatch import (
    AnybatchError,
    Attempt,
    Capabilities,
    Client,
    ExitInfo,
    Job,
    JobSpec,
    Problem,
    Remote,
    Snapshot,
    SpecError,
    State,
    Watch,
)
from anybatch_remote._api import submitting
from anybatch_remote._api.calls import Calls
from anybatch_remote._api.job import RemoteJob
from anybatch_remote._api.watch import RemoteWatch
from anybatch_remote._files import labels, upkeep, upload
from anybatch_remote._files.defaults import take_file_defaults, with_defaults
from anybatch_remote._files.sides import FILE_FIELDS, Sides
from anybatch_remote._ssh.link import Link
from anybatch_remote._wire import errors

_FIELDS = {field.name for field in dataclasses.fields(JobSpec)}


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


class RemoteClient(Client):
    """It connects at its first call, and never prompts."""

    calls: Calls
    _file_defaults: Mapping[str, Any]
    _known: dict[str, Any]

    @classmethod
    def to(cls, remote: Remote, backend: str | None) -> Self:
        client = object.__new__(cls)
        settings, client._file_defaults = take_file_defaults(remote.settings)
        link = Link(dataclasses.replace(remote, settings=settings), backend, may_prompt=False, tell=_warn)
        client.calls = Calls(link, lambda id: RemoteJob(client, id))
        client._known = {}
        return client

    def __init__(self, *_: Any, **__: Any) -> None:
        """`Client.__new__` has had `to` do all."""

    def __repr__(self) -> str:
        return f"Client(remote={self.remote!r})"

    def _lasting(self, name: str) -> Any:
        if name not in self._known:
            self._known[name] = self.calls.read(name)
        return self._known[name]

    @property
    def remote(self) -> str:
        return self.calls.link.host

    @property
    def backend(self) -> str:
        return str(self._lasting("backend"))

    @property
    def capabilities(self) -> Capabilities:
        found: Capabilities = self._lasting("capabilities")
        return found

    @property
    def defaults(self) -> Mapping[str, Any]:
        return {**self._lasting("defaults"), **self._file_defaults}

    # Submitting

    def submit(self, spec: JobSpec) -> Job:
        with submitting.staged(self.calls.link, [spec], self._file_defaults) as (specs, cwd):
            job: Job = self.calls.call("submit", specs, cwd=cwd)
        return job

    def submit_many(self, specs: Iterable[JobSpec], **options: Any) -> list[Job]:
        options.pop("submitter", None)  # jobs inherit from a login on the cluster
        if isinstance(specs, list) and not specs:
            return list(self.calls.call("submit_many", [specs], options))
        with submitting.staged(self.calls.link, specs, self._file_defaults) as (staged, cwd):
            return list(self.calls.call("submit_many", [staged], options, cwd=cwd))

    def submit_script(self, path: str | os.PathLike[str], /, *args: Any, **options: Any) -> list[Job]:
        fields = {name: options.pop(name) for name in options.keys() & _FIELDS}
        spec = JobSpec([os.path.join("" if "/" in os.fspath(path) else ".", path), *args], **fields)
        with submitting.staged(self.calls.link, [spec], self._file_defaults) as ((staged,), cwd):
            fields = dict(vars(staged))
            return list(self.calls.call("submit_script", fields.pop("command"), fields | options, cwd=cwd))

    def resolve(self, specs: Iterable[JobSpec], **options: Any) -> Iterator[JobSpec | AnybatchError]:
        """The command and the files stay as they were given, so that the result can be submitted."""
        given = [with_defaults(spec, self._file_defaults, Sides()) for spec in specs]
        with submitting.staged(self.calls.link, given, {}, is_dry_run=True) as (staged, cwd):
            answers = self.calls.call("resolve", [staged], options, cwd=cwd)
        for spec, answer in zip(given, answers, strict=True):
            if isinstance(answer, JobSpec):
                own = {name: vars(spec).get(name) for name in ("command", *FILE_FIELDS)}
                yield answer.replace(**own | ({} if Sides().folder(spec.cwd) else {"cwd": answer.cwd}))
            else:
                error = errors.revive(answer)
                assert isinstance(error, AnybatchError)
                yield error

    def preview(self, specs: Iterable[JobSpec], **options: Any) -> str:
        with submitting.staged(self.calls.link, specs, self._file_defaults, is_dry_run=True) as (staged, cwd):
            return str(self.calls.call("preview", [staged], options, cwd=cwd))

    def retry(self, jobs: Any, **changes: Any) -> list[Job]:
        ids = _ids(jobs)
        names = upkeep.refresh_for_retry(self.calls.link, ids, changes) if ids else []
        made = list(self.calls.call("retry", [ids], changes))
        for name in names:
            upload.release(self.calls.link, name)
        return made

    def unite(self, jobs: Any, **options: Any) -> str | None:
        id: str | None = self.calls.call("unite", [_ids(jobs)], options)
        return id

    # Finding jobs, and asking about them

    def get(self, id: str) -> Job:
        job: Job = self.calls.call("get", [id])
        return job

    def jobs(self, *ids: str, **conditions: Any) -> list[Job]:
        if since := conditions.get("since"):
            conditions["since"] = since.astimezone()  # the cluster may be in another zone
        return list(self.calls.call("jobs", ids, conditions))

    def each_job(self, jobs: Any) -> list[RemoteJob]:
        """One that is given as itself stays that very object."""
        found: list[Any] = []
        for item in _items(jobs):
            found += [item] if isinstance(item, RemoteJob) else self.jobs(*_ids(item))
        return found

    def earlier_tries(self, jobs: Any) -> list[Job]:
        return list(self.calls.call("earlier_tries", [_ids(jobs)]))

    def worker_attempts(self, jobs: Any) -> list[Attempt]:
        return list(self.calls.call("worker_attempts", [_ids(jobs)]))

    def snapshots(self, jobs: Any, **options: Any) -> Iterator[Snapshot]:
        found: list[Snapshot] = self.calls.call("snapshots", [_ids(jobs)], options)
        return iter(found)

    def receipts(self, *_: Any, **__: Any) -> NoReturn:
        raise SpecError(f"receipts are for tools that run where the files are: run this one on {self.remote}")

    def counts(self, jobs: Any) -> Counter[State]:
        return Counter(self.calls.call("counts", [_ids(jobs)]))

    def problems(self, jobs: Any) -> list[Problem]:
        return list(self.calls.call("problems", [_ids(jobs)]))

    # Waiting

    def poll(self, **options: Any) -> None:
        self.calls.call("poll", (), options)

    def as_completed(self, jobs: Any, timeout: float | None = None) -> Iterator[Job]:
        return _each_end(self.watch(jobs), timeout)

    def wait(self, jobs: Any, timeout: float | None = None) -> list[ExitInfo]:
        given = self.each_job(jobs)
        ended = {job.id: job for job in self.as_completed(given, timeout)}
        return [ended[job.id].wait() for job in given]

    def watch(self, jobs: Any = ()) -> Watch:
        watch = RemoteWatch(self)
        watch.add(jobs)
        return watch

    def detach(self) -> bool:
        return bool(self.calls.call("detach"))

    # Changing open jobs

    def cancel(self, jobs: Any) -> None:
        self.calls.call("cancel", [_ids(jobs)])

    def cancel_unstarted(self, jobs: Any) -> list[Job]:
        return list(self.calls.call("cancel_unstarted", [_ids(jobs)]))

    def hold(self, jobs: Any) -> None:
        self.calls.call("hold", [_ids(jobs)])

    def release(self, jobs: Any) -> None:
        self.calls.call("release", [_ids(jobs)])

    def update(self, jobs: Any, **changes: Any) -> list[Job]:
        return list(self.calls.call("update", [_ids(jobs)], changes))

    # Files

    def folder(self, label: str, *, lasting: bool = False) -> Path:
        if lasting:
            self.receipts()
        return labels.folder(self.remote, label)

    def clean(self, older_than: Any = None, **options: Any) -> int:
        if options.get("jobs") is not None:
            options["jobs"] = _ids(options["jobs"])
        count = int(self.calls.call("clean", [older_than], options))
        if not options.get("dry_run"):
            upkeep.sweep(self.calls.link, lasting_too=bool(options.get("receipts")), tell=_warn)
        return count


def _items(jobs: Any) -> list[Job | str]:
    items = list(jobs) if isinstance(jobs, Iterable) and not isinstance(jobs, str) else [jobs]
    for item in items:
        if not isinstance(item, Job | str):
            raise SpecError(f"expected a Job or its id, not {item!r:.60}")
    return items


def _ids(jobs: Any) -> list[str]:
    return [item if isinstance(item, str) else item.id for item in _items(jobs)]


def _each_end(watch: Watch, timeout: float | None) -> Iterator[Job]:
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)

    def ends() -> Iterator[Job]:
        while watch:
            ended = watch.ended(None if timeout is None else max(0.0, deadline - time.monotonic()))
            if not ended and time.monotonic() >= deadline:
                raise TimeoutError(f"{len(watch):,} of the jobs had not ended after {timeout:g} s")
            yield from ended

    return ends()
