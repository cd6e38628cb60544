"""What a check works with: its own folder, the backend's hooks, a client, and ways to wait.

Checks are coroutines, so that all of them wait side by side. None may need two jobs to run at once,
since a scheduler may have one free slot. Whatever a check leaves behind is cancelled.
"""

import asyncio
import contextlib
import dataclasses
import math
import os
import re
import time
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._model.spec import JobSpec
from anybatch._model.values import Action, Batch, ExitInfo, Handle, Resources, State, Status, Transfer
from anybatch.errors import RejectedError, UnavailableError
from anybatch.testing.bench import Bench, Spy, Watch

T = TypeVar("T")
Check = Callable[["Trial"], Coroutine[Any, Any, None]]

AWKWARD_FOLDER = "a b&c,d%j'e"
# Six processes of 40 MB, since some schedulers limit each process and stop a job only for the sum.
HOG = (
    "for n in 1 2 3 4 5 6; do { head -c 40000000 /dev/zero; sleep 150; } "
    "| { tail -c 40000000 >/dev/null || kill -KILL $$; } & done; wait"
)


class Unsupported(Exception):
    """The backend declares that it cannot do what a check needs, or the site's rules forbid it."""


def expect(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def new_token() -> str:
    return "k" + os.urandom(6).hex()[:11]


class Trial:
    """One check's view of the bench."""

    def __init__(self, bench: Bench, name: str) -> None:
        self.bench, self.hooks, self.can = bench, bench.hooks, bench.can
        self.controls = sorted(self.can.controls) if self.hooks.has("control") else []
        self.folder = bench.folder / "checks" / name
        self.folder.mkdir(parents=True)
        # Runs until it is stopped, lets a trap run at once, and ends by itself if the kit is killed.
        self.forever = f"sleep {math.ceil(bench.patience * 2)} & wait"
        self._began = datetime.now(UTC)
        self._handles: list[Handle] = []
        self._jobs: dict[Job, Client] = {}

    def close(self) -> None:
        """Cancel what is left, which frees its slots for the other checks."""
        watches = {handle: self.bench.watched.pop(handle, None) for handle in self._handles}
        # The check has its result, and a backend that is being written may fail here in any way.
        for handle in (handle for handle, watch in watches.items() if watch and not watch.gone_since):
            with contextlib.suppress(Exception):
                self.hooks.cancel([handle])
        for client in set(self._jobs.values()):
            with contextlib.suppress(Exception):
                client.cancel([job for job, owner in self._jobs.items() if owner is client])

    # What the backend declares

    def needs(self, condition: object, otherwise: str) -> None:
        if not condition:
            raise Unsupported(otherwise)

    def needs_resource(self, name: str) -> None:
        self.needs(name in self.can.resources, f"Capabilities.resources lacks {name!r}")

    def needs_enforced(self, name: str) -> None:
        self.needs_resource(name)
        self.needs(name in self.can.enforces, f"Capabilities.enforces lacks {name!r}")

    def needs_control(self, *actions: Action) -> None:
        self.needs(self.hooks.has("control"), "the backend has no control hook")
        for action in actions:
            self.needs(action in self.controls, f"Capabilities.controls lacks {action!r}")

    # What the site allows

    @contextlib.contextmanager
    def short_jobs(self) -> Iterator[None]:
        """Skip the check if its jobs are refused where a minute is too short, and a longer time is not."""
        try:
            yield
        except RejectedError as refusal:
            minute, *longer = (timedelta(minutes=n) for n in (1, 5, 30))
            if not self._site_takes(minute) and any(map(self._site_takes, longer)):
                raise Unsupported(f"the site takes no job this short: {refusal}") from None
            raise

    def submit_pack(self, commands: Sequence[str]) -> list[Job]:
        """Pack jobs that share the site's default time, since a queue may not allow several times that."""
        default = self.bench.config.defaults.get("time") if "time" in self.can.resources else None
        share = default and timedelta(seconds=max(1, default.total_seconds() // len(commands)))
        each = share if share and self._site_takes(share) else default
        return self.submit_many([self.spec(command, time=each) for command in commands], pack=len(commands))

    def _site_takes(self, limit: timedelta) -> bool:
        batch = self.batch("exit 0", time=limit)
        try:
            self.adopt(batch, self.hooks.submit(batch))
        except RejectedError:
            return False
        return True

    # Waiting

    async def until(self, condition: Callable[[], T | None], what: str | Callable[[], str]) -> T:
        """The condition's first true value. Fails when patience runs out."""
        deadline = time.monotonic() + self.bench.patience
        while True:
            self.bench.refresh()
            if value := condition():
                return value
            if time.monotonic() > deadline:
                outage = f" The last query failed: {self.bench.outage}" if self.bench.outage else ""
                what = what if isinstance(what, str) else what()
                raise AssertionError(f"waited {self.bench.patience:g} s for {what}.{outage}")
            await asyncio.sleep(min(self.bench.interval / 2, 1))

    async def rounds(self, count: int) -> None:
        """Give the scheduler time to do what it should not."""
        last = self.bench.round + count

        def done() -> bool:
            for job in self._jobs:
                job.status()
            return self.bench.round > last

        await self.until(done, "monitor to answer")

    async def ask(self, hook: Callable[..., T], *arguments: Any) -> T:
        """Call a hook, and twice more if the scheduler does not answer."""
        for _ in range(2):
            with contextlib.suppress(UnavailableError):
                return hook(*arguments)
            await asyncio.sleep(self.bench.interval)
        return hook(*arguments)

    # Through the hooks

    def batch(self, body: str, *, size: int = 1, under: str = "", first: str = "", **wanted: Any) -> Batch:
        """A batch that runs `first`, notes its start, and runs `body`, with `$index` and a folder `$out`."""
        token = new_token()
        folder = self.folder / under / token
        folder.mkdir(parents=True)
        shared, defaults = self.can.shared_filesystem, self.bench.config.defaults
        files = [] if shared else [Transfer(folder / f"in.{n}", folder / f"out.{n}") for n in range(size)]
        for transfer in files:
            transfer.send.mkdir()
            (transfer.send / "file").write_text("sent\n")
        index = f"$(({self.can.index_variable} - {self.can.first_index}))" if size > 1 else "0"
        lines = [
            "#!/bin/bash",
            f"index={index} token={token}",
            f'out={_ascii(folder) if shared else "."}/out.$index; mkdir -p "$out"',
            first,
            ': >"$out/started"',
            body,
        ]
        site = {"queue", "account", "time", "memory"} & defaults.keys() & set(self.can.resources)
        return Batch(
            script="\n".join(lines) + "\n",
            size=size,
            name=f"{token}-kit",
            token=token,
            folder=folder,
            resources=Resources(**{name: defaults[name] for name in site} | wanted),
            native=defaults.get("native", {}).get(self.bench.name),
            files=tuple(files),
        )

    async def send(self, batch: Batch) -> list[Handle]:
        await asyncio.sleep(0)
        return self.adopt(batch, self.hooks.submit(batch))

    def adopt(self, batch: Batch, ids: Any) -> list[Handle]:
        """Watch the jobs of a batch, and cancel them in the end."""
        expect(
            isinstance(ids, list | tuple) and all(isinstance(each, str) and each for each in ids),
            f"submit returned {ids!r}: return a list of ids, each a string",
        )
        handles = [Handle(each, batch.token, self._began, batch.folder) for each in ids]
        self._handles += handles
        self.bench.watched |= {handle: Watch(Status(State.PENDING)) for handle in handles}
        expect(
            len(set(ids)) == len(ids) == batch.size,
            f"submit returned {ids} for a batch of {batch.size}: return one id for each element",
        )
        return handles

    def stranger(self, job: Handle, native_id: str) -> Handle:
        """The handle of an earlier job of ours, which the scheduler no longer knows."""
        other = self.batch("exit 0")
        return Handle(native_id, other.token, job.submitted - timedelta(hours=1), other.folder)

    def state(self, job: Handle) -> State | None:
        status = self.bench.watched[job].status
        return status.state if status else None

    async def waiting_job(self) -> Handle:
        """A job that cannot start. Without ordering, one that has only just been submitted."""
        after = tuple(await self.send(self.batch(self.forever))) if self.can.ordering else ()
        return (await self.send(dataclasses.replace(self.batch(self.forever), after=after)))[0]

    async def one_runs(self, batch: Batch, jobs: Sequence[Handle]) -> Handle:
        """The first of these jobs that has set its traps, and that `monitor` calls running."""
        shared = self.can.shared_filesystem

        def running() -> Handle | None:
            self._expect_alive(jobs, "a job that should be running is not listed as live")
            started = not shared or any(batch.folder.glob("out.*/started"))
            return next((job for job in jobs if started and self.state(job) is State.RUNNING), None)

        job = await self.until(
            running, lambda: f"monitor to give State.RUNNING for {jobs[0].id}, not {self.state(jobs[0])}"
        )
        if not shared:
            await self.rounds(3)
        return job

    async def stays_alive(self, jobs: Sequence[Handle], message: str) -> None:
        await self.rounds(4)
        self._expect_alive(jobs, message)

    def _expect_alive(self, jobs: Sequence[Handle], message: str) -> None:
        for job in jobs:
            watch = self.bench.watched[job]
            expect(
                not watch.gone_since,
                f"{message} (monitor gave {watch.status} for {job.id}){_log(job.folder)}",
            )

    async def stays_pending(self, job: Handle, cause: str, capability: str) -> None:
        await self.rounds(4)
        expect(
            self.state(job) is State.PENDING,
            f"with {cause}, monitor gave {self.state(job)} for {job.id}. Make it wait and call it "
            f"State.PENDING, or set Capabilities.{capability} to false",
        )

    async def gone(self, *jobs: Handle, advice: str = "give an ended state, or leave the job out") -> None:
        """Wait until `monitor` no longer lists these jobs as live."""
        watches = [self.bench.watched[job] for job in jobs]
        await self.until(
            lambda: all(watch.gone_since for watch in watches),
            lambda: f"the end of {[(job.id, self.bench.watched[job].status) for job in jobs]}: {advice}",
        )

    async def end_of(self, job: Handle) -> ExitInfo:
        """How the scheduler says that a job ended. Its accounting may be late by `grace`."""
        watch = self.bench.watched[job]
        watch.wants_end = True
        await self.gone(job)
        if watch.status and watch.status.parked:
            return ExitInfo(watch.status.state, reason=watch.status.reason)
        await self.until(lambda: watch.end or self._overdue(job), f"exit_info to report {job.id}")
        # The grace period may have run out before any round asked for this end.
        watch.end = watch.end or (await self.ask(self.hooks.exit_info, [job])).get(job)
        if watch.end:
            return watch.end
        self.needs(self.can.enforces, "Capabilities.enforces is empty, and exit_info names no ends")
        raise AssertionError(
            f"{self.bench.grace:g} s after job {job.id} left the queue, exit_info still leaves it out. "
            "Report ended jobs. If this scheduler keeps no history, set Capabilities.enforces to ()"
        )

    def _overdue(self, job: Handle) -> bool:
        return time.monotonic() > (self.bench.watched[job].gone_since or math.inf) + self.bench.grace

    async def left_by(self, batch: Batch, index: int, name: str, otherwise: str) -> str:
        """A file that an element wrote in `$out`. A shared file system may show it late."""
        path = batch.folder / f"out.{index}" / name
        job = [handle for handle in self._handles if handle.token == batch.token][index]
        await self.until(lambda: path.exists() or self._overdue(job), otherwise)
        carry = "" if self.can.shared_filesystem else " Copy each Transfer.fetch back."
        expect(path.exists(), f"{otherwise}.{carry}{_log(batch.folder)}")
        return path.read_text()

    # Through a client

    @property
    def client(self) -> Client:
        return self.bench.client

    def own_client(self, *, spool: str = "spool", forgetful: bool = False, **scheduler: Any) -> Client:
        """A client with its own journal, whose loop no other check steps."""
        client = self.bench.new_client(
            scheduler, state_dir=self.folder / "state", spool_dir=self.folder / spool
        )
        self.spy(client).forgetful = forgetful
        return client

    def spy(self, client: Client) -> Spy:
        return self.bench.spies[client]

    def spec(self, command: str | list[str] | None, **fields: Any) -> JobSpec:
        return JobSpec(command, **{"cwd": self.folder} | fields)

    def submit(self, command: str | list[str] | None, **fields: Any) -> Job:
        return self.submit_many([self.spec(command, **fields)])[0]

    def submit_many(self, specs: list[JobSpec], client: Client | None = None, **options: Any) -> list[Job]:
        client = client or self.client
        jobs = list(client.submit_many(specs, **options))
        self._jobs |= dict.fromkeys(jobs, client)
        return jobs

    async def ends(
        self, job: Job, state: State | Collection[State], code: int | None = None, advice: str = ""
    ) -> ExitInfo:
        """Wait for a job, and compare its end with the right one."""
        states = [state] if isinstance(state, State) else state
        wanted = " or ".join(states) + ("" if code is None else f" with code {code}")
        await self.until(
            lambda: job.status().state.ended, lambda: f"{job.spec!r} to end as {wanted}; it is {job.status()}"
        )
        end = job.wait()
        if end.state not in states or code not in (None, end.exit_code):
            advice = advice or "Mend any failing test_hooks_ check first: the verdict rests on those hooks."
            raise AssertionError(
                f"{job.spec!r} should be {wanted}, but is {end}. {advice}{_tail(job.stderr)}"
            )
        return end

    async def one_started(self, *jobs: Job) -> Job:
        """The first of these jobs that runs and has printed something."""
        shared = self.can.shared_filesystem

        def started() -> Job | None:
            for job in jobs:
                status = job.status()
                expect(not status.state.ended, f"{job.spec!r} should be running, but is {status}")
                if status.state is State.RUNNING and (not shared or _read(job.stdout)):
                    return job
            return None

        job = await self.until(started, lambda: f"{jobs[0].spec!r} to start; it is {jobs[0].status()}")
        if not shared:
            await self.rounds(4)
        return job

    async def one_running_one_waiting(self) -> tuple[Job, Job]:
        jobs = self.submit_many([self.spec(f"echo started; {self.forever}") for _ in "ab"], max_running=1)
        running = await self.one_started(*jobs)
        return running, jobs[running is jobs[0]]

    def holds(self, path: Path | None, text: str, advice: str = "") -> None:
        expect(_read(path) == text, f"{path} should hold {text!r}, but holds {_read(path)!r}. {advice}")

    def printed(self, job: Job, text: str, advice: str = "") -> None:
        self.holds(job.stdout, text, advice)

    def had_attempts(self, job: Job, *states: State) -> None:
        seen = tuple(attempt.info and attempt.info.state for attempt in job.attempts())
        expect(seen == states, f"the attempts of {job.spec!r} should be {states}, but are {seen}")

    def batch_of(self, job: Job) -> Batch:
        """The batch of a job's last attempt."""
        return [batch for batch, ids in self.spy(self._jobs[job]).batches if job.native_id in ids][-1]

    def handle_of(self, job: Job) -> Handle:
        batch = self.batch_of(job)
        return Handle(str(job.native_id), batch.token, self._began, batch.folder)

    def sent_in_few(self, jobs: Sequence[Job]) -> None:
        sent = len({self.batch_of(job).token for job in jobs})
        largest = min(self.can.max_array_size, self.bench.config.scheduler.max_array_size or len(jobs))
        expect(sent <= math.ceil(len(jobs) / largest), f"{len(jobs)} like jobs took {sent} submissions")


def _ascii(path: Path) -> str:
    """One word for bash that no scheduler reads as anything else."""
    escaped = re.sub(rb"[^\w/.-]", lambda match: b"\\x%02x" % match[0][0], os.fsencode(path))
    return f"$'{escaped.decode()}'"


def _read(path: Path | None) -> str:
    return path.read_bytes().decode(errors="replace") if path and path.is_file() else ""


def _tail(path: Path | None) -> str:
    return f"\nThe end of {path}:\n{text[-600:]}" if (text := _read(path)) else ""


def _log(folder: Path) -> str:
    return _tail(folder / "log")
