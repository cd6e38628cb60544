"""Learn how jobs ended: from `bjobs -l`, and from `bhist -l` where that is not enough."""

import re
from collections.abc import Sequence
from dataclasses import replace

from anybatch import ConfigError, ExitInfo, Handle, Reply, State, UnavailableError
from anybatch_lsf import _errors, _ids
from anybatch_lsf._accounting import events, records
from anybatch_lsf._accounting.records import Record
from anybatch_lsf._cluster import Cluster
from anybatch_lsf._site import Site
from anybatch_lsf._status import formats, states

_NO_HISTORY = re.compile("No matching job found|No such file or directory|Permission denied")


def exit_infos(cluster: Cluster, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
    """Return how each job ended, for those that have ended and that LSF remembers."""
    listed = _from_bjobs(cluster, handles)
    infos = {}
    for handle, record in listed.items():
        if info := _listed_exit_info(record, handle, cluster.site):
            infos[handle] = info

    needs_history = []
    for handle in handles:
        # Outside IBM LSF only the history tells a cancel from another end.
        if handle not in listed or (handle in infos and not cluster.site.is_ibm):
            needs_history.append(handle)
    try:
        histories = _from_bhist(cluster, needs_history)
    except UnavailableError:
        certain = {handle: infos[handle] for handle in infos.keys() - needs_history}
        if not certain:
            raise
        return certain

    for handle, record in histories.items():
        from_history = events.exit_info(record.text, handle.submitted)
        if from_history is None:
            continue
        if handle not in infos:
            infos[handle] = from_history
        elif from_history.state is State.CANCELLED:
            infos[handle] = replace(infos[handle], state=State.CANCELLED, reason=from_history.reason)
    return infos


def bhist(cluster: Cluster, arguments: Sequence[str], timeout: float | None = None) -> list[Record]:
    """Run `bhist -l`. Return no records where it is switched off, or the event files are out of reach."""
    files = cluster.options.history_files
    if not files:
        return []
    try:
        reply = cluster.query(["bhist", "-l", "-n", str(files), *arguments], timeout)
    except ConfigError:  # bhist is not installed here
        return []
    found = records.parse(reply.stdout)
    if not found and _NO_HISTORY.search(reply.stdout + reply.stderr):
        return []
    if not found or reply.returncode or not all(record.complete for record in found):
        raise _errors.query_error(reply)
    return found


def _listed_exit_info(record: Record, handle: Handle, site: Site) -> ExitInfo | None:
    """Return how a job of `bjobs -l` ended, if its events and its status agree that it has."""
    silent_memory_kills = site.dialect == "volclava" and site.enforces_memory
    info = events.exit_info(record.text, handle.submitted, silent_memory_kills=silent_memory_kills)
    if info and record.stat and states.status(record.stat, info.reason).state.ended:
        return info
    return None


def _from_bjobs(cluster: Cluster, handles: Sequence[Handle]) -> dict[Handle, Record]:
    all_records: list[Record] = []
    for chunk in cluster.chunks(_ids.covering(handle.id for handle in handles)):
        reply = cluster.query(["bjobs", "-l", *chunk])
        found = records.parse(reply.stdout)
        _check_complete(reply, chunk, found)
        all_records += found
    return _ids.match_handles(handles, all_records)


def _check_complete(reply: Reply, asked: Sequence[str], found: Sequence[Record]) -> None:
    """Raise unless each id that was asked for has a complete record, or is called unknown."""
    answered = formats.not_found(reply)
    for record in found:
        answered |= {record.id, _ids.number_of(record.id)}
    if not answered:
        raise _errors.query_error(reply)
    lacking = [job_id for job_id in asked if answered.isdisjoint({job_id, _ids.number_of(job_id)})]
    lacking += [record.id for record in found if not record.complete]
    if lacking:
        raise _errors.query_error(reply, f"no whole record of job {lacking[0]}")


def _from_bhist(cluster: Cluster, handles: Sequence[Handle]) -> dict[Handle, Record]:
    all_records: list[Record] = []
    for chunk in cluster.chunks(_ids.covering(handle.id for handle in handles)):
        all_records += bhist(cluster, chunk)
    return _ids.match_handles(handles, all_records)
