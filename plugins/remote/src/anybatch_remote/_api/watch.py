"""A lasting wait for a remote's jobs. It reports a job once that job's outputs are on the laptop."""

import math
import os
import threading
import time
import weakref
from typing import IO, TYPE_CHECKING, Any

from anybatch import ExitInfo, Job, JobSpec, Watch
from anybatch_remote._api.job import RemoteJob
from anybatch_remote._files import fetching, labels
from anybatch_remote._ssh.connection import Connection
from anybatch_remote._ssh.link import Link, Unreachable

if TYPE_CHECKING:
    from anybatch_remote._api.client import RemoteClient

_ASK_SECONDS = 1.0  # for which one request waits. Jobs that are added meanwhile go with the next

_alive: weakref.WeakValueDictionary[str, "RemoteWatch"] = weakref.WeakValueDictionary()


class RemoteWatch(Watch):
    """A far process that has not met it is given all its open jobs, so no end is lost with a connection."""

    def __init__(self, client: "RemoteClient") -> None:
        self._client = client
        self._key = os.urandom(8).hex()
        self._lock = threading.Lock()
        self._added: list[str] = []
        self._open: dict[str, RemoteJob] = {}
        self._seen: dict[str, tuple[ExitInfo, JobSpec]] = {}  # ended, but not yet reported
        self._refused: set[str] = set()
        self._kept: dict[str, IO[bytes]] = {}
        weakref.finalize(self, _let_go, client.calls.link, self._key, self._kept)
        _alive[self._key] = self

    def __len__(self) -> int:
        return len(self._open)

    def add(self, jobs: Any) -> None:
        found = self._client.each_job(jobs)
        with self._lock:
            self._added += [job.id for job in found]
            self._open.update((job.id, job) for job in found)

    def keep(self, label: str) -> None:
        if label not in self._kept:
            self._kept[label] = labels.keep(self._client.calls.link.host, label)

    def ended(self, timeout: float | None = None) -> list[Job]:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while self._open and not self._seen:
            left = max(0.0, deadline - time.monotonic())
            try:
                self._client.calls.link.run(lambda each: self._ask(each, min(left, _ASK_SECONDS)), left)  # noqa: B023
            except Unreachable:  # the link has warned of it
                break
            if time.monotonic() >= deadline:
                break
        return self._report()

    def _ask(self, connection: Connection, seconds: float) -> None:
        with self._lock:
            new = [id for id in self._added[connection.watched.get(self._key, 0) :] if id in self._open]
            count = len(self._added)
        answer = connection.call("watch", key=self._key, add=new, timeout=seconds, others=list(_alive))
        connection.watched[self._key] = count
        with self._lock:
            ends = self._client.calls.decode(answer)
            self._seen.update((id, (info, spec)) for id, info, spec in ends if id in self._open)

    def _report(self) -> list[Job]:
        """An output that cannot take its place raises once. Its job is reported by the next call."""
        with self._lock:
            seen = dict(self._seen)
        with_files = [id for id, (_, spec) in seen.items() if spec.outputs or spec.stdout or spec.stderr]
        if unfetched := [id for id in with_files if id not in self._refused]:
            fetched = fetching.fetch(self._client.calls.link, ids=unfetched)
            if fetched.refused:
                self._refused.update(unfetched)
                fetched.raise_if_refused(self._client.calls.link.host)
        with self._lock:
            reported = [self._open.pop(id) for id in seen if self._seen.pop(id, None)]
        for job in reported:
            if job.id not in self._refused:
                job.note_end(*seen[job.id])
        return list(reported)


def _let_go(link: Link, key: str, files: dict[str, IO[bytes]]) -> None:
    """So that `clean` may have its jobs."""
    link.notify({"op": "unwatch", "key": key})
    for file in files.values():
        file.close()
