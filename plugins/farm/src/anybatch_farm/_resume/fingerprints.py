"""What is noted of a file or a folder, to tell later whether it has changed."""

import contextlib
import hashlib
import math
import os
import stat
from collections.abc import Container, Iterator
from typing import NamedTuple

_LARGEST_READ = 4 * 1024**2  # a larger file is known by its size and its time


class Look(NamedTuple):
    """A file or a folder as it is now.

    Attributes:
        outline: Changes whenever it is written.
        written: When that was, by its own account.
        touched: When anything about it last changed, such as its name or its mode. Nobody can set this back.
        size: That of a regular file, or else `None`.
    """

    outline: str
    written: float
    touched: float
    size: int | None = None
    is_folder: bool = False


def look(path: str, *, until: float = math.inf, without: Container[str] = ()) -> Look | None:
    """Return `None` if nothing is there. A folder is seen `without` some files, as it was `until` then."""
    try:
        link = os.lstat(path)
        status = os.stat(path) if stat.S_ISLNK(link.st_mode) else link
    except OSError:
        return None
    touched = max(link.st_ctime, status.st_ctime)
    if stat.S_ISREG(status.st_mode):
        return Look(f"{status.st_size}:{status.st_mtime_ns}", status.st_mtime, touched, status.st_size)
    if not stat.S_ISDIR(status.st_mode):
        return Look("special", 0.0, 0.0)
    listing, written = hashlib.blake2b(digest_size=10), status.st_mtime
    for name, entry in _entries(path, without):
        written, touched = max(written, entry.st_mtime), max(touched, entry.st_ctime)
        if stat.S_ISREG(entry.st_mode) and entry.st_mtime <= until:
            listing.update(os.fsencode(f"{name[len(path) :]}\0{entry.st_size}\0{entry.st_mtime_ns}\0"))
    return Look(listing.hexdigest(), written, touched, is_folder=True)


def _entries(top: str, without: Container[str]) -> Iterator[tuple[str, os.stat_result]]:
    for folder, folders, files in os.walk(top):
        folders[:] = sorted(name for name in folders if f"{folder}/{name}" not in without)
        for name in (*folders, *sorted(files)):
            if (path := f"{folder}/{name}") not in without:
                with contextlib.suppress(OSError):  # such as a link that leads nowhere
                    yield path, os.stat(path)


def fingerprint(path: str, now: Look) -> str:
    """The outline, and for a small file its content too, so that to save it again as it was is no change."""
    if now.size is None or now.size > _LARGEST_READ:
        return now.outline
    return f"{now.outline} {now.touched:.6f} {_content(path)}"


def is_unchanged(path: str, now: Look, noted: str) -> bool:
    outline, *more = noted.split(" ")
    if not more or not more[1]:
        return now.outline == outline
    touched, content = more
    if now.outline == outline and f"{now.touched:.6f}" == touched:
        return True
    return outline.startswith(f"{now.size}:") and _content(path) == content


def _content(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return hashlib.blake2b(file.read(), digest_size=10).hexdigest()
    except OSError:
        return ""
