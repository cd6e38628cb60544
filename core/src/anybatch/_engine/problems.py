"""Tells whoever waits for jobs why their scheduler keeps them waiting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from anybatch._engine.cluster import Cluster, Clusters, failures
from anybatch._engine.loop import Loop
from anybatch._journal.rows import GroupRow, Route
from anybatch._journal.sites import Failure, FailureKind
from anybatch.errors import BackendFault, ConfigError

ProblemKind = Literal["outage", "unreadable", "denied", "unusable"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Problem:
    """Why a scheduler keeps jobs waiting. None of these changes a job's state. As text, it is its message.

    Attributes:
        kind: `outage` if the scheduler gives no answer, `unreadable` if its backend cannot read the answer,
            `denied` if a person has to mend something, and `unusable` if the backend itself does not work.
        backend: The backend's name.
        message: What to tell the user.
        lasting: Whether answers have been unreadable for too long to be an accident.
    """

    kind: ProblemKind
    backend: str
    message: str
    lasting: bool = False

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Delay:
    """A failure at one cluster."""

    cluster: Cluster
    failure: Failure

    def problem(self) -> Problem:
        return Problem(
            kind=self.failure.kind.value,
            backend=self.cluster.name,
            message=self.cluster.describe(self.failure),
            lasting=failures.is_our_fault(self.failure),
        )

    @property
    def is_own_denial(self) -> bool:
        """Whether this very client was told that it may not."""
        return (
            self.failure.kind is FailureKind.DENIED and self.failure.hook in self.cluster.health.denied_hooks
        )


def delays(clusters: Clusters, groups: Iterable[GroupRow]) -> list[Delay]:
    """What is wrong with the schedulers of these groups. It raises if a backend cannot be used at all."""
    by_route: dict[Route, list[int]] = {}
    for group in groups:
        by_route.setdefault(group.route, []).append(group.pk)
    found = []
    for route, pks in by_route.items():
        cluster = clusters.for_route(route)
        if not cluster.can_connect() or cluster.site.matches(route.site):
            found += [Delay(cluster, failure) for failure in cluster.failures_delaying(pks)]
    return found


def of_group(clusters: Clusters, group: GroupRow) -> list[Problem]:
    """The same for one group, as values. One broken backend must not hide the jobs of the others."""
    try:
        return [delay.problem() for delay in delays(clusters, [group])]
    except (ConfigError, BackendFault) as error:
        return [Problem(kind="unusable", backend=group.backend, message=str(error))]


def delays_to_wait_out(loop: Loop, groups: Sequence[GroupRow]) -> list[Delay]:
    """Raises `ConfigError` if a person has to mend something first."""
    found = delays(loop.clusters, groups)
    if any(delay.is_own_denial for delay in found):
        loop.step(refresh=True, wait=True)  # it may have been mended since
        found = delays(loop.clusters, groups)
    for delay in found:
        if delay.is_own_denial:
            raise ConfigError(
                f"{delay.problem()}. The jobs are unharmed, and can be waited for once that is mended"
            )
    return [delay for delay in found if delay.failure.kind is not FailureKind.DENIED]
