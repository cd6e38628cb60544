"""Job ids: a batch's number, and in an array a dot and the index."""

from collections import defaultdict
from collections.abc import Sequence

from anybatch import Handle
from anybatch_local._protocol import Element

_NO_BATCH = ""  # a number that no batch has


def job_ids(batch_number: int, size: int) -> list[str]:
    """Return the ids of a batch's jobs."""
    if size == 1:
        return [str(batch_number)]
    return [f"{batch_number}.{index}" for index in range(size)]


def split(job_id: str) -> tuple[str, int]:
    """Return the batch's number and the index. An id that is not of our making matches no batch."""
    batch_number, _, index = job_id.partition(".")
    if not index:
        return batch_number, 0
    if index.isdecimal():
        return batch_number, int(index)
    return _NO_BATCH, 0


def elements(handles: Sequence[Handle]) -> list[Element]:
    """Return these jobs as a request names them."""
    return [Element(handle.token, *split(handle.id)) for handle in handles]


def group_by_token(handles: Sequence[Handle]) -> dict[str, list[Handle]]:
    """Return the handles of each batch."""
    groups = defaultdict(list)
    for handle in handles:
        groups[handle.token].append(handle)
    return groups
