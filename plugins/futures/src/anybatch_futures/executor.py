"""The executor: it pickles calls, and hands them to its dispatcher."""

import concurrent.futures
import itertools
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, ParamSpec, TypeVar

import cloudpickle

from anybatch import Client
from anybatch_futures._dispatcher import Dispatcher, Request
from anybatch_futures._future import JobFuture
from anybatch_futures._packing import Module, Packer, Work
from anybatch_futures.results import Outcome

P = ParamSpec("P")
T = TypeVar("T")

_LONGEST_JOB_NAME = 200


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
        client = client or Client()
        client.submit_many([], max_running=max_running, pack=pack)  # only to check the two options
        packer = Packer(client, python, modules, job_fields)
        self._dispatcher = Dispatcher(client, packer, max_running=max_running, pack=pack)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> JobFuture[T]:
        """Schedule `fn(*args, **kwargs)`. Calls that follow each other closely go out as one array."""
        future: JobFuture[T] = JobFuture()
        try:
            work = Work(_job_name(fn), _pickle(fn, "the function"), [_pickle((args, kwargs), "an argument")])
        except pickle.PicklingError as error:
            self._dispatcher.check_open()
            future._fail(error)
        else:
            self._dispatcher.enqueue([Request(future, work)])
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
        works, error = _pickle_chunks(fn, zip(*iterables, strict=False), chunksize)
        requests = [Request(JobFuture(chunk=True), work) for work in works]
        futures = [request.future for request in requests]
        if error:  # the results end here, as they do at any exception
            failed: JobFuture[Any] = JobFuture()
            failed._fail(error)
            futures.append(failed)
        self._dispatcher.enqueue(requests)
        return _values_in_order(futures, deadline)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. `wait` for the open ones; `cancel_futures` cancels those not running."""
        self._dispatcher.close()
        if cancel_futures:
            self._dispatcher.cancel_pending()
        if wait:
            self._dispatcher.wait_until_resolved()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> Literal[False]:
        """Wait for the calls. Ctrl-C, in the block or during that wait, stops them as in a process pool."""
        if kind is not None and issubclass(kind, KeyboardInterrupt):
            self._stop_all_calls()
            return False
        try:
            self.shutdown()
        except KeyboardInterrupt:
            self._stop_all_calls()
            raise
        return False

    def _stop_all_calls(self) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        self._dispatcher.cancel_jobs()


def _pickle(value: object, what: str) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise pickle.PicklingError(f"{what} cannot be pickled: {error}") from error


def _pickle_chunks(
    function: object, arguments: Iterator[tuple[Any, ...]], chunksize: int
) -> tuple[list[Work], pickle.PicklingError | None]:
    """Return the work of each job, up to the first call that cannot be pickled, and that call's error."""
    works: list[Work] = []
    name, pickled_function = _job_name(function), b""
    while chunk := list(itertools.islice(arguments, chunksize)):
        calls = []
        try:
            if not pickled_function:
                pickled_function = _pickle(function, "the function")
            for args in chunk:
                calls.append(_pickle((args, {}), "an argument"))
        except pickle.PicklingError as error:
            if calls:
                works.append(Work(name, pickled_function, calls))
            return works, error
        works.append(Work(name, pickled_function, calls))
    return works, None


def _job_name(function: object) -> str:
    inner = getattr(function, "func", function)  # of a `functools.partial`
    name = getattr(inner, "__name__", type(function).__name__)
    return str(name)[:_LONGEST_JOB_NAME]


def _values_in_order(futures: list[JobFuture[list[Outcome]]], deadline: float | None) -> Iterator[Any]:
    """Yield the values of a `map`. If the caller stops early or a call raises, cancel the rest."""
    futures.reverse()  # so that each can be dropped from the end, and its values freed
    try:
        while futures:
            timeout = None if deadline is None else deadline - time.monotonic()
            outcomes = futures[-1].result(timeout)
            futures.pop()
            for outcome in outcomes:
                yield outcome.unwrap()
    finally:
        for future in futures:
            future.cancel()
