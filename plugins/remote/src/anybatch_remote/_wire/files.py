"""What the two sides say about files. Every path is absolute, and the laptop's."""

import os
from collections.abc import Container, Iterator
from typing import NamedTuple

EMPTY = "empty"  # in the place of a digest: a dry run needs only the file's name


class Upload(NamedTuple):
    """One entry of a job's folder.

    Attributes:
        kind: `file`, `folder`, `link`, or `text` for a file that the laptop makes up.
        content: A file's SHA-256, where a link leads, or that text.
    """

    path: str
    kind: str
    content: str = ""
    mode: int = 0
    modified: float = 0


class Output(NamedTuple):
    """A file or a folder that a job has left in the folder with this name.

    Attributes:
        size: `None` for a folder.
        signature: Changes whenever the file does.
    """

    folder: str
    path: str
    size: int | None
    signature: str
    mode: int


def signature(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def with_folders_above(path: str) -> Iterator[str]:
    """The path, and then each folder that it is in."""
    while True:
        yield path
        if (above := os.path.dirname(path)) == path:
            return
        path = above


def is_among(path: str, places: Container[str]) -> bool:
    """Whether it is one of these, or inside one."""
    return any(each in places for each in with_folders_above(path))
