"""Where things are in the spool. Nothing here touches the disk.

bells/DAY                            the event log: a line for each start and end, naming the claim to read
groups/XX/GROUP/environment.json     the submitter's variables, and each job's own
groups/XX/GROUP/logs.A.N/INDEX.out   the streams of attempt A, for 1,000 jobs
groups/XX/GROUP/scripts/             its jobs' scripts as they were submitted: see scripts/copies.py
groups/XX/GROUP/batch.N              a link to its Nth batch: see batch_log.py
groups/XX/GROUP/XX/TOKEN/            a batch: see shared.py and staged.py
groups/XX/GROUP/ended.json           what is left of its batches an hour after its end: see archive.py
settings/HASH.json                   the configuration that some groups were submitted under
files/HASH/                          what a plugin keeps for the jobs of one label

XX is the end of the next name, so that no folder grows large.
"""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

SHARD = 1000  # claims, part files, or jobs' streams, in one folder
EVENT_LOGS = "bells"
GROUPS = "groups"
LABELS = "files"
SETTINGS = "settings"
MANIFEST = "manifest.json"  # in a batch's folder

_PLACEHOLDER = re.compile(r"\{(id|index|name)\}")


class JobNames(NamedTuple):
    """What `{id}`, `{index}` and `{name}` stand for in the path of a stream."""

    id: str
    number: int
    name: str


class Streams(NamedTuple):
    """The files that take a job's output. They are one and the same if its output is joined."""

    stdout: str
    stderr: str


def group_folder(root: Path | str, group: str) -> str:
    """Where a group's files are."""
    return f"{root}/{GROUPS}/{group[-2:]}/{group}"


def batch_folder(root: Path | str, group: str, token: str) -> str:
    """Where a batch's files are."""
    return f"{group_folder(root, group)}/{token[-2:]}/{token}"


def scripts_folder(root: Path | str, group: str) -> str:
    """Where the copies of a group's scripts are."""
    return f"{group_folder(root, group)}/scripts"


def batch_link(root: Path | str, group: str, number: int) -> str:
    """An entry of a group's log of batches."""
    shard = f"batches.{number // SHARD}/" if number >= SHARD else ""
    return f"{group_folder(root, group)}/{shard}batch.{number}"


def log_folder(root: Path | str, group: str, position: int, attempt: int) -> str:
    """Where the streams of a group's job go, unless it names other files."""
    return f"{group_folder(root, group)}/logs.{attempt}.{position // SHARD}"


def label_folder(root: Path | str, label: str) -> Path:
    """The folder for a plugin's files that belong to the jobs with this label."""
    return Path(root, LABELS, _digest(label))


def lasting_folder(state_dir: Path, label: str) -> Path:
    """The folder beside the journal for what a plugin keeps as long as a label's receipts."""
    return Path(state_dir, "receipts", _digest(label))


def _digest(label: str) -> str:
    return hashlib.sha256(os.fsencode(label)).hexdigest()[:20]


def named_path(fields: Mapping[str, Any], stream: str, job: JobNames) -> str | None:
    """The file that a job names for `stdin`, `stdout` or `stderr`, if it names one."""
    template = fields.get(stream)
    if template is None:
        return None
    values = {"id": job.id, "index": str(job.number), "name": job.name}
    return os.path.join(fields["cwd"], _PLACEHOLDER.sub(lambda match: values[match[1]], template))


def streams(fields: Mapping[str, Any], logs: str, job: JobNames) -> Streams:
    """A job's stdout and stderr. Those that it does not name are in the folder `logs`."""
    stdout = named_path(fields, "stdout", job) or f"{logs}/{job.number}.out"
    stderr = named_path(fields, "stderr", job) or f"{logs}/{job.number}.err"
    same_file = "stderr" in fields and os.path.normpath(stdout) == os.path.normpath(stderr)
    if same_file or fields.get("join_output"):
        return Streams(stdout, stdout)
    return Streams(stdout, stderr)


def is_device(path: str) -> bool:
    """Whether it is like /dev/null, and must never be moved. /dev/shm holds plain files."""
    return path.startswith("/dev/") and not path.startswith("/dev/shm/")


def set_aside(path: str, attempt: int) -> str:
    """Where a retry moves the file that an earlier attempt wrote."""
    return f"{path}.attempt{attempt}"


def set_aside_for_next_try(path: str, job_id: str) -> str:
    """Where a file of this job goes when a new job takes its place."""
    return f"{path}.{job_id}"
