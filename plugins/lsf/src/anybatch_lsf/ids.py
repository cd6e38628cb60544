"""Native ids: `17` for a plain job and `17[2]` for an element of an array."""

import re
from collections.abc import Iterable
from itertools import groupby

from anybatch import SpecError

# To LSF, 0 means all of the user's jobs, and index 0 the whole array.
_ID = re.compile(r"([1-9][0-9]{0,17})(?:\[([1-9][0-9]{0,9})\])?")
_INDEX_IN_NAME = re.compile(r"\[([1-9][0-9]{0,9})\]$")

# The server is asked once for each word, so more elements than this are asked about as a whole array.
_FEW = 8


def split(job: str) -> tuple[str, int]:
    """The job's number, and its index or 0."""
    if not (match := _ID.fullmatch(job)):
        raise SpecError(f"{job!r:.80} is not an LSF job id")
    return match[1], int(match[2] or 0)


def elements(number: str, size: int) -> list[str]:
    """The ids of an array."""
    return [f"{number}[{index}]" for index in range(1, size + 1)]


def of_row(number: str, name: str) -> str:
    """The id of a row of `bjobs`, which shows an index only at the end of the name unless told otherwise."""
    index = _INDEX_IN_NAME.search(name)
    return number + index[0] if index and "[" not in number else number


def by_array(jobs: Iterable[str]) -> dict[str, list[int]]:
    """The sorted indices under each number, in the order of the numbers. A plain job has `[0]`."""
    groups: dict[str, set[int]] = {}
    for number, index in map(split, jobs):
        groups.setdefault(number, set()).add(index)
    return {number: sorted(groups[number]) for number in sorted(groups, key=int)}


def covering(jobs: Iterable[str]) -> list[str]:
    """Few words that select these jobs, and perhaps the rest of their arrays."""
    words = []
    for number, indices in by_array(jobs).items():
        words += [number] if 0 in indices or len(indices) > _FEW else [f"{number}[{i}]" for i in indices]
    return words


def exactly(jobs: Iterable[str]) -> list[str]:
    """Few words that select these jobs and no others."""
    words = []
    for number, indices in by_array(jobs).items():
        if 0 in indices:
            words.append(number)
            continue
        for _, run in groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
            first, *rest = (index for _, index in run)
            words.append(f"{number}[{first}-{rest[-1]}]" if rest else f"{number}[{first}]")
    return words
