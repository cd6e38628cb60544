"""What people see of a batch in the scheduler's own listings: its name, its indices and its comment. Pure."""

import os
import re
from collections.abc import Sequence
from urllib.parse import quote

from anybatch._model.values import Capabilities
from anybatch._spool.protocol import JobToRun

_NAME_LENGTH = 24  # of the job's own name in the scheduler's
_PATH_LENGTH = 450  # Slurm refuses a comment of more than 1,024 characters


def name(job_name: str, token: str, capabilities: Capabilities) -> str:
    """One that is legal on every scheduler, and still tells which job it is."""
    legal = re.sub(r"[^A-Za-z0-9]+", "_", job_name)
    if not capabilities.name_first:
        return f"{token}-{legal[:_NAME_LENGTH]}".rstrip("_-")
    legal = legal.lstrip("_")
    if not legal[:1].isalpha():  # which Grid Engine and PBS insist on
        legal = f"job_{legal}"
    return f"{legal[:_NAME_LENGTH].rstrip('_')}-{token}"


def index_ranges(indices: Sequence[int], capabilities: Capabilities) -> tuple[range, ...]:
    """An array's indices as ranges, or none if the scheduler cannot take them."""
    if len(indices) <= 1 or indices[0] < capabilities.first_index or indices[-1] > capabilities.max_index:
        return ()
    ranges: list[range] = []
    for index in indices:
        last = ranges[-1] if ranges else None
        if last and index <= last[-1]:
            return ()
        if last and (len(last) == 1 or index - last[-1] == last.step):
            ranges[-1] = range(last.start, index + 1, index - last[-1])
        else:
            ranges.append(range(index, index + 1))
    return tuple(ranges) if len(ranges) <= capabilities.index_ranges else ()


def comment(jobs: Sequence[JobToRun]) -> str:
    """The paths are the first job's."""
    first = jobs[0]
    which = first.id if len(jobs) == 1 else f"{first.id} and {len(jobs) - 1} more"
    if first.index < 0:
        which = f"workers of {first.id.partition('.')[0]}"
    return f"anybatch {which}: cwd={_path(first.fields['cwd'])} stdout={_path(first.streams.stdout)}"


def _path(path: str) -> str:
    """Escaped as in a URL, so that no scheduler reads anything in it as a list, a macro or a line's end."""
    escaped = quote(os.fsencode(path), safe="/+@:=")
    return escaped if len(escaped) <= _PATH_LENGTH else f"...{escaped[-_PATH_LENGTH:]}"
