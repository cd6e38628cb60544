"""The folders that `Client.folder` gives. For a remote they are on the laptop, and travel as inputs do."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO

from anybatch_remote._places import labels_folder, state_folder

_LABEL_FILE = ".label"


def _parent(host: str) -> Path:
    return labels_folder() / hashlib.sha256(host.encode()).hexdigest()[:8]


def folder(host: str, label: str) -> Path:
    path = _parent(host) / hashlib.sha256(os.fsencode(label)).hexdigest()[:16]
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (path / _LABEL_FILE).exists():
        (path / _LABEL_FILE).write_bytes(os.fsencode(label))
    return path


def keep(host: str, label: str) -> IO[bytes]:
    """`remove_unused` spares the label's folder until this file is closed."""
    file = open(folder(host, label) / _LABEL_FILE, "rb")  # noqa: SIM115
    fcntl.flock(file, fcntl.LOCK_SH)
    return file


def log_copy(host: str, id: str, stream: str) -> Path:
    """Where a job's stream is copied to."""
    path = _logs(host) / f"{id}.{stream}"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _logs(host: str) -> Path:
    return state_folder() / "logs" / _parent(host).name


def remove_unused(host: str, has_jobs: Callable[[str], bool]) -> None:
    """The folders of labels that have no jobs left, and the copies of streams."""
    shutil.rmtree(_logs(host), ignore_errors=True)
    for path in _parent(host).glob(f"*/{_LABEL_FILE}"):
        with contextlib.suppress(BlockingIOError, FileNotFoundError), open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not has_jobs(os.fsdecode(file.read())):
                shutil.rmtree(path.parent)
