"""Job ids, `CLUSTER.PROC`: the constraints that name them, and the ads that belong to them.

Every constraint and every match includes the batch's token, so a reused id is never taken for ours.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from anybatch import Handle, UnreadableError
from anybatch_htcondor import _ads
from anybatch_htcondor._ads import TOKEN, Ad

MAX_PER_COMMAND = 500  # jobs or clusters
_QUOTED_CHARACTERS = 300


class Key(NamedTuple):
    """Identifies a job or a cluster. `id` is `CLUSTER.PROC` for a job, and `CLUSTER` for a cluster."""

    token: str
    id: str


def job_ids(cluster: str, size: int) -> list[str]:
    """Return the ids of all jobs in a cluster."""
    return [f"{cluster}.{proc}" for proc in range(size)]


def cluster(job_id: str) -> str:
    """Return the ClusterId in a job's id."""
    return job_id.partition(".")[0]


def proc(job_id: str) -> int:
    """Return the ProcId in a job's id, which is the job's index in its batch."""
    return int(job_id.partition(".")[2])


def chunks(handles: Sequence[Handle]) -> Iterator[Sequence[Handle]]:
    """Split handles into as many as one command may name."""
    for start in range(0, len(handles), MAX_PER_COMMAND):
        yield handles[start : start + MAX_PER_COMMAND]


def constraint(handles: Iterable[Handle]) -> str:
    """Return a ClassAd expression that matches these jobs and no others."""
    procs_by_cluster = defaultdict(list)
    for handle in handles:
        procs_by_cluster[Key(handle.token, cluster(handle.id))].append(str(proc(handle.id)))
    terms = []
    for key, procs in procs_by_cluster.items():
        members = ",".join(procs)
        terms.append(f'ClusterId=={key.id} && {TOKEN}=="{key.token}" && member(ProcId,{{{members}}})')
    return " || ".join(terms)


def cluster_key(ad: Ad) -> Key | None:
    """Return an ad's token and cluster, if they can be read."""
    token = _ads.text(ad, TOKEN)
    cluster_id = _ads.integer(ad, "ClusterId")
    if token is None or cluster_id is None:
        return None
    return Key(token, str(cluster_id))


def job_key(ad: Ad) -> Key | None:
    """Return an ad's token and job id, if they can be read."""
    key = cluster_key(ad)
    proc_id = _ads.integer(ad, "ProcId")
    if key is None or proc_id is None:
        return None
    return Key(key.token, f"{key.id}.{proc_id}")


def clusters_in(ads: Iterable[Ad]) -> list[str]:
    """Return the cluster of each ad that can be identified."""
    return [key.id for key in map(cluster_key, ads) if key]


def match_jobs(handles: Iterable[Handle], ads: Sequence[Ad]) -> dict[Handle, Ad]:
    """Give each handle the ad of its job, if that is listed."""
    keys = {handle: Key(handle.token, handle.id) for handle in handles}
    return _match(keys, ads, job_key)


def match_clusters(handles: Iterable[Handle], ads: Sequence[Ad]) -> dict[Handle, Ad]:
    """Give each handle the ad of its cluster, if that is listed."""
    keys = {handle: Key(handle.token, cluster(handle.id)) for handle in handles}
    return _match(keys, ads, cluster_key)


def _match(
    keys: dict[Handle, Key], ads: Sequence[Ad], key_of: Callable[[Ad], Key | None]
) -> dict[Handle, Ad]:
    """Pair handles and ads. Raise if a handle has no ad, and one with an unreadable id could be its own."""
    listed = {key_of(ad): ad for ad in ads}
    unmatched_tokens = {key.token for key in keys.values() if key not in listed}
    if unmatched_tokens:
        for ad in ads:
            token = ad.get(TOKEN)
            if key_of(ad) is None and (not isinstance(token, str) or token in unmatched_tokens):
                raise unreadable_id(ad)
    return {handle: listed[key] for handle, key in keys.items() if key in listed}


def unreadable_id(ad: Ad) -> UnreadableError:
    """Return the error for an ad whose token or id cannot be read."""
    attributes = {name: ad.get(name) for name in _ads.ID_ATTRIBUTES.split(",")}
    quoted = json.dumps(attributes)[:_QUOTED_CHARACTERS]
    return UnreadableError(f"condor_q or condor_history gave an id that cannot be read: {quoted}")
