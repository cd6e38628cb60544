"""The future of one job."""

import concurrent.futures
import contextlib
import logging
import os
import threading
from collections.abc import Sequence
from typing import Any, TypeVar

from anybatch import AnybatchError, Client, Job

T = TypeVar("T")

_log = logging.getLogger("anybatch.futures")

# Held while it is decided whether futures run or are cancelled. No callback runs under it.
# It is reentrant, since the garbage collector may close a `map` at any moment.
_deciding = threading.RLock()
os.register_at_fork(
    before=_deciding.acquire, after_in_parent=_deciding.release, after_in_child=_deciding.release
)


class JobFuture(concurrent.futures.Future[T]):
    """A `Future` that knows its job."""

    def __init__(self, *, chunk: bool = False) -> None:
        super().__init__()
        self._is_chunk = chunk  # of a `map`: its result is the list of its calls' outcomes
        self._job: Job | None = None
        self._client: Client | None = None  # that of its job
        self._job_known = threading.Event()
        self._burst_is_awaited: threading.Event | None = None  # its executor's, once it is in a burst
        self._is_sent = False  # its burst has begun to go out
        self._will_run: bool | None = None  # undecided while it is pending
        self._has_told_waiters = False  # of its cancel

    @property
    def job(self) -> Job | None:
        """The job, once its burst has been submitted: reading this waits for that.

        It is `None` if the call was cancelled, refused or unpicklable before it got one.
        """
        with _deciding:
            if self._burst_is_awaited and not (self._is_sent or self._job_known.is_set()):
                self._burst_is_awaited.set()
        self._job_known.wait()
        return self._job

    def cancel(self) -> bool:
        """Cancel the call unless it has started. After `True` it never runs, and after `False` it goes on."""
        cancel_all([self])
        return self.cancelled()

    def _begin_sending(self) -> bool:
        """False if it is cancelled."""
        with _deciding:
            self._is_sent = self._will_run is not False
            return self._is_sent

    def _become_running(self) -> bool:
        """False if it is cancelled. Unlike the standard method, this can be repeated."""
        with _deciding:
            self._decide_to_run()
            return bool(self._will_run)

    def _decide_to_run(self) -> None:
        if self._will_run is None:
            self._will_run = True
            self.set_running_or_notify_cancel()

    def _finish(self, value: Any, error: BaseException | None) -> None:
        """Set the result or the exception, unless the future is done or cancelled."""
        self._job_known.set()
        try:
            if not self._become_running() or self.done():
                return
            if error is None:
                self.set_result(value)
            else:
                self.set_exception(error)
        except BaseException:  # such as `sys.exit`, which would end the thread that all other futures need
            _log.exception("A callback of %r raised", self)

    def _fail(self, error: BaseException) -> None:
        self._finish(None, error)


def cancel_all(futures: Sequence[JobFuture[Any]]) -> None:
    """Cancel those of one executor's futures whose calls have not started. The others become running."""
    cancel_unsent(futures)
    for future in futures:
        if future._will_run is None:
            future._job_known.wait()
    with _deciding:
        pending = {future._job: future for future in futures if future._will_run is None and future._job}
        client = next((future._client for future in pending.values()), None)
        with contextlib.suppress(AnybatchError):  # then they cannot be cancelled
            for job in client.cancel_unstarted(pending) if client else ():
                pending[job]._will_run = False
        for future in pending.values():
            future._decide_to_run()
    _tell_of_cancels(futures)


def cancel_unsent(futures: Sequence[JobFuture[Any]]) -> None:
    """Cancel those whose burst has not begun to go out."""
    with _deciding:
        for future in futures:
            if future._will_run is None and not future._is_sent:
                future._will_run = False
                future._job_known.set()
    _tell_of_cancels(futures)


def _tell_of_cancels(futures: Sequence[JobFuture[Any]]) -> None:
    """Run their callbacks, and wake `wait` and `as_completed`."""
    for future in futures:
        if future._will_run is False and not future.cancelled():
            try:
                concurrent.futures.Future.cancel(future)
            finally:
                with _deciding:
                    if not future._has_told_waiters:
                        future._has_told_waiters = True
                        future.set_running_or_notify_cancel()
