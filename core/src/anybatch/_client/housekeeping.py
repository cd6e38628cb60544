"""Each submit does a little to keep the spool small, so that this needs no process of its own."""

import contextlib
import time
from pathlib import Path

from anybatch._client import clean
from anybatch._client.context import Context
from anybatch._engine.cluster import Cluster
from anybatch._journal import Journal
from anybatch._spool import archive, files, layout
from anybatch.errors import AnybatchError

FOLD_AFTER_SECONDS = 3600.0  # by then the scheduler has long finished with a job that has ended

_BUDGET_SECONDS = 0.5  # a group that is begun is finished
_PAUSE_SECONDS = 60.0  # for a program that submits all the time
_PAGE = 20  # groups, or series of them


def do_some(context: Context, cluster: Cluster) -> None:
    """Remove expired groups, and fold ended ones. A failure leaves the rest to a later submit."""
    now = time.monotonic()
    if now < context.next_housekeeping:
        return
    context.next_housekeeping, deadline = now + _PAUSE_SECONDS, now + _BUDGET_SECONDS
    with contextlib.suppress(OSError, AnybatchError):
        if age := cluster.config.expire_after:
            _expire(context.journal, cluster.site.key, time.time() - age.total_seconds(), deadline)
        _fold(context.journal, deadline)
    if time.monotonic() > deadline:
        context.next_housekeeping = 0.0


def _expire(journal: Journal, site: str, ended_before: float, deadline: float) -> None:
    """Only this site's, since a home may be shared with one that has other rules."""
    while time.monotonic() < deadline:
        if not clean.clean(journal, journal.groups.expired(site, ended_before, _PAGE), dry_run=False):
            return


def _fold(journal: Journal, deadline: float) -> None:
    """Large groups stay as they are: they would hold a submit up, and their jobs share the cost."""
    mark = Path(journal.folder, "folded")  # holds the end of the last group that was folded
    try:
        after = float(mark.read_text())
    except (FileNotFoundError, ValueError):
        after = 0.0
    while ended := journal.groups.ended_between(after, time.time() - FOLD_AFTER_SECONDS, _PAGE):
        for group, _ in ended:
            if group.size <= layout.SHARD and not group.workers:
                with contextlib.suppress(OSError):  # as for a spool that this host cannot write
                    archive.fold(group.spool, group.id)
        _, after = ended[-1]
        files.write(mark, repr(after))
        if time.monotonic() > deadline:
            return
