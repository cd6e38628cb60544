"""Empties the folders whose jobs `clean` has forgotten, and drops the contents that no folder has."""

import contextlib
import os
import time
from collections.abc import Container
from typing import Any

from anybatch_remote._far import outputs
from anybatch_remote._far.folders import Folders, Record
from anybatch_remote._far.state import State

_SUBMIT_SECONDS = 3600  # so long after its staging, a folder may still be waiting for its jobs


def orphans(state: State, lasting_too: bool) -> dict[str, Any]:
    """By name, each folder that no job needs, with its `path` and what its jobs have `made`."""
    folders = state.folders
    records = {name: record for name in folders.names() if (record := folders.record(name))}
    needed = {
        name
        for name, record in records.items()
        if (record.lasting and not lasting_too) or time.time() - (record.in_use or 0) < _SUBMIT_SECONDS
    }
    for job in state.client.jobs() if records.keys() - needed else ():
        spec = job.spec
        command = [spec.command] if isinstance(spec.command, str) else spec.command or ()
        needed.update(name for text in (str(spec.cwd), *command) for name in folders.named_in(text))
    needed |= {lender for name in needed & records.keys() for lender in records[name].borrowed.values()}
    return {
        name: {"path": folders.path(name), "made": list(outputs.made_in(folders, name))}
        for name in records.keys() - needed
    }


def sweep(state: State, kept: dict[str, list[str]]) -> None:
    """Of each of these folders, only these files stay."""
    folders = state.folders
    for name, paths in kept.items():
        if paths:
            _keep_only(folders, name, set(paths))
        else:
            folders.remove(name)
    records = filter(None, map(folders.record, folders.names()))
    state.store.keep_only({content for record in records for content in record.uploaded.values()})


def _keep_only(folders: Folders, name: str, paths: Container[str]) -> None:
    top = folders.path(name)
    for folder, _, names in os.walk(top, topdown=False):
        for each in names:
            if f"{folder[len(top) :]}/{each}" not in paths:
                os.unlink(f"{folder}/{each}")
        with contextlib.suppress(OSError):
            os.rmdir(folder)
    folders.save(name, Record(time.time()))
