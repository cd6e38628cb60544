"""When the calls that have gathered go out as a group."""

import math
import threading
import time
from collections import Counter

from anybatch import Job
from anybatch_futures._workers import Workers

# A burst ends after this long without a call, or at the latest this long after it began.
_GAP_SECONDS = 0.1
_LONGEST_SECONDS = 2.0
_LONGEST_HOLD_SECONDS = 30.0  # a program that is killed loses the calls that are held


class Bursts:
    """Times one executor's bursts. The caller does the locking.

    Each group has workers of its own, and so costs a submission. Calls for workers therefore go on
    gathering while earlier ones are open: for a moment, or for longer if those take every worker.
    """

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._open_by_group: Counter[str] = Counter()
        self._last_call_at = -math.inf
        self.is_awaited = threading.Event()  # by someone who wants a call's job

    def note_call(self) -> None:
        self._last_call_at = time.monotonic()

    def submitted(self, jobs: list[Job]) -> None:
        self._open_by_group[jobs[0].group] = len(jobs)

    def resolved(self, job: Job) -> None:
        self._open_by_group[job.group] -= 1
        if not self._open_by_group[job.group]:
            del self._open_by_group[job.group]

    def pause(self, began: float) -> float:
        """How long to wait before asking again. The burst that began then ends once this is not positive."""
        now = time.monotonic()
        left = min(self._last_call_at + _GAP_SECONDS, began + _LONGEST_SECONDS) - now
        if left <= 0 and now < began + self._hold():
            return _GAP_SECONDS
        return left

    def _hold(self) -> float:
        # At its end, a program waits for the submitting thread before it runs `atexit`.
        is_hurried = self.is_awaited.is_set() or not threading.main_thread().is_alive()
        if not (self._workers.count and self._open_by_group) or is_hurried:
            return 0.0
        taken = sum(math.ceil(jobs / (self._workers.slots or 1)) for jobs in self._open_by_group.values())
        return _LONGEST_HOLD_SECONDS if taken >= self._workers.count else _LONGEST_SECONDS
