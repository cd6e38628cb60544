"""Chooses the scripts to copy at a submit: all but those that are installed, or that are to be read later."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from anybatch._client import lookup
from anybatch._journal import Journal
from anybatch._journal.rows import Phase
from anybatch._model import fields
from anybatch._spool import layout
from anybatch._spool.scripts import calls, copies
from anybatch._spool.scripts.copies import Wanted

_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin")
_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")
_SIGNS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")  # beside its `bin`
_FILES_REMEMBERED = 10_000


class ScriptFinder:
    """Finds the scripts of one call's jobs.

    Attributes:
        found: By the positions of their jobs.
    """

    def __init__(self) -> None:
        self.found: dict[int, Wanted] = {}
        self._distinct: dict[Wanted, Wanted] = {}  # so that the jobs of an array share one
        self._is_users_script = functools.lru_cache(_FILES_REMEMBERED)(_is_users_script)

    def add(self, position: int, job: Mapping[str, Any], setting: str | None = None) -> None:
        """A script that has a `setting` is copied wherever it is, as a scheduler would."""
        if "command" not in job or (call := calls.find(job)) is None:
            return
        path = os.path.join(job["cwd"], call.folder, call.typed)
        if not setting and not self._is_users_script(path, is_program=not call.interpreter):
            return
        if not setting and "inputs" in job and _is_among(path, set(_paths(job, job["inputs"]))):
            return
        is_execed = call.start == 0 and not isinstance(job["command"], str)
        wanted = Wanted(call, path, is_execed, setting)
        self.found[position] = self._distinct.setdefault(wanted, wanted)


def _is_users_script(path: str, *, is_program: bool) -> bool:
    if copies.read_script(path) is None or (is_program and not os.access(path, os.X_OK)):
        return False
    folder = os.path.dirname(os.path.normpath(path))
    if folder in _SYSTEM_FOLDERS or any(name in path for name in _PACKAGE_FOLDERS):
        return False
    signs = (f"{os.path.dirname(folder)}/{name}" for name in _SIGNS_OF_AN_ENVIRONMENT)
    return not (folder.endswith("/bin") and any(map(os.path.exists, signs)))


def to_keep(
    found: Mapping[int, Wanted], journal: Journal, spool: Path, specs: Iterable[str], parents: Iterable[int]
) -> dict[int, Wanted]:
    """Without a plugin's own, and those that a job of the call or an open ancestor is to write.

    Args:
        found: What a `ScriptFinder` has found.
        journal: Where the ancestors are.
        spool: The spool's folder.
        specs: The encoded fields of the call's jobs.
        parents: Their parents from earlier calls.
    """
    writers = (fields.decode(spec) for spec in specs if '"outputs"' in spec or '"stdout"' in spec)
    paths = {wanted.path for wanted in found.values()}
    places = {place for path in paths for place in _with_folders_above(path)}
    left_alone = {os.path.realpath(spool / layout.LABELS)}
    for jobs in (writers, _open_ancestors(journal, parents)):
        left_alone.update(path for job in jobs for path in _written_by(job) if path in places)
    paths = {path for path in paths if not _is_among(path, left_alone)}
    return {position: wanted for position, wanted in found.items() if wanted.setting or wanted.path in paths}


def _open_ancestors(journal: Journal, parents: Iterable[int]) -> Iterator[dict[str, Any]]:
    """Their fields."""
    seen_ids: set[str] = set()
    pks = set(parents)
    while pks:
        ids: set[str] = set()
        for job in journal.jobs.load(pks):
            if job.phase is not Phase.ENDED:
                yield (its_fields := job.submitted_fields())
                ids.update(its_fields.get("after", ()), its_fields.get("after_any", ()))
        pks = {pk for id in ids - seen_ids if lookup.is_id(journal, id) for pk in lookup.find(journal, id)}
        seen_ids |= ids


def _written_by(job: Mapping[str, Any]) -> Iterator[str]:
    yield from _paths(job, job.get("outputs", ()))
    if "stdout" in job:
        yield from _paths(job, [job["stdout"]])


def _paths(job: Mapping[str, Any], declared: Iterable[str]) -> Iterator[str]:
    return (os.path.normpath(os.path.join(job["cwd"], path)) for path in declared)


def _is_among(path: str, places: set[str]) -> bool:
    """Whether it is one of these, or inside one."""
    return not places.isdisjoint(_with_folders_above(path))


@functools.lru_cache(maxsize=1024)
def _with_folders_above(path: str) -> frozenset[str]:
    """As it is written, and with its links followed."""
    forms = Path(os.path.normpath(path)), Path(os.path.realpath(path))
    return frozenset(str(place) for form in forms for place in (form, *form.parents))
