"""Fills a folder with the laptop's files. Each is a copy, since a job may change it."""

import contextlib
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anybatch import AnybatchError, SpecError
from anybatch_remote._far.folders import Folders, Record, outline
from anybatch_remote._far.state import State
from anybatch_remote._wire.files import EMPTY, Upload, is_among, signature


def stage(
    state: State,
    name: str,
    upload: str,
    entries: list[list[Any]],
    roots: list[str],
    edited: list[list[Any]],
    fetched_as: dict[str, str],
    own_folders: list[str],
    parents: list[str],
    lasting: bool,
    frozen: bool,
) -> dict[str, Any]:
    """Returns the `lacking` contents, or else the folder's `path` and the `corrected` outputs.

    Args:
        upload: Names this try to send the contents.
        roots: What has gone from these on the laptop goes here too.
        edited: Outputs that the laptop has changed.
        fetched_as: The signatures that these had here, and those that it has deleted.
        own_folders: Those of the cluster that jobs are to work in.
        parents: The ids of jobs whose outputs are to be seen in it.
        frozen: Open jobs use it, so a file that differs is an error.
    """
    for path in own_folders:
        if not os.path.isdir(os.path.expanduser(path)):
            raise SpecError(
                f"the working folder {path} does not exist on the cluster: make it there. "
                "For a folder of the laptop's, give a relative path"
            )
    folders = state.folders
    record = folders.record(name) or Record(time.time(), lasting)
    record.borrowed |= _outputs_of(state, parents, name)
    wanted = [each for entry in entries if not is_among((each := Upload(*entry)).path, record.borrowed)]
    changed = [
        each
        for each in wanted
        if record.uploaded.get(each.path) != each.content
        or not os.path.lexists(folders.path(name, each.path))
    ]
    if frozen and (in_use := [each.path for each in changed if each.path in record.uploaded]):
        raise SpecError(
            f"{in_use[0]} has changed, and jobs that are still open share its copy with these: "
            "wait for them or cancel them first, or submit the work anew"
        )
    corrected = {path for path, then in fetched_as.items() if _is_as_fetched(folders.path(name, path), then)}
    edits = {each.path: each for entry in edited if (each := Upload(*entry)).path in corrected}
    digests = {each.content for each in (*changed, *edits.values()) if each.kind == "file"} - {EMPTY}
    offsets = {digest: state.store.lacks(digest, upload) for digest in digests}
    if lacking := {digest: offset for digest, offset in offsets.items() if offset is not None}:
        return {"lacking": lacking}

    record.in_use = time.time()
    folders.save(name, record)  # first, so that `clean` can find whatever follows
    present, within = {each.path for each in wanted}, set(roots)
    for path in [path for path in record.uploaded if path not in present and is_among(path, within)]:
        del record.uploaded[path]
        _remove(folders.path(name, path))
    for path in sorted(corrected, reverse=True):  # what is in a folder comes before it
        if path in edits:
            _place(state, edits[path], folders.path(name, path))
        else:
            _remove(folders.path(name, path))
    for each in changed:
        _place(state, each, folders.path(name, each.path))
        if each.kind != "folder":
            record.uploaded[each.path] = each.content
            record.placed[each.path] = outline(folders.path(name, each.path))
    for each in wanted:
        if each.kind == "file":
            _set_mode(folders.path(name, each.path), each.mode)
    _link_to_parents(folders, name, record)
    folders.save(name, record)
    return {"path": folders.path(name), "corrected": sorted(corrected)}


def _is_as_fetched(path: str, then: str) -> bool:
    return os.path.isdir(path) or (os.path.exists(path) and signature(os.stat(path)) == then)


def _remove(path: str) -> None:
    """A folder stays if it holds anything."""
    with contextlib.suppress(OSError):
        os.rmdir(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)


def _outputs_of(state: State, parents: Sequence[str], own: str) -> dict[str, str]:
    """Theirs and their ancestors', by path, with the name of the folder that has each."""
    found: dict[str, str] = {}
    for id in parents:
        with contextlib.suppress(AnybatchError):  # the submit will say so, unless it is the scheduler's own
            for job in state.client.jobs(id):
                spec = job.spec
                if (place := state.folders.locate(spec.cwd or "")) and place[0] != own:
                    name, cwd = place
                    if name not in found.values() and (record := state.folders.record(name)):
                        found = record.borrowed | found
                    found |= {os.path.join(cwd, path): name for path in spec.outputs}
    return found


def _link_to_parents(folders: Folders, name: str, record: Record) -> None:
    for path, lender in record.borrowed.items():
        link = folders.path(name, path)
        if not is_among(os.path.dirname(path), record.borrowed) and not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(folders.path(lender, path), link)


def _place(state: State, entry: Upload, target: str) -> None:
    if entry.kind == "folder":
        os.makedirs(target, exist_ok=True)
        return
    os.makedirs(os.path.dirname(target), exist_ok=True)
    draft = os.path.join(os.path.dirname(target), f".anybatch-{os.urandom(8).hex()}")
    if entry.kind == "link":
        os.symlink(entry.content, draft)
    elif entry.kind == "text":
        Path(draft).write_text(entry.content)
    else:
        shutil.copyfile(os.devnull if entry.content == EMPTY else state.store.path(entry.content), draft)
        modified = min(entry.modified, time.time())  # the laptop's clock may be ahead
        os.utime(draft, (modified, modified))
    if os.path.isdir(target) and not os.path.islink(target):
        shutil.rmtree(target)
    os.replace(draft, target)


def _set_mode(path: str, mode: int) -> None:
    """Only if it differs, since a farm takes any change to a file for a reason to run again."""
    if os.stat(path).st_mode & 0o777 != mode:
        os.chmod(path, mode)
