"""The settings that groups were submitted under. Groups with equal ones share a file."""

import contextlib
import os
import secrets
from pathlib import Path

from anybatch._spool import files, layout


def _path(root: Path | str, name: str) -> Path:
    return Path(root, layout.SETTINGS, f"{name}.json")


def save(root: Path | str, name: str, text: str) -> None:
    """Make sure that the file is there, whole, and no older than a group that is made now."""
    path = _path(root, name)
    with files.writing(root):
        try:
            os.utime(path)
        except (FileNotFoundError, NotADirectoryError):
            files.make_top_folder(root, layout.SETTINGS)
            draft = path.with_suffix(f".{secrets.token_hex(4)}")
            try:
                files.write(draft, text)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


def read(root: Path | str, name: str) -> str | None:
    """`None` if it was deleted."""
    with files.writing(root):
        try:
            return _path(root, name).read_text()
        except (FileNotFoundError, NotADirectoryError):
            return None


def remove(root: Path | str, name: str) -> None:
    with contextlib.suppress(OSError):
        _path(root, name).unlink()
