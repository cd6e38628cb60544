"""Gives a group's jobs to its workers. They are entered as any batch is, and no scheduler is called.

A child goes out with its parents, so the workers need no client to finish a graph. One with a parent outside
the group stays unsent until that has ended.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import build, enter, unsent
from anybatch._engine.dispatch.batching import MAX_BATCH
from anybatch._engine.dispatch.outcomes import FilesDeleted, JobsChanged
from anybatch._engine.late_successes import settle_late_successes
from anybatch._journal import Journal
from anybatch._journal.batches import GivenUp
from anybatch._journal.rows import GroupRow, JobRow, Phase
from anybatch._journal.workers import Edge
from anybatch._model.request import resources_of
from anybatch._spool import files, for_workers, group_folder, layout, worker_program
from anybatch._spool.for_workers import Entry, Parent
from anybatch._spool.group_folder import Variables
from anybatch._spool.scripts.copies import KeptScripts
from anybatch._spool.worker.task import Need

_GATHER_SECONDS = 1.0  # so that jobs which come one by one, as retries do, share a batch
_NO_REQUEST = "{}"  # each of its jobs has its own


def publish(cluster: Cluster, group: GroupRow) -> None:
    """Publish all of the group's jobs that can go."""
    journal, after = cluster.journal, 0
    if 0 <= time.time() - (group.last_submit_at or 0) < _GATHER_SECONDS:
        return
    while pks := journal.workers.to_publish(group, after, MAX_BATCH):
        graph = _Graph(journal, group, pks)
        if graph.left_out:
            with journal.changing() as change:
                change.hold_for_parents(graph.left_out)
        rows = [job for job in journal.jobs.load(pks) if job.pk in graph.depths]
        outcome = files.despite_purges(partial(_publish, cluster, rows, graph)) if rows else None
        if isinstance(outcome, FilesDeleted):
            unsent.end_as_deleted(journal, (row.pk for row in rows), outcome.folder)
        if not isinstance(outcome, JobsChanged):
            after = pks[-1]


class _Graph:
    """Some jobs, with the barriers that they wait for. A parent's key is always lower than its child's.

    Attributes:
        edges: The open parents of each.
        depths: For those that can go, the longest chain of parents among them.
        left_out: The jobs with a parent that workers cannot see.
    """

    def __init__(self, journal: Journal, group: GroupRow, pks: Sequence[int]) -> None:
        self.edges: dict[int, list[Edge]] = defaultdict(list)
        self.barriers: set[int] = set()
        children = set(pks)
        while children:
            edges = journal.workers.open_edges(children)
            for edge in edges:
                self.edges[edge.child].append(edge)
            children = {edge.parent for edge in edges if edge.is_barrier and edge.parent in group.job_pks}
            children -= self.barriers
            self.barriers |= children
        self.depths: dict[int, int] = {}
        for pk in sorted([*pks, *self.barriers]):
            edges = self.edges.get(pk, [])
            if all(not edge.is_forced and (edge.token or edge.parent in self.depths) for edge in edges):
                self.depths[pk] = 1 + max((self.depths.get(edge.parent, 0) for edge in edges), default=0)
        self.left_out = [pk for pk in pks if pk not in self.depths]

    def parents(self, pk: int, token: str, slots: Mapping[int, int]) -> list[Parent]:
        """`slots` are those of the batch with this token, by key."""
        return [
            Parent(
                token if edge.parent in slots else edge.token or "",
                slots.get(edge.parent, edge.slot),
                bool(edge.must_succeed),
                may_retry=edge.attempt <= edge.retries,
            )
            for edge in self.edges.get(pk, ())
        ]


def _publish(
    cluster: Cluster, rows: list[JobRow], graph: _Graph
) -> enter.Entered | JobsChanged | FilesDeleted:
    journal, group = cluster.journal, rows[0].group
    if len(rows) + len(graph.barriers & graph.depths.keys()) < len(graph.depths):
        return JobsChanged()
    given_up = journal.batches.given_up(row.pk for row in rows if row.attempt > 1)
    if any(row.phase is not Phase.UNSENT for row in rows) or settle_late_successes(journal, given_up):
        return JobsChanged()
    with files.writing(group.spool):
        variables = group_folder.read_variables(group.spool, group.id)
    if variables is None:
        return FilesDeleted(layout.group_folder(group.spool, group.id))

    needs = {each: worker_program.need_of(resources_of(each)) for each in {row.request for row in rows}}
    kinds = {request: for_workers.kind_of(need) for request, need in needs.items()}
    rows.sort(key=lambda row: (kinds[row.request], graph.depths[row.pk]))
    outline = build.new_outline(cluster, rows[0].name, _NO_REQUEST, range(len(rows)), pack=0, throttle=None)
    spool = build.new_spool(cluster, group.spool, group.id, outline)

    def write() -> None:
        assert spool.event_log
        entries = _entries(rows, needs, graph, outline.token, variables, given_up)
        for_workers.write(spool.folder, spool.event_log, entries, cluster.capabilities, variables)

    return enter.write_and_enter(cluster, write, None, spool, outline, rows)


def _entries(
    rows: Sequence[JobRow],
    needs: Mapping[str | None, Need],
    graph: _Graph,
    token: str,
    variables: Variables,
    given_up: Iterable[GivenUp],
) -> list[Entry]:
    """`needs` are by request."""
    barriers = sorted(graph.barriers & graph.depths.keys())
    slots = {pk: slot for slot, pk in enumerate([*(row.pk for row in rows), *barriers])}
    earlier_of = {earlier.job_pk: earlier for earlier in given_up}
    scripts = KeptScripts(rows[0].group.spool, rows[0].group.id)
    entries = []
    for slot, row in enumerate(rows):
        job = build.job_to_run(slot, row, variables, scripts, (), earlier_of.get(row.pk))
        may_retry = row.attempt <= job.fields.get("retries", 0)
        entries.append(Entry(job, graph.parents(row.pk, token, slots), needs[row.request], may_retry))
    return entries + [Entry(None, graph.parents(pk, token, slots)) for pk in barriers]
