"""A group's log of its batches, which keeps an attempt from being submitted twice whatever a journal says.

Entry N is a link to a batch's folder, whose manifest names the attempts that it carries. Only one client can
make it, and that comes before the submit. A client that finds the entry taken is behind: its journal was
restored, or is not the one that another client uses. It reads the manifest, and follows that batch.

An attempt goes out again only once its claim is revoked. A free claim can be revoked only while the manifest
exists. That is older than any claim and no job reads it, so a purge takes it first.
"""

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from anybatch._spool import files, layout

_WITHDRAWN_TARGET = "withdrawn"


class Retry(NamedTuple):
    """An attempt's number, and the one before it as the journal stores that."""

    attempt: int
    native_id: str | None
    request: str | None
    verdict: str


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """All that a journal needs to follow a batch. The other fields are those of its row there.

    Attributes:
        site: Its group's, which a journal from an outage may not know.
        positions: For each slot, its job's position in the group.
        retries: By slot, for the jobs that are not in their first attempt.
    """

    site: str
    token: str
    name: str
    request: str
    pack: int
    throttle: int | None
    ordered: bool
    event_log: str | None
    needs_client: bool
    submitted: float
    positions: Sequence[int]
    retries: Mapping[int, Retry]
    indices: str | None = None
    for_workers: bool = False


class NoManifest(Enum):
    """Why an entry has none."""

    FREE = auto()
    WITHDRAWN = auto()  # the scheduler certainly did not take its batch
    DELETED = auto()  # so any job of the group may have been in its batch


def write_manifest(batch_folder: str, manifest: Manifest) -> None:
    files.write(f"{batch_folder}/{layout.MANIFEST}", json.dumps(vars(manifest)))


def append(root: str, group: str, number: int, token: str) -> bool:
    """Make this entry, for a batch that has its manifest. Returns False if it is another batch's."""
    link = layout.batch_link(root, group, number)
    target = os.path.relpath(layout.batch_folder(root, group, token), os.path.dirname(link))
    if number >= layout.SHARD:
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.dirname(link), 0o700)
    try:
        os.symlink(target, link)
    except OSError:
        # NFS may repeat a request and fail the second, and sshfs has one error for every cause.
        if (found := _target(link)) is None:
            raise
        return found == target
    return True


def withdraw(root: str, group: str, number: int) -> bool:
    """Say that an entry's batch was never taken. Only if this works may its folder be deleted."""
    link = layout.batch_link(root, group, number)
    try:
        os.symlink(_WITHDRAWN_TARGET, f"{link}.new")
        os.replace(f"{link}.new", link)
    except OSError:
        return False
    return True


def _target(link: str) -> str | None:
    try:
        return os.readlink(link)
    except OSError:
        return None


def read(root: str, group: str, number: int) -> Manifest | NoManifest:
    """What an entry says. One that is out of reach counts as free, since `append` would then fail."""
    link = layout.batch_link(root, group, number)
    target = _target(link)
    if target is None:
        return NoManifest.FREE
    if target == _WITHDRAWN_TARGET:
        return NoManifest.WITHDRAWN
    try:
        with open(f"{link}/{layout.MANIFEST}", "rb") as file:
            stored = json.load(file)
    except (FileNotFoundError, ValueError):
        return NoManifest.DELETED
    except OSError:
        return NoManifest.FREE
    retries = {int(slot): Retry(*values) for slot, values in stored["retries"].items()}
    return Manifest(**stored | {"retries": retries})
