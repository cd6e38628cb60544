"""The cluster that users see."""

# mypy: allow-untyped-calls

import asyncio
import atexit
import contextlib
import functools
import logging
import math
import os
import secrets
import time
import uuid
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from datetime import timedelta
from typing import Any, Self

import distributed.deploy.cluster
from dask.utils import parse_timedelta
from distributed import Scheduler, Security
from distributed.core import Status, rpc
from distributed.exceptions import WorkerStartTimeoutError
from distributed.objects import SchedulerInfo
from distributed.utils import Log, silence_logging_cmgr
from tornado.ioloop import IOLoop

from anybatch import AnybatchError, Client, Job, SpecError
from anybatch_dask import _adaptive, _amounts, _credentials, _job_spec, _network, _scheduler, _workers
from anybatch_dask._job_client import JobClient
from anybatch_dask._options import Words, WorkerOptions, whole_number
from anybatch_dask._program import PLUGIN_NAME, Program
from anybatch_dask._scaler import Scaler

_CLOSE_SECONDS = 30.0
_POLL_SECONDS = 0.1
_TOKEN_BYTES = 16


class Cluster(distributed.deploy.cluster.Cluster):
    """A Dask scheduler in this process, with workers that are jobs on any backend.

    `Cluster(cpus=8, memory="32G", time="2h", processes=2)` describes one job. `scale` or `adapt` says
    how many to keep. Bad options, and resources that the backend cannot express, raise `SpecError`.

    Args:
        n_workers: Scale to this many workers at once.
        client: An `anybatch.Client`, or a backend's name. The default is `Client()`.
        processes: Workers in each job. They share its `cpus` and `memory` equally.
        threads: Threads of each worker. The default is `cpus // processes`.
        python: The nodes' interpreter, or a list of words that starts one. The default is this one.
        worker_command: Words to run in place of `dask worker`. They are followed by its arguments.
        worker_args: Further arguments of `dask worker`. They come last, so they win.
        host: The name or address on which the scheduler listens. The default is loopback on the
            local backend, and else this machine's own address.
        interface: The network interface of the scheduler and the workers, such as `"ib0"`.
        worker_interface: The workers' interface, where it differs.
        port: The scheduler's port. The default is any free one.
        dashboard_address: Where the dashboard listens. `None` turns it off. It opens only by
            `dashboard_link`, which holds a token.
        security: `True` is TLS with throw-away credentials. `False` lets anyone who can reach a port
            run code as you. A `distributed.Security` gives credentials of your own.
        replacements: How many times in a row dead jobs are replaced.
        retire_within: The time that a retiring job has to finish its tasks and hand over its data.
            It starts to retire this long before its limit, but not before half of its working life
            is over. The default is a quarter of `time`, and at most five minutes.
        death_timeout: A worker that cannot reach the scheduler for this long exits, and a job whose
            workers have vanished for this long is replaced.
        scheduler_options: Further arguments of `distributed.Scheduler`.
        silence_logs: Dask prints only messages of this level and above. `False` leaves logging alone.
        name: The name of the cluster and its jobs.
        asynchronous: Use it with `await` and `async with`.
        loop: The Tornado loop to run on.
        **job_fields: Fields of `anybatch.JobSpec`, such as `cpus`, `memory`, `time`, `queue` and `setup`.

    Attributes:
        scheduler (distributed.Scheduler): The Dask scheduler.
        security (distributed.Security): The credentials, which `distributed.Client(cluster)` picks up.
    """

    scheduler: Scheduler
    security: Security

    def __init__(
        self,
        n_workers: int = 0,
        *,
        client: Client | str | None = None,
        processes: int = 1,
        threads: int | None = None,
        python: Words | None = None,
        worker_command: Words | None = None,
        worker_args: Words = (),
        host: str | None = None,
        interface: str | None = None,
        worker_interface: str | None = None,
        port: int = 0,
        dashboard_address: str | None = "127.0.0.1:0",
        security: Security | bool = True,
        replacements: int = 3,
        retire_within: str | timedelta | None = None,
        death_timeout: str | timedelta = "60s",
        scheduler_options: Mapping[str, Any] | None = None,
        silence_logs: int = logging.WARNING,
        name: str | None = None,
        asynchronous: bool = False,
        loop: IOLoop | None = None,
        **job_fields: Any,
    ) -> None:
        if not isinstance(client, Client | str | None):
            raise SpecError(f"client must be an anybatch.Client or a backend's name, not {client!r}")
        name = name or f"dask-{uuid.uuid4().hex[:8]}"
        self._client = client
        self._host = host
        self._interface = interface
        self._security_option = security
        self._token = secrets.token_hex(_TOKEN_BYTES)
        self._initial_amount: dict[str, Any] = {"workers": whole_number(n_workers, "n_workers", minimum=0)}
        self._replacements = whole_number(replacements, "replacements", minimum=0)
        self._worker_options = WorkerOptions(
            fields={"name": name, **job_fields},
            processes=processes,
            threads=threads,
            python=python,
            worker_command=worker_command,
            worker_args=worker_args,
            interface=worker_interface or interface,
            retire_within=retire_within,
            death_timeout=death_timeout,
        )
        self._scheduler_options = _scheduler.arguments(port, dashboard_address, scheduler_options or {})
        self._silence_logs = silence_logs
        self._asynchronous = asynchronous
        self._job_client: JobClient | None = None
        self._dismissing: asyncio.Future[set[str]] | None = None
        self._exiting_jobs: set[str] = set()
        self._owner_pid = os.getpid()
        self._cleanup = contextlib.AsyncExitStack()
        self._starting: asyncio.Future[None] | None = None
        self._closing: asyncio.Future[None] | None = None
        if loop is None and asynchronous:
            loop = IOLoop.current()
        super().__init__(asynchronous=asynchronous, loop=loop, quiet=True, name=name)
        if not asynchronous:
            self._loop_runner.start()
            try:
                self.sync(self._ensure_started)
            except BaseException:
                self.close()
                raise

    def __await__(self) -> Generator[Any, None, Self]:
        return self._catch_up().__await__()

    async def _catch_up(self) -> Self:
        """Start, and wait until the jobs are as `scale` has asked."""
        await self._ensure_started()
        is_own_loop = IOLoop.current() is self.loop  # a `distributed.Client` may await it from another
        if is_own_loop and self.status is Status.running and self._scaler.is_behind:
            await self._wait_until_submitted()
        return self

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    async def _ensure_started(self) -> Self:
        if self._starting is None:
            self._require_status(Status.created)
            self._starting = asyncio.ensure_future(self._start())
        try:
            await asyncio.shield(self._starting)
        except BaseException:
            await self._close()
            raise
        return self

    def _prepare(self) -> JobClient:
        """Do the part of the start that blocks: read the configuration, check the options, and make keys."""
        client = self._client if isinstance(self._client, Client) else Client(self._client)
        if client.remote:
            raise SpecError(
                f"Dask's workers must connect to this process, which they cannot from {client.remote}: "
                "start the cluster in a Python there, or use anybatch_futures.Executor from here"
            )
        self._ip = _network.scheduler_ip(client.backend, self._host, self._interface)
        self._job_spec = _job_spec.prepare(client, self._worker_options)
        self._program = Program(self._job_spec.cwd, follows_cwd=self._job_spec.follows_cwd)
        self.security = _credentials.from_option(self._security_option)
        self._tls_files = _credentials.worker_files(self.security)
        return JobClient(client)

    async def _start(self) -> None:
        self.status = Status.starting
        job_client = self._job_client = await asyncio.to_thread(self._prepare)
        cleanup = self._cleanup
        at_exit = functools.partial(self._close_at_exit, job_client, asyncio.get_running_loop())
        atexit.register(at_exit)
        cleanup.callback(atexit.unregister, at_exit)
        if self._silence_logs:
            cleanup.enter_context(silence_logging_cmgr(self._silence_logs))
        cleanup.push_async_callback(asyncio.to_thread, job_client.close, _CLOSE_SECONDS, self._exiting_jobs)

        options: dict[str, Any] = {"protocol": "tls" if self._tls_files else "tcp", **self._scheduler_options}
        self.scheduler = await _scheduler.start(self._ip, self.security, self._token, options, cleanup)
        self.scheduler.worker_plugins[PLUGIN_NAME] = await asyncio.to_thread(self._program.plugin)
        address = self.scheduler.contact_address or self.scheduler.address
        spec = await asyncio.to_thread(
            _job_spec.complete, self._job_spec, address, self._ip, job_client.folder, self._tls_files
        )
        self.scheduler_comm = rpc(
            self.scheduler.address, connection_args=self.security.get_connection_args("client")
        )
        await super()._start()

        self._scaler = Scaler(
            self.scheduler, job_client, self._job_spec, spec, self._program, self._replacements, self._log
        )
        cleanup.push_async_callback(self._dismiss_workers)
        # Dask closes its scheduler by itself after `idle_timeout`, or when a client shuts it down.
        callbacks = _scheduler.Callbacks(
            on_close=self._close_with_scheduler, on_restart=self._scaler.note_program
        )
        self.scheduler.add_plugin(callbacks, name="anybatch")
        if count := _amounts.count_jobs(self._job_spec, **self._initial_amount):
            self._scaler.set_target(count)
            await self._wait_until_submitted()
        _scheduler.start_idle_clock(self.scheduler)

    async def _close_with_scheduler(self) -> None:
        self._begin_closing()
        await self._dismiss_workers()

    async def _dismiss_workers(self) -> None:
        if self._dismissing is None:
            self._dismissing = asyncio.ensure_future(self._scaler.dismiss_workers())
        self._exiting_jobs.update(await self._dismissing)

    def _close_at_exit(self, job_client: JobClient, loop: asyncio.AbstractEventLoop) -> None:
        """End the jobs of a cluster that was left open. `close` needs threads, which Python now refuses."""
        if os.getpid() != self._owner_pid:  # a forked child is exiting
            return
        try:
            if self._has_scaler and loop.is_running():
                with contextlib.suppress(TimeoutError):
                    asyncio.run_coroutine_threadsafe(self._dismiss_workers(), loop).result(_CLOSE_SECONDS)
        finally:
            job_client.close(exiting=self._exiting_jobs)

    def _begin_closing(self) -> asyncio.Future[None]:
        """Start to shut down, unless that has begun."""
        if self._closing is None:
            self._closing = asyncio.ensure_future(self._shut_down())
        return self._closing

    async def _close(self) -> None:
        await asyncio.shield(self._begin_closing())

    async def _shut_down(self) -> None:
        if self._starting:
            await asyncio.wait([self._starting])
        try:
            await super()._close()
        finally:
            self.status = Status.closing
            try:
                await self._cleanup.aclose()
            finally:
                self.status = Status.closed

    def close(self, timeout: float | None = None) -> Any:
        """Let the workers exit, cancel the other jobs, and delete the keys. It waits for the jobs to go."""
        closing = super().close(timeout)
        if not self.asynchronous:
            self._loop_runner.stop()
        return closing

    def _require_status(self, status: Status = Status.running) -> None:
        if self.status is status:
            return
        if self.status in (Status.closing, Status.closed):
            raise AnybatchError("the cluster is closed")
        raise AnybatchError("the cluster has not started: await it")

    @property
    def _jobs_by_id(self) -> dict[str, Job]:
        return self._job_client.jobs if self._job_client else {}

    @property
    def _has_scaler(self) -> bool:
        """It is made last, a moment after Dask's own start has set the status to running."""
        return hasattr(self, "_scaler")

    @property
    def jobs(self) -> list[Job]:
        """Every worker job so far, ended ones too, in the order of submission."""
        return list(self._jobs_by_id.values())

    def job_of(self, worker: str) -> Job:
        """The job of the worker with this name, even if it is gone. Raises `KeyError` for a stranger."""
        return self._jobs_by_id[_workers.job_id_of(worker)]

    @property
    def error(self) -> Exception | None:
        """Why jobs are no longer submitted: a `WorkersFailedError`, or a refusal. Otherwise `None`."""
        return self._scaler.error if self._has_scaler else None

    def scale(
        self,
        n: float | None = 0,
        *,
        jobs: float | None = None,
        cores: float | None = None,
        memory: str | float | None = None,
    ) -> Any:
        """Keep this many workers, rounded up to whole jobs. New jobs go out as one array.

        It returns once they are submitted, and raises if they are refused. In asynchronous use,
        await it or the cluster for that. After a `WorkersFailedError` it starts afresh.

        Args:
            n: Workers, of which each job has `processes`.
            jobs: Or this many jobs.
            cores: Or this many threads in all.
            memory: Or this much memory in all.
        """
        if self.status is Status.created:  # it is asynchronous, and has not been awaited yet
            self._initial_amount = {"workers": n, "jobs": jobs, "cores": cores, "memory": memory}
            return _OptionalAwaitable(self._catch_up)
        self._require_status()
        count = _amounts.count_jobs(self._job_spec, n, jobs, cores, memory)

        def set_target() -> None:
            # An `Adaptive` of another class calls this method at every check, which is no fresh start.
            is_adapting = self._adaptive and self._adaptive.periodic_callback
            if not is_adapting:
                self._scaler.clear_errors()
                if count > self._scaler.worker_jobs.target:
                    self._scaler.note_program()
            self._scaler.set_target(count)

        return self._apply(set_target)

    scale_up = scale

    def scale_down(self, workers: Iterable[str]) -> Any:
        """Retire the jobs of the workers with these names, and do not replace them."""
        self._require_status()
        names = [workers] if isinstance(workers, str) else workers
        ids = {_workers.job_id_of(name) for name in names}

        def remove_jobs() -> None:
            worker_jobs = self._scaler.worker_jobs
            for job in worker_jobs.active:
                if job.id in ids:
                    self._scaler.remove(job)
                    self._scaler.set_target(max(0, worker_jobs.target - 1))

        return self._apply(remove_jobs)

    def _apply(self, change: Callable[[], None]) -> Any:
        """Make a change in the event loop, and wait for the submit. In asynchronous use the caller may."""
        if self.asynchronous:
            change()
            return _OptionalAwaitable(self._wait_until_submitted)

        async def change_and_wait() -> None:
            change()
            await self._wait_until_submitted()

        return self.sync(change_and_wait)

    async def _wait_until_submitted(self) -> None:
        await self._scaler.wait_for_round()
        if self._scaler.refusal:
            raise self._scaler.refusal

    def adapt(
        self,
        Adaptive: type[distributed.Adaptive] = _adaptive.Adaptive,
        *,
        minimum: int = 0,
        maximum: float = math.inf,
        **options: Any,
    ) -> distributed.Adaptive:
        """Scale with the load, in whole jobs. Pending jobs count as coming workers.

        Args:
            Adaptive: Another strategy.
            minimum: The fewest workers.
            maximum: The most workers.
            **options: The bounds in other units: `minimum_jobs`, `maximum_jobs`, `minimum_cores`,
                `maximum_cores`, `minimum_memory` and `maximum_memory`. The rest goes to
                `distributed.Adaptive`: jobs are given up after `wait_count` (10) checks, one every
                `interval` (1 s).
        """
        self._require_status()
        fewest, most = _amounts.pop_bounds(self._job_spec, minimum, maximum, options)
        self.loop.add_callback(self._scaler.clear_errors)  # type: ignore[union-attr]
        self.loop.add_callback(self._scaler.note_program)  # type: ignore[union-attr]
        return super().adapt(Adaptive, minimum=fewest, maximum=most, **options)

    def wait_for_workers(self, n_workers: int, timeout: float | str | None = None) -> Any:
        """Wait until this many workers run.

        Raises `WorkersFailedError`, with a job's state and log, once too many have died for that, and
        `TimeoutError` after `timeout` seconds.
        """
        self._require_status()
        return self.sync(self._wait_for_workers, whole_number(n_workers, "n_workers", minimum=1), timeout)

    async def _wait_for_workers(self, n_workers: int = 0, timeout: Any = None) -> None:
        deadline = math.inf if timeout is None else time.monotonic() + parse_timedelta(timeout)
        while (running := len(self.scheduler.running)) < n_workers:
            self._require_status()
            if (error := self._scaler.error) and len(self.plan) < n_workers:
                raise error
            if time.monotonic() >= deadline:
                raise WorkerStartTimeoutError(running, n_workers, timeout)
            await asyncio.sleep(_POLL_SECONDS)
        self.scheduler_info = SchedulerInfo(self.scheduler.identity())

    def _update_worker_status(self, op: str, msg: Any) -> None:
        if op == "remove" and msg not in self.scheduler_info["workers"]:
            return  # `_wait_for_workers` has seen it go first
        super()._update_worker_status(op, msg)

    async def _get_logs(self, cluster: bool = True, scheduler: bool = True, workers: Any = True) -> Any:
        if self.status is Status.running:
            logs = await super()._get_logs(cluster, scheduler, workers)
        else:
            logs = await super()._get_logs(cluster, scheduler=False, workers=False)
        if workers is True and self._job_client:
            job_logs = await asyncio.to_thread(self._job_client.logs)
            for job_id, text in job_logs.items():
                logs[f"Job {job_id}"] = Log(text)
        return logs

    def get_logs(self, cluster: bool = True, scheduler: bool = True, workers: Any = True) -> Any:
        """Logs by name: `Cluster`, `Scheduler`, each worker's address, and `Job ID` for each job's output.

        Args:
            cluster: Include what the cluster did with its jobs.
            scheduler: Include the Dask scheduler's log.
            workers: Include all workers and jobs, dead ones too, or only these addresses.
        """
        if self.status is Status.closed and not self._asynchronous:  # its own loop has stopped
            return asyncio.run(self._get_logs(cluster, scheduler, workers))
        return self.sync(self._get_logs, cluster, scheduler, workers)

    @property
    def workers(self) -> dict[str, Job]:
        """The job of each worker that runs or is to come, by the worker's name."""
        if self.status is not Status.running or not self._has_scaler:
            return {}
        processes = self._job_spec.processes
        suffixes = [f"-{number}" for number in range(processes)] if processes > 1 else [""]
        workers = {}
        for job in self._scaler.worker_jobs.active:
            for suffix in suffixes:
                workers[job.id + suffix] = self._jobs_by_id[job.id]
        return workers

    @property
    def dashboard_link(self) -> str:
        """The dashboard's address, with the token that opens it."""
        if self.status is not Status.running or not self._scheduler_options["dashboard"]:
            return ""
        return _scheduler.dashboard_link(self.scheduler, self._token)


class _OptionalAwaitable:
    """An awaitable that need not be awaited: unlike a coroutine, it then gives no warning."""

    def __init__(self, work: Callable[[], Awaitable[object]]) -> None:
        self._work = work

    def __await__(self) -> Generator[Any, None, object]:
        return self._work().__await__()
