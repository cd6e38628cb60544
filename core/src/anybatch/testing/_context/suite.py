"""One run of the kit: a backend, its settings and clients, and the single poll that serves all checks."""

import asyncio
import copy
import dataclasses
import functools
import time
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from anybatch import _config
from anybatch._client.client import Client
from anybatch._model.values import ExitInfo, Handle, Status
from anybatch.errors import UnavailableError
from anybatch.testing._context.backend import Hooks, Spy

DEFAULT_POLL_INTERVAL = timedelta(seconds=1)
DEFAULT_GRACE = timedelta(seconds=30)


@dataclasses.dataclass
class TrackedJob:
    """What the hooks last said about a job that a check submitted through them.

    Attributes:
        status: The last answer of `monitor`, or `None` if it left the job out.
        left_queue_at: When `monitor` first did not list it as live, by `time.monotonic`.
        wants_exit_info: Whether a check waits for `exit_info`. No other job is asked about.
        exit_info: That hook's answer, once it has given one.
        seen: Each answer of `monitor` that differed from the one before.
    """

    status: Status | None
    left_queue_at: float | None = None
    wants_exit_info: bool = False
    exit_info: ExitInfo | None = None
    seen: list[str] = dataclasses.field(default_factory=list)

    @property
    def left_queue(self) -> bool:
        return self.left_queue_at is not None


class SuiteContext:
    """What the checks of one backend share.

    Attributes:
        backend_name: The backend's name among the entry points.
        folder: Holds the journal, the spool and each check's own folder.
        patience: Seconds to wait for any one thing.
        poll_interval: Seconds between polls.
        grace: Seconds by which accounting, or a file on a shared file system, may be late.
        memory_lock: Held while a job is meant to run out of memory, so that only one does at a time.
        two_slots_lock: Held by a check that fills one slot while it waits for another.
        tracked: The jobs that `poll` asks about.
        polls: How many polls have been answered.
        outage: Why the last poll was not answered, if it was not.
        spies: The spy of each client.
    """

    def __init__(self, backend: str, settings: Mapping[str, Any], folder: Path, patience: float) -> None:
        self.backend_name = backend
        self.folder = folder
        self.patience = patience
        self._settings = copy.deepcopy(dict(settings))
        self._settings |= {"state_dir": folder / "state", "spool_dir": folder / "spool"}
        self.config = _config.load(backend=backend, overrides=self._settings)
        self.hooks = self.new_backend()
        self.capabilities = self.hooks.capabilities()

        configured = self.config.scheduler
        poll_interval = configured.poll_interval or self.capabilities.poll_interval or DEFAULT_POLL_INTERVAL
        grace = configured.grace or self.capabilities.grace or DEFAULT_GRACE
        self.poll_interval = poll_interval.total_seconds()
        self.grace = grace.total_seconds()
        self._settings["scheduler"] = {
            **self._settings.get("scheduler", {}),
            "poll_interval": poll_interval,
            "grace": grace,
            "keeper": False,
        }

        self.memory_lock = asyncio.Lock()
        self.two_slots_lock = asyncio.Lock()
        self.tracked: dict[Handle, TrackedJob] = {}
        self.polls = 0
        self.outage: UnavailableError | None = None
        self.spies: dict[Client, Spy] = {}
        self._last_poll_at = 0.0

    def new_backend(self) -> Hooks:
        """A new instance of the backend, as another process would have."""
        return Hooks(self.backend_name, self.config)

    @functools.cached_property
    def client(self) -> Client:
        """The client that most checks share."""
        return self.new_client()

    def settings(self, scheduler: Mapping[str, Any] | None = None, **folders: Path) -> dict[str, Any]:
        """The run's configuration, with these keys of `[scheduler]`, and `state_dir` and `spool_dir`."""
        settings = self._settings | folders
        settings["scheduler"] = self._settings["scheduler"] | dict(scheduler or {})
        return settings

    def new_client(self, scheduler: Mapping[str, Any] | None = None, **folders: Path) -> Client:
        """Another client, with these `settings`."""
        client = Client(self.backend_name, config=self.settings(scheduler, **folders), remote="")
        self.spies[client] = Spy()
        client._context.cluster().backend.manager.register(self.spies[client])
        return client

    def poll(self) -> None:
        """Ask about all tracked jobs at once, unless the last poll was less than an interval ago."""
        if time.monotonic() - self._last_poll_at < self.poll_interval:
            return
        try:
            self._poll_queue()
            self._poll_exit_info()
        except UnavailableError as error:
            self.outage = error
        else:
            self.outage = None
            self.polls += 1
        self._last_poll_at = time.monotonic()

    def _poll_queue(self) -> None:
        live = [handle for handle, job in self.tracked.items() if not job.left_queue]
        if not live:
            return
        answer = self.hooks.monitor(live)
        self.hooks.fetch_ended(live, answer)
        for handle in live:
            job = self.tracked[handle]
            job.status = answer.get(handle)
            if (state := str(job.status.state) if job.status else "not listed") not in job.seen[-1:]:
                job.seen.append(state)
            if job.status is None or job.status.state.ended:
                job.left_queue_at = time.monotonic()
        if parked := [handle for handle, status in answer.items() if status.parked]:
            self.hooks.cancel(parked)  # as the core would

    def _poll_exit_info(self) -> None:
        wanted = [
            handle
            for handle, job in self.tracked.items()
            if job.wants_exit_info and job.left_queue and job.exit_info is None
        ]
        if wanted:
            for handle, exit_info in self.hooks.exit_info(wanted).items():
                self.tracked[handle].exit_info = exit_info
