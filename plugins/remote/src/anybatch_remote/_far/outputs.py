"""Lists what ended jobs have left in their folders."""

import contextlib
import itertools
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import anybatch
from anybatch import Job
from anybatch_remote._far.folders import Folders, Record, outline
from anybatch_remote._far.state import State
from anybatch_remote._wire.files import Output, is_among, signature

OPEN = [state for state in anybatch.State if not state.ended]

_FEW = 20
_CLOCK_SLACK = 600  # seconds, between two login nodes

Place = tuple[str, str]  # a folder's name, and a path of the laptop's


def outputs(
    state: State, ids: list[str], names: list[str], own: list[Place], everything: bool
) -> dict[str, Any]:
    """What some jobs have left, and all those in some folders, but for what an open job may still write.

    Args:
        own: Further paths to list, such as those that a command has written itself.
        everything: List all the files that were not declared, and not only a few.

    Returns:
        The `files`, the id of the `groups` in each folder, the `busy` folders, and how many of the jobs are
        `open`.
    """
    client, folders = state.client, state.folders
    still_open = folders.of_jobs(client.jobs(state=OPEN))  # first, so that no job ends unseen in between
    busy = {name for name, _ in still_open.values()}
    chosen = folders.of_jobs(client.jobs(*ids) if ids else ())
    if created := [record.created for name in names if (record := folders.record(name))]:
        recent = client.jobs(since=datetime.fromtimestamp(min(created) - _CLOCK_SLACK, UTC))
        chosen |= {job: place for job, place in folders.of_jobs(recent).items() if place[0] in names}
    ended = {job.id: job for job in chosen if job not in still_open}
    started = (each.id for each in client.receipts(ended.values()) if each.info and each.info.started)
    ran = {ended[id]: chosen[ended[id]] for id in started}
    places = {(name, path) for name, path in own} | {*_declared(ran), *_streams(folders, ran)}
    groups = {name: job.group for job, (name, _) in ran.items()}
    siblings = {job: place for job, place in still_open.items() if place[0] in groups or place[0] in names}
    unfinished = {name + path for name, path in (*_declared(siblings), *_streams(folders, siblings))}
    found = {
        (name, output.path): output
        for name, path in sorted(places)
        for output in walk(folders, name, path)
        if not is_among(name + output.path, unfinished)
    }
    idle = sorted(groups.keys() - busy)
    others = (each for name in idle for each in made_in(folders, name) if each[:2] not in found)
    return {
        "files": [*found.values(), *itertools.islice(others, None if everything else _FEW)],
        "groups": groups,
        "busy": sorted(busy),
        "open": len(chosen) - len(ended),
    }


def _declared(jobs: Mapping[Job, Place]) -> Iterator[Place]:
    for job, (name, cwd) in jobs.items():
        yield from ((name, os.path.join(cwd, path)) for path in job.spec.outputs)


def _streams(folders: Folders, jobs: Iterable[Job]) -> Iterator[Place]:
    """Those that are in a folder, of each attempt. The spool links to a file that a script names."""
    for job in jobs:
        if (spec := job.spec).stdout or spec.stderr or spec.directives:
            paths = (path for attempt in job.attempts() for path in (attempt.stdout, attempt.stderr))
            yield from filter(None, map(folders.locate, map(os.path.realpath, paths)))


def made_in(folders: Folders, name: str) -> Iterator[Output]:
    """The files of a folder that are its jobs' work, whether they were declared or not."""
    record, top = folders.record(name) or Record(0), folders.path(name)
    for folder, below, names in os.walk(top):
        below[:] = sorted(each for each in below if each != "__pycache__")
        for path in (f"{folder[len(top) :]}/{each}" for each in sorted(names)):
            if not os.path.islink(top + path) and outline(top + path) != record.placed.get(path):
                yield from walk(folders, name, path)


def walk(folders: Folders, name: str, path: str, above: tuple[tuple[int, int], ...] = ()) -> Iterator[Output]:
    """A file, or a folder and all that is in it. A link stands for what it leads to."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        status = os.stat(here := folders.path(name, path))
        identity = status.st_dev, status.st_ino
        if stat.S_ISREG(status.st_mode):
            yield Output(name, path, status.st_size, signature(status), status.st_mode)
        elif stat.S_ISDIR(status.st_mode) and identity not in above:
            yield Output(name, path, None, "", status.st_mode)
            for entry in sorted(os.listdir(here)):
                yield from walk(folders, name, f"{path}/{entry}", (*above, identity))
