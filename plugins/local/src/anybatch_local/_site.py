"""Which of the queues under `state_dir` is this machine's. Each is named after the host that made it.

A laptop's name changes with its network. So each queue's folder says who used it last, and under what name.
"""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from anybatch_local import _machine

_USER_FILE = "machine"


class _LastUser(NamedTuple):
    time: float
    process_space: str
    host: str


def folder_of(queues: Path, site: str) -> Path:
    """Return the folder of the queue with this name."""
    return queues / quote(site, safe="")


def own_site(queues: Path, host: str) -> str:
    """Return the queue that this machine has used since its boot, or else last under this name."""
    space = _machine.process_space()
    own = _last_user(folder_of(queues, host))
    if own and own.process_space == space:
        return host
    try:
        users = {unquote(folder.name): user for folder in queues.iterdir() if (user := _last_user(folder))}
    except OSError:
        return host
    candidates = [site for site, user in users.items() if user.process_space == space]
    candidates = candidates or [site for site, user in users.items() if user.host == host]
    return max(candidates, key=lambda site: users[site].time, default=host)


def note_use(folder: Path, host: str) -> None:
    """Note that this machine uses the queue. If that fails, a new name of the host makes a new queue."""
    space = _machine.process_space()
    user = _last_user(folder)
    if space and not (user and (user.process_space, user.host) == (space, host)):
        with contextlib.suppress(OSError):
            new = folder / f"{_USER_FILE}.{os.urandom(8).hex()}"
            new.touch(0o600)
            new.write_bytes(os.fsencode(f"{space} {host}"))
            new.replace(folder / _USER_FILE)


def _last_user(folder: Path) -> _LastUser | None:
    path = folder / _USER_FILE
    try:
        space, _, host = os.fsdecode(path.read_bytes()).partition(" ")
        return _LastUser(path.stat().st_mtime, space, host)
    except OSError:
        return None
