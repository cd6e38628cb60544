"""Job ids: `17` for a plain job and `17[2]` for an element of an array."""

import re
from collections.abc import Iterable
from typing import Protocol, TypeVar

from anybatch import Handle, SpecError

# Neither part may be 0. To LSF, job 0 means all of the user's jobs, and index 0 the whole array.
NUMBER_PATTERN = "[1-9][0-9]{0,17}"
_INDEX_PATTERN = "[1-9][0-9]{0,9}"
ID_PATTERN = rf"(?P<number>{NUMBER_PATTERN})(?:\[(?P<index>{_INDEX_PATTERN})\])?"

_ID = re.compile(ID_PATTERN)
_INDEX_IN_NAME = re.compile(rf"\[{_INDEX_PATTERN}\]$")

NO_INDEX = 0  # stands for the index of a plain job
# The server is asked once for each id, so more elements than this are asked about as a whole array.
_MAX_SINGLE_ELEMENTS = 8


class _ListedJob(Protocol):
    @property
    def id(self) -> str: ...

    def has_token(self, token: str) -> bool: ...


_Job = TypeVar("_Job", bound=_ListedJob)


def is_valid(job_id: str) -> bool:
    return bool(_ID.fullmatch(job_id))


def number_of(job_id: str) -> str:
    """Return the id without its index."""
    return _parse(job_id)["number"]


def elements(number: str, size: int) -> list[str]:
    """Return the ids of an array's elements."""
    return [f"{number}[{index}]" for index in range(1, size + 1)]


def from_columns(job_id: str, name: str) -> str:
    """Return the id of a row of `bjobs`, which by default shows an index only at the end of the name."""
    index = _INDEX_IN_NAME.search(name)
    if index and "[" not in job_id:
        return job_id + index[0]
    return job_id


def indices_by_number(job_ids: Iterable[str]) -> dict[str, list[int]]:
    """Return the sorted indices under each job number, lowest number first. A plain job has `[NO_INDEX]`."""
    indices: dict[str, set[int]] = {}
    for job_id in job_ids:
        parts = _parse(job_id)
        indices.setdefault(parts["number"], set()).add(int(parts["index"] or NO_INDEX))
    return {number: sorted(indices[number]) for number in sorted(indices, key=int)}


def numbers(job_ids: Iterable[str]) -> list[str]:
    """Return the distinct job numbers, lowest first. A number selects a whole array."""
    return list(indices_by_number(job_ids))


def covering(job_ids: Iterable[str]) -> list[str]:
    """Return few ids that select these jobs, and perhaps the rest of their arrays."""
    selectors = []
    for number, indices in indices_by_number(job_ids).items():
        if NO_INDEX in indices or len(indices) > _MAX_SINGLE_ELEMENTS:
            selectors.append(number)
        else:
            selectors += [f"{number}[{index}]" for index in indices]
    return selectors


def exactly(job_ids: Iterable[str]) -> list[str]:
    """Return few ids and ranges, such as `17[2-5]`, that select these jobs and no others."""
    selectors = []
    for number, indices in indices_by_number(job_ids).items():
        if NO_INDEX in indices:
            selectors.append(number)
            continue
        for run in _consecutive_runs(indices):
            selectors.append(f"{number}[{run[0]}-{run[-1]}]" if len(run) > 1 else f"{number}[{run[0]}]")
    return selectors


def match_handles(handles: Iterable[Handle], jobs: Iterable[_Job]) -> dict[Handle, _Job]:
    """Return each handle's job. LSF reuses ids, so the job must also show the handle's token."""
    jobs_by_id: dict[str, list[_Job]] = {}
    for job in jobs:
        jobs_by_id.setdefault(job.id, []).append(job)
    matched = {}
    for handle in handles:
        for job in jobs_by_id.get(handle.id, ()):
            if job.has_token(handle.token):
                matched[handle] = job
    return matched


def names_log(long_output: str, token: str) -> bool:
    """Return whether a job's log is in this batch's folder: by `-e`, or by the script's own first lines."""
    return bool(re.search(rf"(Error File <|exec 2>>\$')[^>']*/{re.escape(token)}/log[>']", long_output))


def _parse(job_id: str) -> re.Match[str]:
    parts = _ID.fullmatch(job_id)
    if not parts:
        raise SpecError(f"{job_id!r:.80} is not an LSF job id")
    return parts


def _consecutive_runs(indices: list[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for index in indices:
        if runs and index == runs[-1][-1] + 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    return runs
