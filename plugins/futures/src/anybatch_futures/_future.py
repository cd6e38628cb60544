"""The future of one job."""

import concurrent.futures
import logging
import threading
from typing import Any, TypeVar

from anybatch import Job

T = TypeVar("T")


class JobFuture(concurrent.futures.Future[T]):
    """A `Future` that knows its job."""

    def __init__(self, *, chunk: bool = False) -> None:
        super().__init__()
        self._is_chunk = chunk  # of a `map`: its result is the list of its calls' outcomes
        self._job: Job | None = None
        self._job_known = threading.Event()
        self._pending_lock = threading.Lock()
        self._left_pending = False

    @property
    def job(self) -> Job | None:
        """The job, once its burst has been submitted: reading this waits for that.

        It is `None` if the call was cancelled, refused or unpicklable before it got one.
        """
        self._job_known.wait()
        return self._job

    def _leave_pending(self) -> None:
        """Become running, or tell waiters of a cancel. Unlike the standard method, this can be repeated."""
        with self._pending_lock:
            if not self._left_pending:
                self._left_pending = True
                self.set_running_or_notify_cancel()

    def _finish(self, value: Any, error: BaseException | None) -> None:
        """Set the result or the exception, unless the future is done or cancelled."""
        self._job_known.set()
        try:
            self._leave_pending()
            if self.done():
                return
            if error is None:
                self.set_result(value)
            else:
                self.set_exception(error)
        except BaseException:  # such as `sys.exit`, which would end the thread that all other futures need
            logging.getLogger("anybatch.futures").exception("A callback of %r raised", self)

    def _fail(self, error: BaseException) -> None:
        self._finish(None, error)
