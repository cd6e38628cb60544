"""Which jobs can go out before their parents have ended, because the scheduler will keep the order."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from anybatch._engine import entries
from anybatch._engine.cluster import Site
from anybatch._journal.database import IN, OUT, Row, many
from anybatch._model import fields
from anybatch._model.values import Handle

MAX_CHECKS = 200_000  # records that one group's scripts read, in one go
MAX_BATCHES = 200  # that one job waits for

_CANDIDATES = f"""
    SELECT pk, request FROM jobs INDEXED BY unsent_jobs
    WHERE grp = ? AND phase = 0 AND (waits > 0) = 1 AND patient * (waits > 0) = 0 AND pk > ?
    AND state = 'pending' AND fate IS NULL AND request IS NOT NULL AND request NOT {IN} ORDER BY pk LIMIT ?
"""
_PARENTS = """SELECT e.parent, e.strict FROM edges e JOIN jobs j ON j.pk = e.parent
    WHERE e.child = ? AND j.phase < 2"""


@dataclass(frozen=True, slots=True)
class Need:
    """A parent that is out: its element, and what the child's script checks."""

    handle: Handle
    check: str


class Wait(Enum):
    """Why a job cannot go out yet."""

    FOR_NOW = auto()  # a parent may still go out
    FOR_VERDICTS = auto()  # the client will have to see its parents end


class _Graph:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._known: dict[tuple[int, bool], list[Need] | Wait] = {}

    def needs(self, child: int, strict: bool = True, depth: int = 0) -> list[Need] | Wait:
        found: list[Need] = []
        for parent, edge in self._site.journal.rows(_PARENTS, child):
            key = parent, bool(strict and edge)
            if key not in self._known:
                self._known[key] = self._of(next(entries.load(self._site.journal, [parent])), key[1], depth)
            if isinstance(needs := self._known[key], Wait):
                return needs
            found += needs
        return list(dict.fromkeys(found)) if len(found) > 1 else found

    def _of(self, parent: Row, strict: bool, depth: int) -> list[Need] | Wait:
        if parent["fate"]:
            return Wait.FOR_NOW
        if parent["request"] is None:  # a barrier stands for its own parents
            return self.needs(parent["pk"], strict, depth + 1) if depth < 50 else Wait.FOR_VERDICTS
        if parent["site"] != self._site.key or "nodes" in entries.request(parent["request"]):
            return Wait.FOR_VERDICTS  # on several nodes its record is never plain
        if parent["phase"] != OUT:
            return Wait.FOR_VERDICTS if parent["patient"] and parent["waits"] else Wait.FOR_NOW
        if not parent["native_id"] or parent["gone"] or parent["doubtful"] or parent["bell"] is None:
            return Wait.FOR_NOW
        if not strict:  # any end will do only if no other run can follow it
            spec = fields.decode(parent["spec"])
            strict = parent["attempt"] <= spec.get("retries", 0) or bool(spec.get("restartable"))
        return [Need(entries.handle(parent), f"{'ok' if strict else 'any'}:{entries.claim(parent)}")]


def early(
    site: Site, group: int, most: int | None, closed: Collection[str]
) -> list[tuple[int, str, list[Need]]]:
    """Up to `most` of a group's waiting jobs, each with its request and its open parents.

    Those with a `closed` request are left out.
    """
    graph = _Graph(site)
    found: list[tuple[int, str, list[Need]]] = []
    patient = []
    checks = last = 0
    while (most is None or len(found) < most) and (
        page := site.journal.rows(_CANDIDATES, group, last, many(closed), entries.PAGE)
    ):
        for last, request in page:
            needs = graph.needs(last) if checks <= MAX_CHECKS else Wait.FOR_VERDICTS
            if isinstance(needs, list):
                checks += len(needs)
                if len(needs) > MAX_BATCHES and len({need.handle.token for need in needs}) > MAX_BATCHES:
                    needs = Wait.FOR_VERDICTS
            if needs is Wait.FOR_VERDICTS:
                patient.append((last,))
            elif isinstance(needs, list) and needs:
                found.append((last, request, needs))
                if len(found) == most:
                    break
    if patient:
        site.journal.each("UPDATE jobs SET patient = 1 WHERE pk = ?", patient)
    return found
