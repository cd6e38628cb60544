"""From the scheduler's own id to our jobs.

Schedulers reuse ids, and each counts for itself. So an id counts only for the cluster that new jobs go to,
and only if it can mean one submission alone.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from anybatch._engine.cluster import Cluster
from anybatch._journal import Journal
from anybatch._journal.rows import BatchRow
from anybatch._spool import batch_log
from anybatch._spool.batch_log import Manifest
from anybatch.errors import SpecError

# 64, 64_3, 64.3, 64[3], 64[] and 64_[3-9,12%2], each perhaps with a server's name after it.
_NUMBERED = re.compile(
    r"(?P<number>[0-9]+)"
    r"(?:[_.](?P<bare>[0-9][-0-9:,]*)|_?\[(?P<listed>[-0-9:,]*)(?:%[0-9]+)?\])?"
    r"(?:[.@](?P<server>[A-Za-z][\w.@:-]*))?"
)
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18})(?::([1-9][0-9]{0,17}))?)?")
_LONGEST_ID = 2000
_MOST_NAMED = 5
_OVERTAKING_SECONDS = 3600  # submits that are closer may have reached the scheduler in either order


class _Parts(NamedTuple):
    """An id with a job's number. With no `indices` it is a plain job, or a whole array."""

    number: str
    indices: list[range]
    server: list[str]

    def includes(self, element: "_Parts") -> bool:
        """A server's name may be given in full, in part or not at all."""
        same_server = all(ours == theirs for ours, theirs in zip(self.server, element.server, strict=False))
        if self.number != element.number or not same_server:
            return False
        return not self.indices or any(own[0] in each for own in element.indices for each in self.indices)


def _parse(id: str) -> _Parts | None:
    match = _NUMBERED.fullmatch(id)
    if match is None:
        return None
    indices = []
    if text := match["bare"] or match["listed"]:
        for part in text.split(","):
            if not (bounds := _RANGE.fullmatch(part)):
                return None
            first, last, step = bounds.groups()
            indices.append(range(int(first), int(last or first) + 1, int(step or 1)))
    return _Parts(match["number"], indices, match["server"].split(".") if match["server"] else [])


class Submission(NamedTuple):
    """The jobs of one batch that an id names."""

    batch: BatchRow
    pks: list[int]


def submissions(journal: Journal, text: str) -> list[Submission]:
    """All that any scheduler has given this id, or lists under this name, the latest first."""
    if len(text) > _LONGEST_ID or not text.isascii():
        return []
    typed = _parse(text)
    by_batch: dict[int, dict[int, str]] = {}
    for batch_pk, element, id in journal.batches.elements_starting(typed.number if typed else text):
        if id == text or (typed and (own := _parse(id)) and typed.includes(own)):
            by_batch.setdefault(batch_pk, {})[element] = id
    for batch_pk, element, id in [] if typed else journal.batches.elements_named(text):
        by_batch.setdefault(batch_pk, {})[element] = id
    batches = journal.batches.by_pk(by_batch)
    found = [Submission(batches[pk], _jobs(journal, batches[pk], by_batch[pk])) for pk in sorted(batches)]
    return [each for each in reversed(found) if each.pks]


def _jobs(journal: Journal, batch: BatchRow, ids: Mapping[int, str]) -> list[int]:
    """`ids` are by element. Only the manifest knows of a job that was taken back, as by `update`."""
    group = batch.group
    pks = set(journal.jobs.with_native_ids(group, ids.values()))
    if group.workers:  # all of them stand for the group, and some for the jobs that they have taken
        everything = journal.tries.visible([group.pk]) if len(ids) == group.workers else ()
        return sorted(pks.union(*everything))
    manifest = None if batch.number is None else batch_log.read(group.spool, group.id, batch.number)
    if isinstance(manifest, Manifest) and manifest.token == batch.token:
        for slot, position in enumerate(manifest.positions):
            if slot // batch.jobs_per_element in ids:
                pks.add(group.first_job + position)
    return sorted(pks)


def at(cluster: Cluster, found: list[Submission]) -> list[Submission]:
    """Those of this cluster. During an outage its site may be unknown, and then all of its backend."""
    of_backend = [each for each in found if each.batch.group.backend == cluster.name]
    if of_backend and cluster.can_connect():
        return [each for each in of_backend if cluster.site.matches(each.batch.group.site)]
    return of_backend


def find(journal: Journal, text: str, cluster: Callable[[], Cluster]) -> list[int]:
    """The keys of the jobs with this id, if any has had it. It raises if it may mean others."""
    anywhere = submissions(journal, text)
    if not anywhere:
        return []
    here = at(cluster(), anywhere)
    if not here:
        raise SpecError(
            f"no job has the id {text:.80} on this {cluster().name} cluster. Elsewhere it is "
            f"{describe(journal, anywhere)}: if you mean that, give that id"
        )
    if len(here) > 1:
        raise SpecError(
            f"the scheduler has used the id {text:.80} more than once, for {describe(journal, here)}: "
            "give one of those ids"
        )
    if _may_be_reused(journal, here[0], text):
        raise SpecError(
            f"the scheduler has begun its ids anew since {text:.80} was {describe(journal, here)}, "
            "so it may be another job's now: if you mean that one, give its id"
        )
    return here[0].pks


def _may_be_reused(journal: Journal, found: Submission, text: str) -> bool:
    """Whether it has left the queue, and a later job got a lower number. Others' jobs are unknown to us."""
    typed, batch = _parse(text), found.batch
    if typed is None or batch.open_jobs:
        return False
    later = journal.batches.first_ids_since(batch.group.site, batch.submitted + _OVERTAKING_SECONDS)
    return any((parts := _parse(id)) and int(parts.number) < int(typed.number) for id in later)


def describe(journal: Journal, found: list[Submission]) -> str:
    """Our ids for them, with their names and sites."""
    named = []
    for each in found[:_MOST_NAMED]:
        for job in journal.jobs.load(each.pks[:1]):
            id = job.id if len(each.pks) == 1 else job.group.id
            named.append(f"{id} ({job.name}, at {job.group.site})")
    return " and ".join(named)
