"""What every check works with: its own folder, the backend's hooks, and ways to skip, wait and clean up.

Checks are coroutines, so that all of them wait side by side. None may need two jobs to run at once,
since a scheduler may have one free slot. Whatever a check leaves behind is cancelled.
"""

import asyncio
import contextlib
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from anybatch._engine import job_files
from anybatch._model.values import Action, Batch, Handle, Resources, State, Status, Transfer
from anybatch.errors import RejectedError, UnavailableError
from anybatch.testing._context.suite import SuiteContext, TrackedJob

T = TypeVar("T")

_TOKEN_LENGTH = 12
_RETRIES = 2  # of a hook that the scheduler does not answer
_QUOTED = 600  # characters of a log in a message
_SITE_DEFAULTS = {"queue", "account", "time", "memory"}  # without which a site may refuse every job


class Unsupported(Exception):
    """The backend declares that it cannot do what a check needs, or the site's rules forbid it."""


def expect(condition: object, message: str) -> None:
    """Fail the check with this message, unless the condition is true."""
    if not condition:
        raise AssertionError(message)


class CheckContext:
    """One check's view of the run. `HookContext` and `ClientContext` add what each kind of check needs.

    Attributes:
        controls: The actions that the backend's `control` hook takes.
        folder: The check's own folder.
        forever: Bash that runs until it is stopped. It lets a trap run at once, and ends by itself if
            the kit is killed.
    """

    def __init__(self, suite: SuiteContext, name: str) -> None:
        self.suite = suite
        self.hooks = suite.hooks
        self.capabilities = suite.capabilities
        self.controls = sorted(self.capabilities.controls) if self.hooks.has("control") else []
        self.folder = suite.folder / "checks" / name
        self.folder.mkdir(parents=True)
        self.forever = f"sleep {math.ceil(suite.patience * 2)} & wait"
        self._started_at = datetime.now(UTC)
        self._handles: list[Handle] = []

    def close(self) -> None:
        """Cancel what is left, which frees its slots for the other checks."""
        for handle in self._handles:
            tracked = self.suite.tracked.pop(handle, None)
            if tracked and not tracked.left_queue:
                # The check has its result, and a backend that is being written may fail here in any way.
                with contextlib.suppress(Exception):
                    self.hooks.cancel([handle])

    def jobs_seen(self) -> list[str]:
        """A line for each job of the check, to add to its failure."""
        lines = []
        for handle in self._handles:
            job = self.suite.tracked[handle]
            end = (
                f"; exit_info gave {job.exit_info.state}, code {job.exit_info.exit_code}"
                if job.exit_info
                else ""
            )
            states = ", then ".join(job.seen) or "not polled yet"
            lines.append(f"{handle.id} (element {handle.element} of {handle.token}): {states}{end}")
        return lines

    # Skipping

    def needs(self, condition: object, otherwise: str) -> None:
        """Skip the check with this reason, unless the condition is true."""
        if not condition:
            raise Unsupported(otherwise)

    def needs_commands(self, calls: Sequence[object], hook: str) -> None:
        """The kit can only count and break the commands that go through the `Shell`."""
        self.needs(
            calls, f"{hook} runs no command through the Shell, so test this in the backend's own tests"
        )

    def needs_resource(self, name: str) -> None:
        self.needs(name in self.capabilities.resources, f"Capabilities.resources lacks {name!r}")

    def needs_enforced(self, name: str) -> None:
        self.needs_resource(name)
        self.needs(name in self.capabilities.enforces, f"Capabilities.enforces lacks {name!r}")

    def needs_control(self, *actions: Action) -> None:
        self.needs(self.hooks.has("control"), "the backend has no control hook")
        for action in actions:
            self.needs(action in self.controls, f"Capabilities.controls lacks {action!r}")

    @contextlib.contextmanager
    def skip_if_too_short(self) -> Iterator[None]:
        """Skip the check if its jobs are refused at a site that refuses a minute, and takes a longer time."""
        try:
            yield
        except RejectedError as refusal:
            longer = (timedelta(minutes=5), timedelta(minutes=30))
            if not self._site_accepts(timedelta(minutes=1)) and any(map(self._site_accepts, longer)):
                raise Unsupported(f"the site takes no job this short: {refusal}") from None
            raise

    def _site_accepts(self, time_limit: timedelta) -> bool:
        """Find out by submitting a job with this limit."""
        batch = self.make_batch("exit 0", time=time_limit)
        try:
            self.track(batch, self.hooks.submit(batch))
        except RejectedError:
            return False
        return True

    # Waiting

    async def wait_until(self, condition: Callable[[], T | None], what: str | Callable[[], str]) -> T:
        """The condition's first true value. When patience runs out, fail and say `what` was awaited."""
        deadline = time.monotonic() + self.suite.patience
        while True:
            self.suite.poll()
            if value := condition():
                return value
            if time.monotonic() > deadline:
                awaited = what if isinstance(what, str) else what()
                message = f"waited {self.suite.patience:g} s for {awaited}."
                if self.suite.outage:
                    message += f" The last query failed: {self.suite.outage}"
                raise AssertionError(message)
            await asyncio.sleep(min(self.suite.poll_interval / 2, 1))

    async def wait_for_polls(self, count: int) -> None:
        """Let this many whole poll intervals pass, in which the scheduler may do what it should not."""
        last = self.suite.polls + count

        def done() -> bool:
            self._step_clients()
            return self.suite.polls > last

        await self.wait_until(done, "monitor to answer")

    def _step_clients(self) -> None:
        """Let the check's clients do their work, if it has any."""

    async def call(self, hook: Callable[..., T], *arguments: Any) -> T:
        """Call a hook, and try again if the scheduler does not answer."""
        for _ in range(_RETRIES):
            with contextlib.suppress(UnavailableError):
                return hook(*arguments)
            await asyncio.sleep(self.suite.poll_interval)
        return hook(*arguments)

    # Batches

    def make_batch(
        self, body: str, *, size: int = 1, subfolder: str = "", setup: str = "", **resources: Any
    ) -> Batch:
        """A batch whose script runs `setup`, creates `$out/started`, and then runs `body`.

        `$index` counts the elements from 0. `$out` is the element's own folder, which the check sees as
        `out.N` in `Batch.folder`.
        """
        token = "k" + os.urandom(_TOKEN_LENGTH).hex()[: _TOKEN_LENGTH - 1]  # a letter first
        folder = self.folder / subfolder / token
        folder.mkdir(parents=True)
        capabilities = self.capabilities
        shared = capabilities.shared_filesystem
        index = f"$(({capabilities.index_variable} - {capabilities.first_index}))" if size > 1 else "0"
        lines = [
            "#!/bin/bash",
            f"index={index} token={token}",
            f'out={_ascii_quoted(folder) if shared else "."}/out.$index; mkdir -p "$out"',
            setup,
            ': >"$out/started"',
            body,
        ]
        defaults = self.suite.config.defaults
        inherited = _SITE_DEFAULTS.intersection(defaults, capabilities.resources)
        return Batch(
            script="\n".join(lines) + "\n",
            size=size,
            name=f"kit-{token}" if capabilities.name_first else f"{token}-kit",
            token=token,
            folder=folder,
            resources=Resources(**{name: defaults[name] for name in inherited} | resources),
            native=defaults.get("native", {}).get(self.suite.backend_name),
            files=() if shared else tuple(_make_transfer(folder, element) for element in range(size)),
        )

    def track(self, batch: Batch, ids: Any) -> list[Handle]:
        """Check what `submit` returned. Its jobs are polled from now on, and cancelled in the end."""
        expect(
            isinstance(ids, list | tuple) and all(isinstance(each, str) and each for each in ids),
            f"submit returned {ids!r}: return a list of ids, each a string",
        )
        name = job_files.name_for_handle(batch.name, batch.token)
        handles = [
            Handle(id, batch.token, self._started_at, batch.folder, name, n) for n, id in enumerate(ids)
        ]
        self._handles += handles
        self.suite.tracked |= {handle: TrackedJob(Status(State.PENDING)) for handle in handles}
        expect(
            len(set(ids)) == len(ids) == batch.size,
            f"submit returned {ids} for a batch of {batch.size}: return one id for each element",
        )
        return handles


def _make_transfer(folder: Path, element: int) -> Transfer:
    transfer = Transfer(folder / f"in.{element}", folder / f"out.{element}")
    transfer.send.mkdir()
    (transfer.send / "file").write_text("sent\n")
    return transfer


def _ascii_quoted(path: Path) -> str:
    """One word for bash, in `$'…'` with hex escapes, so that no scheduler reads it as anything else."""
    escaped = re.sub(rb"[^\w/.-]", lambda match: b"\\x%02x" % ord(match[0]), os.fsencode(path))
    return f"$'{escaped.decode()}'"


def read_text(path: Path | None) -> str:
    """What a job wrote, with its line ends unchanged. A missing file counts as empty."""
    if path is None or not path.is_file():
        return ""
    return path.read_bytes().decode(errors="replace")


def quote_end(path: Path | None) -> str:
    """The end of a log, to append to a message. Empty if the log is."""
    text = read_text(path)
    return f"\nThe end of {path}:\n{text[-_QUOTED:]}" if text else ""
