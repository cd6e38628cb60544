"""Finds the jobs that a script's dependencies name."""

import fnmatch
from collections.abc import Iterable

from anybatch._client import lookup, native_ids
from anybatch._client.job_scripts.dialects import MARKERS
from anybatch._engine.cluster import Cluster
from anybatch._model.directives import Dependency, Script
from anybatch._model.values import State
from anybatch.errors import SpecError

_OPEN = [state for state in State if not state.ended]


def ids(cluster: Cluster, dependency: Dependency) -> list[str] | None:
    """Our ids for it, or `None` if it is the id of none of our jobs."""
    journal, target = cluster.journal, dependency.target
    if lookup.is_id(journal, target):
        return [target]
    if dependency.is_name:
        return _ids(cluster, _named(cluster, dependency))
    if not native_ids.at(cluster, native_ids.submissions(journal, target)):
        id = lookup.id_in_file_name(journal, target)
        return [id] if id else None
    return _ids(cluster, native_ids.find(journal, target, lambda: cluster))


def was_ours(cluster: Cluster, dependency: Dependency) -> bool:
    """Whether one of our jobs has had just this name."""
    return bool(cluster.journal.tries.with_name(dependency.target.encode(errors="replace")))


def _named(cluster: Cluster, dependency: Dependency) -> Iterable[int]:
    """A scheduler forgets the jobs that have ended. But a failure must not be missed for being quick."""
    jobs, pattern = cluster.journal.jobs, dependency.target.replace("[", "[[]")
    open_jobs = jobs.load(jobs.matching(None, _OPEN, backend=cluster.name))
    found = {job.pk for job in open_jobs if fnmatch.fnmatchcase(job.name, pattern)}
    if dependency.must_succeed:
        found.update(cluster.journal.tries.with_name(dependency.target.encode(errors="replace")))
    return sorted(found)


def _ids(cluster: Cluster, pks: Iterable[int]) -> list[str]:
    return [id for _, id in cluster.journal.jobs.ids(list(pks))]


def words_for_stranger(cluster: Cluster, id: str, option: str) -> list[str]:
    """For the id of a job that anybatch did not submit, what the backend makes of this option of a script."""
    if cluster.name not in MARKERS or ids(cluster, Dependency(id)) is not None:
        return []
    try:
        reading = cluster.backend.read_script(Script(f"{MARKERS[cluster.name]} {option}\n"))
    except SpecError:  # it is a name, or not this scheduler's option
        return []
    directives = reading.directives if reading else ()
    return [word for directive in directives for parent in directive.after for word in parent.native]
