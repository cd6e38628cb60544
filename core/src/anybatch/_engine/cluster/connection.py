"""Asks a backend for its capabilities until it answers, and applies the configuration to them."""

import threading
import time
from dataclasses import dataclass, replace

from anybatch._config import Config
from anybatch._engine.cluster import failures
from anybatch._model.values import Capabilities
from anybatch._plugins.backend import Backend
from anybatch.errors import UnavailableError


@dataclass(frozen=True)
class FailedTries:
    """The last of `count` tries in a row, and when the next may come, on the monotonic clock."""

    error: UnavailableError
    count: int
    retry_at: float


class Connection:
    """What a backend has said of itself.

    Attributes:
        known: Its capabilities, once it has answered.
        failed: Why it has not, if it was asked.
    """

    def __init__(self, backend: Backend, config: Config) -> None:
        self._backend = backend
        self._settings = config.scheduler
        self._lock = threading.Lock()
        self.known: Capabilities | None = None
        self.failed: FailedTries | None = None

    def capabilities(self) -> Capabilities:
        """Raises `UnavailableError` until the scheduler has answered, which is asked ever more rarely."""
        with self._lock:
            if self.known is None:
                self.known = self._ask()
            return self.known

    def _ask(self) -> Capabilities:
        if self.failed and time.monotonic() < self.failed.retry_at:
            raise self.failed.error.with_traceback(None)
        try:
            return self._configured(self._backend.capabilities())
        except UnavailableError as error:
            count = self.failed.count + 1 if self.failed else 1
            pause = failures.pause_after(count, failures.LONGEST_OUTAGE_PAUSE)
            self.failed = FailedTries(error, count, time.monotonic() + pause)
            raise

    def _configured(self, offered: Capabilities) -> Capabilities:
        settings = self._settings
        largest_array = min(offered.max_array_size, settings.max_array_size or offered.max_array_size)
        return replace(
            offered,
            site=settings.site or offered.site,
            max_array_size=max(1, largest_array),
            controls=offered.controls if "control" in self._backend.hooks else (),
            poll_interval=settings.poll_interval or offered.poll_interval,
            grace=offered.grace if settings.grace is None else settings.grace,
        )
