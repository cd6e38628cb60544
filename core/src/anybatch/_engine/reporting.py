"""Tells whoever waits for jobs why their scheduler keeps them waiting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from anybatch._engine.cluster import Site
from anybatch._engine.loop import Loop, Route
from anybatch._engine.troubles import Kind, Trouble
from anybatch._journal.database import Row
from anybatch.errors import ConfigError


@dataclass(frozen=True)
class Report:
    """One trouble at one site."""

    site: Site
    trouble: Trouble

    def __str__(self) -> str:
        return self.site.describe(self.trouble)

    @property
    def denied_here(self) -> bool:
        """Whether this very client was told that it may not."""
        return self.trouble.kind is Kind.DENIED and self.trouble.hook in self.site.denied


def route_of(group: Row) -> Route:
    """Where a group's jobs go."""
    return group["backend"], group["profile"], group["site"]


def reports(loop: Loop, groups: Iterable[Row]) -> list[Report]:
    """What is wrong with the schedulers of these groups. It raises if a backend cannot be used at all."""
    routes: dict[Route, list[int]] = {}
    for group in groups:
        routes.setdefault(route_of(group), []).append(group["pk"])
    found = []
    for (backend, profile, key), pks in routes.items():
        site = loop.site(backend, profile)
        if site.connect() or key in (site.key, site.provisional_key):
            found += [Report(site, trouble) for trouble in site.troubles(pks)]
    return found


def stop_if_denied(loop: Loop, groups: Sequence[Row]) -> list[Report]:
    """Raise `ConfigError` if a person has to mend something. Otherwise return what can be waited out."""
    found = reports(loop, groups)
    if any(report.denied_here for report in found):
        loop.step(refresh=True, wait=True)  # it may have been mended since
        found = reports(loop, groups)
    for report in found:
        if report.denied_here:
            raise ConfigError(f"{report}. The jobs are unharmed, and can be waited for once that is mended")
    return [report for report in found if report.trouble.kind is not Kind.DENIED]
