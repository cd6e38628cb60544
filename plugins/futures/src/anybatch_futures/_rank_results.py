"""Finds what the ranks of a job have left. `_node/ranks.py` describes the files."""

import glob
import os
from pathlib import Path

from anybatch_futures._node import files, ranks
from anybatch_futures._node.files import StoredOutcome


def of_attempt(folder: Path) -> list[StoredOutcome] | None:
    """The first failure alone, or else the outcome of every rank in order, or `None` if one is missing."""
    try:
        names = set(os.listdir(folder))  # which makes NFS look again
        if ranks.FAILED in names:
            return [files.load(folder / ranks.FAILED)[1]]
        count, first = files.load(folder / "0.result")
        if not names.issuperset(f"{number}.result" for number in range(count)):
            return None
        return [first, *(files.load(folder / f"{number}.result")[1] for number in range(1, count))]
    except OSError:
        return None


def latest(
    result_path: Path, job_id: str | None = None, *, returned: bool = False
) -> list[StoredOutcome] | None:
    """Those of the latest attempt that has any: of this job if it is given, and a success if `returned`."""
    folders = ranks.folder_of(result_path).glob(f"{glob.escape(job_id)}-*" if job_id else "*")
    for folder in sorted(folders, key=os.path.getmtime, reverse=True):
        stored = of_attempt(folder)
        if stored and (stored[0][0] or not returned):
            return stored
    return None


def failure(result_path: Path, job_id: str, attempt: int) -> list[StoredOutcome] | None:
    """The exception that ended this attempt, if one did."""
    stored = of_attempt(ranks.folder_of(result_path) / f"{job_id}-{attempt}")
    return stored if stored and not stored[0][0] else None
