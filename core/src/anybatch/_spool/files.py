"""Writes and deletes the spool's files, which only their owner may read."""

import contextlib
import errno
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from anybatch._config.folders import make_private
from anybatch._spool import layout
from anybatch.errors import ConfigError

_TAIL_BYTES = 500
_OWN_FILES = os.path.dirname(__file__)
_TRIES = 3

T = TypeVar("T")


class Vanished(ConfigError):
    """A folder was missing in the middle of a write, as when a purge is at work."""


def despite_purges(write: Callable[[], T]) -> T:
    """Begin anew if a folder vanishes. The next try makes it again, or finds its group's files deleted."""
    for _ in range(_TRIES - 1):
        with contextlib.suppress(Vanished):
            return write()
    return write()


@contextlib.contextmanager
def writing(place: Path | str) -> Iterator[None]:
    """Turn a failure to write into an error that names the fix."""
    try:
        yield
    except OSError as error:
        if str(error.filename).startswith(_OWN_FILES):
            raise ConfigError(
                f"cannot read {error.filename}: {error.strerror}. This installation of anybatch was deleted "
                "or changed while it ran: go on with one that is whole"
            ) from None
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        kind = Vanished if error.errno in (errno.ENOENT, errno.ESTALE) else ConfigError
        raise kind(
            f"cannot write to the spool {place}: {error.strerror or error}. "
            f"{'Free some space there' if is_full else 'Mend that'}, "
            "or set spool_dir to a folder of yours that the nodes can reach"
        ) from None


def make_top_folder(root: Path | str, name: str) -> None:
    """Make the spool, and a folder directly in it."""
    make_private(Path(root))
    make_private(Path(root, name))


def make_label_folder(root: Path, label: str) -> Path:
    """The folder for a plugin's files, made if it is missing."""
    folder = layout.label_folder(root, label)
    with writing(root):
        make_top_folder(root, layout.LABELS)
        make_private(folder)
    return folder


def make_lasting_folder(state_dir: Path, label: str) -> Path:
    """The same beside the journal."""
    folder = layout.lasting_folder(state_dir, label)
    try:
        make_top_folder(state_dir, folder.parent.name)
        make_private(folder)
    except OSError as error:
        raise ConfigError(f"cannot make {folder}: {error.strerror}. Mend that, or move state_dir") from None
    return folder


def write(path: Path | str, text: str) -> None:
    """Write a private file."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(os.fsencode(text))


def last_logged_line(batch_folder: str) -> str | None:
    """The last line that the scheduler or the script itself printed for a batch."""
    return last_line(f"{batch_folder}/log")


def last_line(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            lines = file.read().decode(errors="replace").strip().splitlines()
    except OSError:
        return None
    return lines[-1] if lines else None


def remove(folder: Path | str) -> None:
    """Delete a folder of the spool, if it is there."""
    shutil.rmtree(folder, ignore_errors=True)


def remove_if_empty(folder: Path | str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)
