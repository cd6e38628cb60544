"""Keeps count of a cluster's failed calls, and says when to back off. The journal shares it among clients."""

import contextlib
import time
from collections.abc import Iterator

from anybatch._engine.cluster import failures
from anybatch._engine.cluster.query_budget import QueryBudget
from anybatch._engine.cluster.site import Site
from anybatch._journal import Journal
from anybatch._journal.errors import JournalError
from anybatch._journal.sites import Failure, FailureKind
from anybatch._model import log
from anybatch.errors import AnybatchError, UnavailableError

_LONGEST_EAGER_PAUSE = 2.0
_LONGEST_INTERVALS = 5  # between tries of a hook that a person has to mend


class Health:
    """In its methods, `eager` means that a person has asked for something, and so waits less.

    Attributes:
        denied_hooks: Those that this very client was denied. Another's denial may be its own, since it
            has its own login.
        warned_hooks: Those whose unreadable answers this client has warned of.
    """

    def __init__(self, site: Site, budget: QueryBudget, journal: Journal) -> None:
        self._site = site
        self._budget = budget
        self._sites = journal.sites
        self.denied_hooks: set[str] = set()
        self.warned_hooks: set[str | None] = set()

    def call_failed(self, hook: str, error: AnybatchError) -> FailureKind:
        """Note a failure, and return its kind. Calls then pause, for longer each time."""
        failure = failures.from_error(error)
        log.event("call_failed", site=self._site.key, hook=hook, kind=str(failure.kind), error=str(error))
        self._sites.call_failed(self._site.key, hook, failure.kind, failure.message)
        if failure.kind is FailureKind.DENIED:
            self.denied_hooks.add(hook)
        return failure.kind

    def call_worked(self, hook: str) -> None:
        """Note a success, which ends an outage and this hook's own failures."""
        self._sites.call_worked(self._site.key, hook)
        self.denied_hooks.discard(hook)

    def forget_failures(self, hook: str) -> None:
        """Nothing waits for this hook any more. An outage goes on."""
        self._sites.forget_hook_failure(self._site.key, hook)

    @contextlib.contextmanager
    def noting_failure(self, hook: str) -> Iterator[None]:
        """Note a failure of the block as this hook's. Only an outage is raised, since it stops all hooks."""
        try:
            yield
        except JournalError:
            raise
        except AnybatchError as error:
            if self.call_failed(hook, error) is FailureKind.OUTAGE:
                raise UnavailableError(str(error)) from error

    def failure_of(self, hook: str) -> Failure | None:
        """What is wrong with one hook, apart from an outage."""
        return self._sites.hook_failure(self._site.key, hook)

    def in_outage_pause(self, *, eager: bool = False) -> bool:
        """Whether it is too soon after a call with no answer."""
        longest = _LONGEST_EAGER_PAUSE if eager else failures.LONGEST_OUTAGE_PAUSE
        return _too_soon(self._sites.outage(self._site.key), min(longest, self._budget.interval))

    def in_hook_pause(self, hook: str, *, eager: bool = False) -> bool:
        """Whether it is too soon after this hook was denied, or gave an answer that cannot be read."""
        failure = self.failure_of(hook)
        if eager or self._is_anothers_denial(failure):
            return _too_soon(failure, min(_LONGEST_EAGER_PAUSE, self._budget.interval))
        return _too_soon(failure, _LONGEST_INTERVALS * self._budget.interval)

    def poll_denied_to_another(self) -> bool:
        """Whether another client was not allowed to ask about jobs, and this one has yet to try."""
        return any(self._is_anothers_denial(self.failure_of(hook)) for hook in ("monitor", "exit_info"))

    def _is_anothers_denial(self, failure: Failure | None) -> bool:
        if failure is None:
            return False
        return failure.kind is FailureKind.DENIED and failure.hook not in self.denied_hooks


def _too_soon(failure: Failure | None, longest: float) -> bool:
    if failure is None:
        return False
    return 0 <= time.time() - failure.last < failures.pause_after(failure.count, longest)
