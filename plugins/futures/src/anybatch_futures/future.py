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
        self._chunk = chunk
        self._job: Job | None = None
        self._sent = threading.Event()
        self._once = threading.Lock()
        self._begun = False

    @property
    def job(self) -> Job | None:
        """The job, once its burst has been submitted: reading this waits for that.

        It is `None` if the call was cancelled, refused or unpicklable before it got one.
        """
        self._sent.wait()
        return self._job

    def _begin(self) -> bool:
        """Leave the pending state, which tells waiters of a cancel. False if it was cancelled."""
        with self._once:
            if not self._begun:
                self._begun = True
                self.set_running_or_notify_cancel()
        return not self.cancelled()

    def _end(self, value: Any, error: BaseException | None) -> None:
        self._sent.set()
        try:
            if self._begin() and not self.done():
                if error is None:
                    self.set_result(value)
                else:
                    self.set_exception(error)
        except BaseException:  # such as `sys.exit`, which would end the thread that all other futures need
            logging.getLogger("anybatch.futures").exception("A callback of %r raised", self)

    def _fail(self, error: BaseException) -> None:
        self._end(None, error)
