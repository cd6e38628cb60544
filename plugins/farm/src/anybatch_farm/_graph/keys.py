"""The keys by which `--resume` finds a job in the journal.

A key is `CONTENT-PARENTS-N`: a digest of what the job does, a digest of its parents' keys, and a count that
tells equal jobs apart. So a job is new once one of its ancestors is. Journals store these keys: any change
to how they are made would run finished work again.
"""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable
from typing import Any

from anybatch_farm._graph.task import Task

# What a job does. Resources are left out, so that asking for more memory repeats no finished work.
# Its hosts are part of it: a file may run one command on each of several machines.
_CONTENT_FIELDS = ("command", "name", "prefix", "setup", "env", "stdin", "stdout", "stderr", "hosts")
_DIGEST_BYTES = 10
_ENCODER = json.JSONEncoder(default=str, sort_keys=True, skipkeys=True, check_circular=False)


def assign_keys(tasks: Iterable[Task], default_cwd: Any) -> None:
    """Set each task's `key`. Parents must come before their children."""
    real_folders: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for task in tasks:
        folder = str(task.own.get("cwd", default_cwd) or ".")
        if folder not in real_folders:
            real_folders[folder] = _real_path(folder)
        stem = f"{_content_digest(task, real_folders[folder])}-{_parents_digest(task)}"
        seen[stem] += 1
        task.key = f"{stem}-{seen[stem]}"


def content_of(key: str) -> str:
    """Return the part of a key that stands for the job itself, whatever its parents."""
    return key.partition("-")[0]


def _real_path(folder: str) -> str:
    try:
        return os.path.realpath(folder)
    except (OSError, ValueError):  # the job's spec will say what is wrong
        return folder


def _content_digest(task: Task, folder: str) -> str:
    values = [task.own.get(name) for name in _CONTENT_FIELDS]
    try:
        content = _ENCODER.encode([folder, task.step, *values])
    except (TypeError, ValueError, RecursionError):  # the job's spec will say what is wrong
        content = ""
    return _digest(content)


def _parents_digest(task: Task) -> str:
    if not task.parents:
        return ""
    return _digest(" ".join(sorted(parent.key for parent in task.parents)))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=_DIGEST_BYTES).hexdigest()
