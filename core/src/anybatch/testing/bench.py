"""One run of the kit: a backend, its folders, and the single query that serves all waiting checks."""

import asyncio
import contextlib
import copy
import dataclasses
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any
from unittest import mock

from anybatch import _config as config
from anybatch._client.client import Client
from anybatch._model.values import Action, Batch, Capabilities, ExitInfo, Handle, State, Status
from anybatch._plugins.backend import load_backend
from anybatch._plugins.shell import Call, Reply, Shell
from anybatch.errors import UnavailableError
from anybatch.hookspecs import hookimpl

Fault = Callable[[Call], Reply | None]


class Hooks:
    """One instance of the backend, whose commands can be watched or kept from the scheduler."""

    def __init__(self, name: str, settings: config.Config) -> None:
        self._tap: Callable[[Call, Fault], Reply | None] = lambda call, run: run(call)
        hooks = self

        class Tapped(Shell):
            def _execute(self, call: Call) -> Reply | None:
                return hooks._tap(call, super()._execute)

        self._backend = load_backend(name, settings, shell_class=Tapped)
        self._hook = self._backend.manager.hook

    def has(self, hook: str) -> bool:
        return hook in self._backend.hooks

    @contextlib.contextmanager
    def intercept(self, fault: Fault | None, about: Batch | None = None) -> Iterator[list[Call]]:
        """Collect the commands, or only those that mention a batch, and let `fault` answer them."""
        calls = []

        def tap(call: Call, run: Fault) -> Reply | None:
            if about and about.token not in repr(call):
                return run(call)
            calls.append(call)
            return (fault or run)(call)

        with mock.patch.object(self, "_tap", tap):
            yield calls

    def watch(self) -> contextlib.AbstractContextManager[list[Call]]:
        return self.intercept(None)

    def capabilities(self) -> Capabilities:
        return self._hook.capabilities() or Capabilities()

    def submit(self, batch: Batch) -> Any:
        return self._hook.submit(batch=batch)

    def find(self, batch: Batch) -> Any:
        return self._hook.find(batch=batch)

    def preview(self, batch: Batch) -> Any:
        return self._hook.preview(batch=batch)

    def monitor(self, handles: Sequence[Handle]) -> Mapping[Handle, Status]:
        return _by_handle("monitor", self._hook.monitor(handles=handles), handles, Status)

    def exit_info(self, handles: Sequence[Handle]) -> Mapping[Handle, ExitInfo]:
        return _by_handle("exit_info", self._hook.exit_info(handles=handles), handles, ExitInfo)

    def cancel(self, handles: Sequence[Handle]) -> None:
        self._hook.cancel(handles=handles)

    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        self._hook.control(handles=handles, action=action, value=value)


def _by_handle(
    hook: str, answer: Any, handles: Sequence[Handle], kind: type[Status | ExitInfo]
) -> Mapping[Handle, Any]:
    if not isinstance(answer, Mapping) or not all(
        handle in handles and isinstance(value, kind) and isinstance(value.state, State)
        for handle, value in answer.items()
    ):
        raise AssertionError(
            f"{hook} returned {answer!r}. Return a dict from the handles that were asked about to "
            f"{kind.__name__}(State.…), or an empty one"
        )
    return answer


class Spy:
    """Stands between a client and its backend.

    Attributes:
        batches: What was submitted, each with its native ids.
        forgetful: Make the scheduler forget a job as soon as it ends.
    """

    def __init__(self) -> None:
        self.batches: list[tuple[Batch, list[str]]] = []
        self.forgetful = False

    @hookimpl(wrapper=True)
    def submit(self, batch: Batch) -> Generator[None, Any, Any]:
        ids = yield
        self.batches.append((batch, ids))
        return ids

    @hookimpl(wrapper=True)
    def monitor(self) -> Generator[None, Any, Any]:
        answer = yield
        return {h: s for h, s in answer.items() if not s.state.ended} if self.forgetful else answer

    @hookimpl(wrapper=True)
    def exit_info(self) -> Generator[None, Any, Any]:
        answer = yield
        return {} if self.forgetful else answer


@dataclasses.dataclass
class Watch:
    """What the hooks last said about one job."""

    status: Status | None
    gone_since: float | None = None
    wants_end: bool = False
    end: ExitInfo | None = None


class Bench:
    """What the checks of one backend share."""

    def __init__(self, backend: str, settings: Mapping[str, Any], folder: Path, patience: float) -> None:
        self.name, self.folder, self.patience = backend, folder, patience
        self._settings = copy.deepcopy(dict(settings))
        self._settings |= {"state_dir": folder / "state", "spool_dir": folder / "spool"}
        self.config = config.load(backend=backend, overrides=self._settings)
        self.hooks = self.connect()
        self.can = self.hooks.capabilities()
        given = self.config.scheduler
        pace = {
            "poll_interval": given.poll_interval or self.can.poll_interval or timedelta(seconds=1),
            "grace": given.grace or self.can.grace or timedelta(seconds=30),
        }
        self._settings["scheduler"] = {**self._settings.get("scheduler", {}), **pace, "keeper": False}
        self.interval, self.grace = (value.total_seconds() for value in pace.values())
        self.memory = asyncio.Lock()  # one hog at a time
        self.watched: dict[Handle, Watch] = {}
        self.spies: dict[Client, Spy] = {}
        self.round = 0
        self.outage: UnavailableError | None = None
        self._asked = 0.0
        self._client: Client | None = None

    def connect(self) -> Hooks:
        """A new instance of the backend, as another process would have."""
        return Hooks(self.name, self.config)

    @property
    def client(self) -> Client:
        self._client = self._client or self.new_client()
        return self._client

    def new_client(self, scheduler: Mapping[str, Any] | None = None, **folders: Path) -> Client:
        own = {"scheduler": self._settings["scheduler"] | dict(scheduler or {})}
        client = Client(self.name, config=self._settings | folders | own)
        self.spies[client] = Spy()
        client._site.backend.manager.register(self.spies[client])
        return client

    def refresh(self) -> None:
        """Ask about every watched job at once, if a round is due."""
        if time.monotonic() - self._asked < self.interval:
            return
        try:
            self._ask()
        except UnavailableError as error:
            self.outage = error
        else:
            self.outage = None
            self.round += 1
        self._asked = time.monotonic()

    def _ask(self) -> None:
        if live := [handle for handle, watch in self.watched.items() if watch.gone_since is None]:
            answer = self.hooks.monitor(live)
            for handle in live:
                watch = self.watched[handle]
                watch.status = answer.get(handle)
                if not watch.status or watch.status.state.ended:
                    watch.gone_since = time.monotonic()
            if parked := [handle for handle, status in answer.items() if status.parked]:
                self.hooks.cancel(parked)
        if gone := [h for h, w in self.watched.items() if w.wants_end and w.gone_since and not w.end]:
            for handle, end in self.hooks.exit_info(gone).items():
                self.watched[handle].end = end
