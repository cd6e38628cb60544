"""The files that the command writes: the results, and the log."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import TextIO

from anybatch import SpecError
from anybatch_farm._input.load import regular_file

_STANDARD_STREAM = "-"


def refuse_overlap(paths_by_role: Mapping[str, str | None]) -> None:
    """Raise `SpecError` if one file has two roles, as when the results would overwrite the jobs."""
    roles: dict[object, str] = {}
    for role, path in paths_by_role.items():
        if not path or path == _STANDARD_STREAM:
            continue
        identity: object
        if os.path.isfile(path):
            status = os.stat(path)
            identity = (status.st_dev, status.st_ino)
        elif os.path.exists(path):
            continue  # a device or a pipe can be shared
        else:
            identity = os.path.realpath(path)
        if identity in roles:
            raise SpecError(f"{path} is given for both {roles[identity]} and {role}: choose another name")
        roles[identity] = role


@contextlib.contextmanager
def appending(path: str | None, default: TextIO) -> Iterator[TextIO]:
    """Open a file for writing and keep what it holds, until `empty` is called."""
    if path is None or path == _STANDARD_STREAM:
        yield default
        return
    try:
        file = open(path, "a", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
    except OSError as error:
        raise SpecError(f"cannot write {path}: {error.strerror}") from None
    with file:
        yield file


def empty(path: str | None, file: TextIO) -> None:
    """Truncate what `appending` opened for this path, if that is a regular file."""
    if path is not None and path != _STANDARD_STREAM and regular_file(path):
        file.truncate(0)
