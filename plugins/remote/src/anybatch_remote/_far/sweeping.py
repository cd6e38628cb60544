"""Removes the folders whose jobs `clean` has forgotten, and the contents that no folder has."""

import time
from typing import Any

from anybatch_remote._far import outputs
from anybatch_remote._far.folders import Folders, Record
from anybatch_remote._far.state import State
from anybatch_remote._wire.files import Output

_SUBMIT_SECONDS = 3600  # so long after its staging, a folder may still be waiting for its jobs


def note_streams(state: State) -> None:
    """Before a `clean`, after which nothing would tell a job's log from its results."""
    folders = state.folders
    by_name: dict[str, set[str]] = {}
    for name, path in outputs.streams(folders, state.client.jobs()):
        by_name.setdefault(name, set()).add(path)
    for name, paths in by_name.items():
        if (record := folders.record(name)) and not record.in_use:
            record.streams = sorted(paths | {*record.streams})
            folders.save(name, record)


def _results(folders: Folders, name: str, record: Record) -> list[Output]:
    logs = {*record.streams} - {*record.outputs}
    return [each for each in outputs.made_in(folders, name) if each.path not in logs]


def orphans(state: State, lasting_too: bool) -> dict[str, Any]:
    """By name, each folder that no job needs, with its `path` and the `outputs` that are in it."""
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
        name: {
            "path": folders.path(name),
            "outputs": _results(folders, name, record),
        }
        for name, record in records.items()
        if name not in needed
    }


def sweep(state: State, names: list[str]) -> None:
    folders = state.folders
    for name in names:
        folders.remove(name)
    records = filter(None, map(folders.record, folders.names()))
    state.store.keep_only({content for record in records for content in record.uploaded.values()})
