"""The executor, and the two threads that submit its calls and collect their results."""

import atexit
import concurrent.futures
import contextlib
import itertools
import pickle
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, ParamSpec, TypeVar

import cloudpickle

from anybatch import AnybatchError, Client, Job, State
from anybatch_futures import results
from anybatch_futures.future import JobFuture
from anybatch_futures.packing import Module, Packer, Work

P = ParamSpec("P")
T = TypeVar("T")

_QUIET, _LONGEST = 0.1, 2.0  # a burst ends after this many seconds without a call, or at the latest
_PATIENCE = 5  # failures in a row to read the journal, before every future gets that error


def _dumps(value: object, what: str) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise pickle.PicklingError(f"{what} cannot be pickled: {error}") from error


def _name(function: object) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))[:200]


class Executor(concurrent.futures.Executor):
    """Runs each call as a job. Every future resolves, with a value or with an error that says why.

    Args:
        client: The default is `Client()`.
        python: The interpreter on the node, or a command that ends in one, such as
            `["apptainer", "exec", "x.sif", "python3"]`. The default is this one.
        modules: Packages and modules to ship along, each by name, by path or as itself.
        max_running: The most jobs of one `map` or burst that run at once.
        pack: Run this many jobs in turn in each of the scheduler's.
        **job_fields: Any field of `JobSpec` but `command`.
    """

    def __init__(
        self,
        client: Client | None = None,
        *,
        python: str | Sequence[str] | None = None,
        modules: Iterable[Module] = (),
        max_running: int | None = None,
        pack: int | None = None,
        **job_fields: Any,
    ) -> None:
        self._client = client or Client()
        self._options: dict[str, Any] = {"max_running": max_running, "pack": pack}
        self._client.submit_many([], **self._options)  # checks them
        self._packer = Packer(self._client, python, modules, job_fields)
        self._changed = threading.Condition()
        self._queue: list[tuple[JobFuture[Any], Work]] = []
        self._unresolved: set[JobFuture[Any]] = set()
        self._out: dict[Job, JobFuture[Any]] = {}
        self._doomed: list[Job] = []
        self._threads: dict[str, threading.Thread] = {}
        self._last_call = 0.0
        self._closed = False
        _executors.add(self)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> JobFuture[T]:
        """Schedule `fn(*args, **kwargs)`. Calls that follow each other closely go out as one array."""
        future: JobFuture[T] = JobFuture()
        try:
            work = Work(_name(fn), _dumps(fn, "the function"), [_dumps((args, kwargs), "an argument")])
        except pickle.PicklingError as error:
            self._enqueue([])
            future._fail(error)
        else:
            self._enqueue([(future, work)])
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[T]:
        """Like the built-in `map`, with `chunksize` calls in each job. The function is sent once."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        deadline = None if timeout is None else time.monotonic() + timeout
        rows = zip(*iterables, strict=False)
        futures: list[JobFuture[list[results.Outcome]]] = []
        entries, function = [], b""
        while chunk := list(itertools.islice(rows, chunksize)):
            calls, failure = [], None
            try:
                function = function or _dumps(fn, "the function")
                for args in chunk:
                    calls.append(_dumps((args, {}), "an argument"))
            except pickle.PicklingError as error:
                failure = error
            if calls:
                futures.append(JobFuture(chunk=True))
                entries.append((futures[-1], Work(_name(fn), function, calls)))
            if failure:  # the results end here, as they do at any exception
                futures.append(JobFuture())
                futures[-1]._fail(failure)
                break
        self._enqueue(entries)
        return _in_order(futures, deadline)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. `wait` for the open ones; `cancel_futures` cancels those not running."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            unresolved = list(self._unresolved)
        if cancel_futures:
            with contextlib.suppress(AnybatchError):
                self._note_starts()
            for future in unresolved:
                future.cancel()
        if wait:
            self._join("submit", "collect")

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> Literal[False]:
        """Ctrl-C stops the calls, as it does those of a process pool."""
        try:
            if kind is None or not issubclass(kind, KeyboardInterrupt):
                self.shutdown()
                return False
        except KeyboardInterrupt:
            self._stop()
            raise
        self._stop()
        return False

    def _stop(self) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        self._join("submit")
        with contextlib.suppress(AnybatchError):  # the journal keeps the wish through an outage
            self._client.cancel(self._client.jobs(label=self._packer.label))

    def _join(self, *names: str) -> None:
        with self._changed:
            if threading.current_thread() not in self._threads.values():
                self._changed.wait_for(lambda: self._threads.keys().isdisjoint(names))

    def _enqueue(self, entries: list[tuple[JobFuture[Any], Work]]) -> None:
        with self._changed:
            if self._closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._start("submit", self._submit_bursts)
            for future, _ in entries:
                future.add_done_callback(self._resolved)
                self._unresolved.add(future)
            self._queue += entries
            self._last_call = time.monotonic()

    def _start(self, name: str, target: Callable[[], None]) -> None:
        """Threads run only while they have work. The caller holds the condition."""
        if name not in self._threads:
            thread = threading.Thread(target=target, name=f"anybatch-futures-{name}", daemon=True)
            thread.start()  # which fails at a login node's limit on processes
            self._threads[name] = thread

    def _leave(self, name: str) -> None:
        del self._threads[name]
        self._changed.notify_all()

    def _resolved(self, future: Any) -> None:
        future._begin()
        with self._changed:
            self._unresolved.discard(future)
            if future._job and self._out.pop(future._job, None) and future.cancelled():
                self._doomed.append(future._job)
                self._start("submit", self._submit_bursts)

    def _submit_bursts(self) -> None:
        while True:
            latest = time.monotonic() + _LONGEST
            with self._changed:
                if not self._queue and not self._doomed:
                    return self._leave("submit")
                while (
                    not self._closed
                    and (left := min(self._last_call + _QUIET, latest) - time.monotonic()) > 0
                ):
                    self._changed.wait(left)
                burst, self._queue, doomed, self._doomed = self._queue, [], self._doomed, []
            if doomed:
                with contextlib.suppress(AnybatchError):  # the journal keeps the wish through an outage
                    self._client.cancel(doomed)
            self._submit([(future, work) for future, work in burst if not future.cancelled()])
            for future, _ in burst:
                future._sent.set()

    def _submit(self, burst: list[tuple[JobFuture[Any], Work]]) -> None:
        try:
            specs = self._packer.specs([work for _, work in burst]) if burst else []
            jobs = self._client.submit_many(specs, label=self._packer.label, **self._options)
            with self._changed:
                for (future, _), job in zip(burst, jobs, strict=True):
                    future._job = job
                    if future.cancelled():
                        self._doomed.append(job)
                    else:
                        self._out[job] = future
                self._start("collect", self._collect)
        except BaseException as error:
            for future, _ in burst:  # first, since a callback may read the job of any of them
                future._sent.set()
            for future, _ in burst:
                future._fail(error)

    def _note_starts(self) -> None:
        for job in self._client.jobs(state=[State.RUNNING, State.SUSPENDED], label=self._packer.label):
            if future := self._out.get(job):
                future._begin()

    def _collect(self) -> None:
        failures = 0
        while True:
            with self._changed:
                if not (out := dict(self._out)):
                    return self._leave("collect")
            try:
                self._note_starts()
                # Each pass costs what is open, so a large map gets longer ones.
                with contextlib.suppress(TimeoutError):
                    for job in self._client.as_completed(out, timeout=0.25 + len(out) / 2000):
                        self._resolve(job, out[job])
                failures = 0
            except Exception as error:
                if (failures := failures + 1) >= _PATIENCE:
                    for future in out.values():
                        future._fail(error)
                time.sleep(1)

    def _resolve(self, job: Job, future: JobFuture[Any]) -> None:
        if not future._begin():
            return
        try:
            info = job.wait()
            results.bring_home(job, self._packer.cwd)
            outcomes = results.outcomes(job, info)
        except Exception as error:
            future._fail(error)
            return
        future._end(*((outcomes, None) if future._chunk else outcomes[0]))


def _in_order(futures: list[JobFuture[list[results.Outcome]]], deadline: float | None) -> Iterator[Any]:
    futures.reverse()
    try:
        while futures:
            outcomes = futures[-1].result(None if deadline is None else deadline - time.monotonic())
            futures.pop()
            for value, error in outcomes:
                if error is not None:
                    raise error
                yield value
    finally:
        for future in futures:
            future.cancel()


_executors: weakref.WeakSet[Executor] = weakref.WeakSet()


@atexit.register
def _hand_over() -> None:
    """Jobs outlive the program: submit the last burst, and leave what needs a client to the keeper."""
    for executor in list(_executors):
        executor.shutdown(wait=False)
        executor._join("submit")
        with contextlib.suppress(AnybatchError):
            executor._client.detach()
