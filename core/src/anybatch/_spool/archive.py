"""Folds the batches of a group that has ended into one file, since a folder for each costs many inodes.

Only a journal that is restored from a backup needs them again, and then only their manifests and claims.
A backend's own files stay unless they are empty, for its accounting.
"""

import contextlib
import json
import os
import secrets
from pathlib import Path

from anybatch._spool import files, lanes, layout
from anybatch._spool.worker import task

_FILE = "ended.json"
_FOR_NODES = ("run", lanes.DESCRIPTION, task.TASKS)

_Entry = dict[str, str]  # a file's `text`, or a `link`'s target


def fold(root: str, group: str) -> None:
    """It may be interrupted at any point, and called again."""
    folder = Path(layout.group_folder(root, group))
    if not (folder / _FILE).exists():
        kept: dict[str, _Entry] = {}
        for manifest in folder.glob(f"??/*/{layout.MANIFEST}"):
            if (manifest.parent / "0").is_dir():  # or else it is staged, and its records came back as files
                claims = (path for path in manifest.parent.glob("0/*") if path.name.isdecimal())
                kept |= {str(path.relative_to(folder)): _read(path) for path in (*claims, manifest)}
        if kept:
            _put(folder / _FILE, {"text": json.dumps(kept)})
    for name in _entries(folder):
        if name.endswith(layout.MANIFEST):
            _empty((folder / name).parent)
    for carried in folder.glob("??/*/in.[0-9]*"):
        files.remove(carried)


def unfold(root: str, group: str) -> None:
    """Put the manifests and claims back, if they were folded. Each manifest comes after its claims."""
    if not os.path.exists(f"{layout.group_folder(root, group)}/{_FILE}"):
        return
    folder = Path(layout.group_folder(root, group))
    with files.writing(root):
        for name, entry in _entries(folder).items():
            os.makedirs((folder / name).parent, 0o700, exist_ok=True)
            _put(folder / name, entry)
        (folder / _FILE).unlink(missing_ok=True)


def _empty(batch: Path) -> None:
    """The claims go last. By then no client can take a missing one for free, and no script can run."""
    for name in (layout.MANIFEST, *_FOR_NODES):
        (batch / name).unlink(missing_ok=True)
    files.remove(batch / "0")
    for path in batch.glob("*"):
        if path.is_file() and not path.stat().st_size:
            path.unlink()
    files.remove_if_empty(batch)
    files.remove_if_empty(batch.parent)


def _entries(folder: Path) -> dict[str, _Entry]:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return dict(json.loads((folder / _FILE).read_bytes()))
    return {}


def _read(path: Path) -> _Entry:
    return {"link": os.readlink(path)} if path.is_symlink() else {"text": os.fsdecode(path.read_bytes())}


def _put(path: Path, entry: _Entry) -> None:
    draft = path.with_name(f"draft.{secrets.token_hex(4)}")
    try:
        if "link" in entry:
            draft.symlink_to(entry["link"])
        else:
            files.write(draft, entry["text"])
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
