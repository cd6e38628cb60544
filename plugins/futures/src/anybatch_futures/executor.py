"""The executor: it pickles calls, and hands them to its dispatcher."""

import collections
import concurrent.futures
import itertools
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from multiprocessing.context import BaseContext
from typing import Any, Literal, ParamSpec, TypeVar

from anybatch import AnybatchError, Client, SpecError
from anybatch_futures._dispatcher import Dispatcher, Request
from anybatch_futures._future import JobFuture, cancel_all
from anybatch_futures._packing import Module, Packer
from anybatch_futures._work import Arguments, Preparer
from anybatch_futures._workers import Workers, plain_interpreter
from anybatch_futures.results import Outcome

P = ParamSpec("P")
T = TypeVar("T")

_Chunk = JobFuture[list[Outcome]]
_WORKERS_WITH_NO_LIMIT = 10_000  # for libraries that ask how many calls to keep open


class Executor(concurrent.futures.Executor):
    """Runs each call as a job. Every future resolves, with a value or with an error that says why.

    Args:
        client: The default is `Client()`. A number here is `max_workers`, as for a process pool.
        max_workers: The most jobs of this executor that run at once. The default is no limit.
        mp_context: Its start method is the default for processes that a call starts.
        initializer: It is called in each job, before the job's calls.
        initargs: Its arguments.
        max_tasks_per_child: Any number is kept to, since each job is a new process.
        python: The interpreter on the node, or a command that ends in one, such as
            `["apptainer", "exec", "x.sif", "python3"]`. The default is this one.
        modules: Packages to ship whole, with their data files: each by name, by path or as itself.
        max_running: Another name for `max_workers`.
        pack: Run this many jobs in turn in each of the scheduler's.
        workers: Run all jobs in at most this many of the scheduler's, which each take the next free one.
        slots: Each worker runs this many jobs at once. The default is 1.
        worker_time: Each worker's time limit, where `time` is each job's.
        worker_python: The Python that the nodes run the workers with. The default is `python`, if that is
            an interpreter alone, or else this one.
        **job_fields: Any field of `JobSpec` but `command`. With `ranks` or `launcher`, a call runs on
            every rank, and its result is the list of theirs.
    """

    def __init__(
        self,
        client: Client | int | None = None,
        *,
        max_workers: int | None = None,
        mp_context: BaseContext | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        max_tasks_per_child: int | None = None,
        python: str | Sequence[str] | None = None,
        modules: Iterable[Module] = (),
        max_running: int | None = None,
        pack: int | None = None,
        workers: int | None = None,
        slots: int | None = None,
        worker_time: str | timedelta | None = None,
        worker_python: str | os.PathLike[str] | None = None,
        **job_fields: Any,
    ) -> None:
        if isinstance(client, int):
            limit, client = _the_limit(client, max_workers, max_running), None
        else:
            limit = _the_limit(max_workers, max_running)
        if not isinstance(client, Client | None):
            raise SpecError(f"expected a Client or a number of workers, not {client!r:.60}")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        _check_count(max_tasks_per_child, "max_tasks_per_child")
        if workers is not None:
            if limit is not None:
                raise SpecError(
                    "workers and slots say how many calls run at once: leave out max_workers and max_running"
                )
            worker_python = worker_python or plain_interpreter(python)
        wanted = Workers(workers, slots, worker_time, worker_python)
        client = client or Client()
        client.submit_many(
            [], max_running=limit, pack=pack, **wanted.arguments("check")
        )  # only to check them
        self._packer = Packer(client, python, modules, job_fields, wanted)
        if workers and self._packer.lacks_shared_filesystem():
            raise SpecError("workers need a shared file system: use pack or chunksize here")
        self._preparer = Preparer(
            initializer,
            tuple(initargs),
            mp_context.get_start_method() if mp_context else None,
            shipped=self._packer.shipped,
            uses_this_python=python is None and not client.remote,
        )
        self._dispatcher = Dispatcher(client, self._packer, max_workers=limit, pack=pack, workers=wanted)
        self._max_workers = limit or _WORKERS_WITH_NO_LIMIT  # Dask reads this, as of the standard executors

    @property
    def id(self) -> str:
        """By this, `sweep` finds all of its calls again. It is also its jobs' label."""
        return self._packer.label

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> JobFuture[T]:
        """Schedule `fn(*args, **kwargs)`. Calls that follow each other closely go out as one array."""
        (future,) = self._schedule(fn, [[(args, kwargs)]], as_chunks=False)
        return future

    def submit_each(self, fn: Callable[..., T], /, *iterables: Iterable[Any]) -> list[JobFuture[T]]:
        """A future for each call that `map` would make. They go out together, and each fails by itself."""
        calls = list(_chunks(zip(*iterables, strict=False), 1))
        futures: list[JobFuture[T]] = []
        while len(futures) < len(calls):  # a call that cannot be sent ends a round
            futures += self._schedule(fn, calls[len(futures) :], as_chunks=False)
        return futures

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """Like the built-in `map`, with `chunksize` calls in each job. The function is sent once.

        With a `buffersize`, only so many jobs are ahead of the results that you have taken, and the
        iterables are read no further.
        """
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        if self._packer.has_ranks:  # one rank's exception has to stop the job, and would lose a chunk's rest
            chunksize = 1
        _check_count(buffersize, "buffersize")
        deadline = None if timeout is None else time.monotonic() + timeout
        chunks = _chunks(zip(*iterables, strict=False), chunksize)
        futures = collections.deque(self._schedule(fn, itertools.islice(chunks, buffersize), as_chunks=True))

        def refill() -> None:
            if buffersize and (chunk := next(chunks, None)):
                futures.extend(self._schedule(fn, [chunk], as_chunks=True))

        return _values_in_order(futures, refill, deadline)

    def _schedule(
        self, function: object, chunks: Iterable[Sequence[Arguments]], *, as_chunks: bool
    ) -> list[JobFuture[Any]]:
        """A future for each chunk. A call that cannot be sent gets one that has failed, and is the last."""
        self._dispatcher.check_open()
        requests: list[Request] = []
        prepared, error = None, None
        for chunk in chunks:
            try:
                if prepared is None:
                    self._packer.copy_modules()
                    prepared = self._preparer.prepare(function)
            except (pickle.PicklingError, AnybatchError) as caught:
                error = caught
                break
            work, error = prepared.work(chunk)
            if work:
                requests.append(Request(JobFuture(chunk=as_chunks), work))
            if error:
                break
        futures = [request.future for request in requests]
        if requests:
            self._dispatcher.enqueue(requests)
        if error:
            futures.append(JobFuture())
            futures[-1]._fail(error)
        return futures

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. `wait` for the open ones; `cancel_futures` cancels those not started."""
        self._dispatcher.close(cancel_futures=cancel_futures)
        if wait:
            self._dispatcher.wait_until_resolved()

    def terminate_workers(self) -> None:
        """Shut down, and cancel all jobs. The futures of calls that have started raise `JobError`."""
        self.shutdown(wait=False, cancel_futures=True)
        self._dispatcher.cancel_jobs()

    def kill_workers(self) -> None:
        """As `terminate_workers`: the scheduler kills a job that does not heed its request to end."""
        self.terminate_workers()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> Literal[False]:
        """Wait for the calls. Ctrl-C, in the block or during that wait, stops them as in a process pool."""
        if kind is not None and issubclass(kind, KeyboardInterrupt):
            self.terminate_workers()
            return False
        try:
            self.shutdown()
        except KeyboardInterrupt:
            self.terminate_workers()
            raise
        return False


def _check_count(value: int | None, name: str) -> None:
    """With the standard library's types of error."""
    if not isinstance(value, int | None):
        raise TypeError(f"{name} must be an integer or None")
    if value is not None and value < 1:
        raise ValueError(f"{name} must be None or > 0")


def _the_limit(*given: int | None) -> int | None:
    limits = [limit for limit in given if limit is not None]
    if len(limits) > 1:
        raise SpecError("max_workers and max_running are one limit: give it once")
    if limits and not (isinstance(limits[0], int) and limits[0] > 0):
        raise SpecError(f"max_workers must be greater than 0, and a whole number, not {limits[0]!r:.60}")
    return limits[0] if limits else None


def _chunks(arguments: Iterator[tuple[Any, ...]], size: int) -> Iterator[list[Arguments]]:
    while chunk := list(itertools.islice(arguments, size)):
        yield [(args, {}) for args in chunk]


def _values_in_order(
    futures: collections.deque[_Chunk], refill: Callable[[], None], deadline: float | None
) -> Iterator[Any]:
    """Yield the values of a `map`, and keep none. If the caller stops or a call raises, cancel the rest."""
    try:
        while futures:
            refill()
            timeout = None if deadline is None else deadline - time.monotonic()
            outcomes = futures[0].result(timeout)
            futures.popleft()
            outcomes.reverse()
            while outcomes:
                yield outcomes.pop().unwrap()
    finally:
        if not sys.is_finalizing():  # the jobs of a program that simply ends carry on
            cancel_all(list(futures))
