"""Reads the keys that release 0.1.0 stored, so that the jobs of its journals and workers are not run again.

Such a key is `CONTENT-PARENTS-N`: a digest of the job's own fields, a digest of its parents' keys, and a
count that tells equal jobs apart.
"""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping

from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._resume.earlier import Earlier

_CONTENT_FIELDS = ("command", "name", "prefix", "setup", "env", "stdin", "stdout", "stderr", "hosts")
_DIGEST_BYTES = 10
_ENCODER = json.JSONEncoder(default=str, sort_keys=True, skipkeys=True, check_circular=False)


def match(
    graph: Graph, tasks: Iterable[Task], history: Iterable[Earlier]
) -> tuple[dict[Task, Earlier], list[Earlier]]:
    """Return the try of each of these tasks that has one, and the other tries, without those of barriers."""
    latest = {earlier.key: earlier for earlier in sorted(history, key=lambda earlier: earlier.submitted)}
    keys = _keys(graph)
    barriers = {_content_of(key) for task, key in keys.items() if task.hidden}
    found = {task: latest.pop(keys[task]) for task in tasks if keys[task] in latest}
    return found, [earlier for key, earlier in latest.items() if _content_of(key or "") not in barriers]


def _keys(graph: Graph) -> dict[Task, str]:
    keys: dict[Task, str] = {}
    real_folders: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for task in graph.tasks:
        folder = str(task.own.get("cwd", graph.defaults.get("cwd")) or ".")
        if folder not in real_folders:
            real_folders[folder] = _real_path(folder)
        stem = f"{_content_digest(task, real_folders[folder])}-{_parents_digest(task, keys)}"
        seen[stem] += 1
        keys[task] = f"{stem}-{seen[stem]}"
    return keys


def _content_of(key: str) -> str:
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


def _parents_digest(task: Task, keys: Mapping[Task, str]) -> str:
    if not task.parents:
        return ""
    return _digest(" ".join(sorted(keys[parent] for parent in task.parents)))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=_DIGEST_BYTES).hexdigest()
