"""Groups whose site is a cluster's name with no controller, as all were in format 1.

Any cluster of that name may have them. The wrong one would call their jobs `lost`, so a client takes over
only those that its scheduler lists, or in which no job is unaccounted for.
"""

import enum
import threading
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from anybatch._config import Config
from anybatch._engine import job_files
from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow
from anybatch._model import log
from anybatch._model.values import Handle
from anybatch._plugins.backend import load_backend
from anybatch.errors import AnybatchError

_PAUSE_SECONDS = 60.0  # before the scheduler is asked about the same groups again
_OUTAGE_PAUSE_SECONDS = 10.0


class _Evidence(enum.Enum):
    LISTED = enum.auto()  # the scheduler knows one of its jobs
    NONE_NEEDED = enum.auto()  # each of its jobs is unsent, or is known to have ended
    MISSING = enum.auto()  # it has a job that may be alive, and is not here


class _Elements(NamedTuple):
    """A group's open elements: all, and those with a job whose record shows no end."""

    handles: list[Handle]
    without_end: list[Handle]


class Namesakes:
    """Finds out which of those groups are this cluster's."""

    def __init__(self, backend: str, config: Config, journal: Journal) -> None:
        self._backend = backend
        self._config = config
        self._journal = journal
        self._lock = threading.Lock()
        self._ask_at = 0.0  # on the monotonic clock

    def adopt(self, bare_key: str, key: str) -> bool:
        """Move this cluster's groups from one key to the other. Return whether none is left behind."""
        groups = self._groups_at(bare_key)
        if not groups:
            return True
        with self._lock:
            if time.monotonic() < self._ask_at:
                return False
            self._ask_at = time.monotonic() + _OUTAGE_PAUSE_SECONDS
        elements = self._elements(bare_key, groups)
        try:
            evidence = self._ask(elements)
        except AnybatchError as error:
            log.event("not_adopted", site=bare_key, error=str(error))
            return False
        self._ask_at = time.monotonic() + _PAUSE_SECONDS

        accepted = {_Evidence.LISTED}
        found = set(evidence.values())
        if _Evidence.LISTED in found or _Evidence.MISSING not in found:  # or all signs point elsewhere
            accepted.add(_Evidence.NONE_NEEDED)
        ours = {pk for pk, kind in evidence.items() if kind in accepted}
        if ours:
            with self._journal.transaction():
                self._journal.sites.register(key)
                unclaimed = self._groups_at(bare_key)  # another cluster's client may have been quicker
                self._journal.groups.move_to_site([group for group in unclaimed if group.pk in ours], key)
        return len(ours) == len(groups)

    def _groups_at(self, key: str) -> list[GroupRow]:
        """Those that are open, or that owe their scheduler a cancel."""
        journal, profile = self._journal, self._config.profile
        groups = {group.pk: group for group in journal.groups.open_at(key, profile)}
        for group in journal.groups.owing_cancels():
            if (group.site, group.profile) == (key, profile):
                groups[group.pk] = group
        return list(groups.values())

    def _elements(self, key: str, groups: Sequence[GroupRow]) -> dict[int, _Elements]:
        elements = {group.pk: _Elements([], []) for group in groups}
        for batch in self._journal.batches.pollable(key):
            if of_group := elements.get(batch.group.pk):
                for jobs in self._journal.jobs.alike(batch):
                    handles = job_files.handles(batch, jobs.elements(batch)).values()
                    of_group.handles.extend(handles)
                    if not jobs.doubtful:
                        of_group.without_end.extend(handles)
        for cancel in self._journal.batches.deliverable_cancels(key):
            if of_group := elements.get(cancel.batch.group.pk):
                of_group.handles.extend(job_files.handles_to_cancel([cancel]))
        return elements

    def _ask(self, elements: Mapping[int, _Elements]) -> dict[int, _Evidence]:
        backend = load_backend(self._backend, self._config, policies=False)
        listed = backend.monitor(list({handle for each in elements.values() for handle in each.handles}))
        evidence = {pk: _Evidence.LISTED for pk, each in elements.items() if listed.keys() & each.handles}
        others = {pk: each.without_end for pk, each in elements.items() if pk not in evidence}
        # That an end is known does not show whose job it was: a backend may read it from the spool.
        ends = backend.exit_info(list({handle for handles in others.values() for handle in handles}))
        for pk, handles in others.items():
            has_ended = all(handle in ends for handle in handles)
            evidence[pk] = _Evidence.NONE_NEEDED if has_ended else _Evidence.MISSING
        return evidence
