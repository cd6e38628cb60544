"""Job ids, `CLUSTER.PROC`: the constraints that name them, and the ads that belong to them."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from anybatch import Handle, UnreadableError
from anybatch_htcondor import _ads
from anybatch_htcondor._ads import Ad
from anybatch_htcondor._description import TOKEN

CHUNK = 500  # jobs or clusters in one command


def of_cluster(number: str, size: int) -> list[str]:
    return [f"{number}.{index}" for index in range(size)]


def cluster(handle: Handle) -> str:
    return handle.id.partition(".")[0]


def proc(handle: Handle) -> int:
    return int(handle.id.partition(".")[2])


def chunks(handles: Sequence[Handle]) -> Iterator[Sequence[Handle]]:
    return (handles[start : start + CHUNK] for start in range(0, len(handles), CHUNK))


def terms(handles: Iterable[Handle]) -> list[str]:
    """Constraints that together match these jobs and no others."""
    procs = defaultdict(list)
    for handle in handles:
        procs[handle.token, cluster(handle)].append(str(proc(handle)))
    return [
        f'ClusterId=={number} && {TOKEN}=="{token}" && member(ProcId,{{{",".join(members)}}})'
        for (token, number), members in procs.items()
    ]


def clusters(ads: Iterable[Ad]) -> list[str]:
    return [found[1] for ad in ads if (found := _ads.cluster_of(ad))]


def match(handles: Iterable[Handle], ads: Sequence[Ad]) -> dict[Handle, Ad]:
    return pair({h: (h.token, h.id) for h in handles}, ads, _ads.job_of)


def pair(
    keys: dict[Handle, tuple[str, str]], ads: Sequence[Ad], key_of: Callable[[Ad], tuple[str, str] | None]
) -> dict[Handle, Ad]:
    """Each handle's ad. A handle has none only if no ad that cannot be identified could be its own."""
    listed = {key_of(ad): ad for ad in ads}
    if missing := {h.token for h, key in keys.items() if key not in listed}:
        for ad in ads:
            token = ad.get(TOKEN)
            if key_of(ad) is None and (not isinstance(token, str) or token in missing):
                raise unidentified(ad)
    return {h: listed[key] for h, key in keys.items() if key in listed}


def unidentified(ad: Ad) -> UnreadableError:
    ids = {name: ad.get(name) for name in _ads.ID_ATTRIBUTES.split(",")}
    return UnreadableError(
        f"condor_q or condor_history gave an id that cannot be read: {json.dumps(ids)[:300]}"
    )
