"""The folder that clients and nodes share.

bells/DAY                            a line for each start and end: which claim to read
groups/XX/GROUP/environment.json     the submitter's variables, and each job's own
groups/XX/GROUP/logs.A.N/INDEX.out   the streams of attempt A, for 1,000 jobs
groups/XX/GROUP/XX/TOKEN/            a batch: run, the scheduler's logs, and N/ for 1,000 claims
files/HASH/                          what a plugin keeps for the jobs of one label
"""

import contextlib
import errno
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from anybatch._config.folders import make_private
from anybatch._spool import exit_record as records
from anybatch._spool.exit_record import Record
from anybatch._spool.script import SHARD
from anybatch.errors import ConfigError

_PLACEHOLDER = re.compile(r"\{(id|index|name)\}")


@contextlib.contextmanager
def writing(spool: Path | str) -> Iterator[None]:
    """Turn a failure to write into an error that names the fix."""
    try:
        yield
    except OSError as error:
        raise ConfigError(
            f"cannot write to the spool {spool}: {error.strerror or error}. "
            "Free some space there, or set spool_dir to a folder of yours that the nodes can reach"
        ) from None


def _inside(spool: Path, name: str) -> Path:
    make_private(spool)
    make_private(spool / name)
    return spool / name


def write(path: Path | str, text: str) -> None:
    """Write a private file."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(os.fsencode(text))


def group_folder(spool: Path | str, group: str) -> str:
    """Where a group's files are."""
    return f"{spool}/groups/{group[-2:]}/{group}"


def batch_folder(spool: Path | str, group: str, token: str) -> str:
    """Where a batch's files are."""
    return f"{group_folder(spool, group)}/{token[-2:]}/{token}"


def claim_path(folder: Path | str, slot: int) -> str:
    """The claim of one job of a batch."""
    return f"{folder}/{slot // SHARD}/{slot}"


def label_folder(spool: Path | str, label: str) -> Path:
    """The folder for a plugin's files that belong to the jobs with this label."""
    return Path(spool, "files", hashlib.sha256(os.fsencode(label)).hexdigest()[:20])


def make_label_folder(spool: Path, label: str) -> Path:
    """`label_folder`, made if it is missing."""
    with writing(spool):
        _inside(spool, "files")
        make_private(folder := label_folder(spool, label))
    return folder


def create_group(
    spool: Path, group: str, inherited: Mapping[str, str], own: Sequence[Mapping[str, str]]
) -> bool:
    """Make a group's folder and keep its variables there. False if the id is taken."""
    with writing(spool):
        _inside(spool, "groups")
        folder = Path(group_folder(spool, group))
        folder.parent.mkdir(0o700, exist_ok=True)
        try:
            folder.mkdir(0o700)
        except FileExistsError:
            return False
        try:
            write(folder / "environment.json", json.dumps({"inherited": dict(inherited), "own": own}))
        except OSError:
            remove(folder)
            raise
    return True


def read_environment(spool: Path | str, group: str) -> tuple[dict[str, str], list[dict[str, str]]] | None:
    """The submitter's variables and the jobs' own, or `None` if the file is gone."""
    try:
        stored = json.loads(Path(group_folder(spool, group), "environment.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return stored["inherited"], stored["own"]


def make_bell(spool: Path, day: str) -> str:
    """The file that the jobs submitted on this day ring."""
    bell = _inside(spool, "bells") / day
    os.close(os.open(bell, os.O_WRONLY | os.O_CREAT, 0o600))
    return str(bell)


def listen(bell: str, offset: int | None) -> tuple[int, list[tuple[str, int]]]:
    """The new offset, and the (token, slot) of each ring since the old one. `None` skips to the end."""
    try:
        with open(bell, "rb", buffering=0) as file:  # opening it makes NFS look again
            size = os.fstat(file.fileno()).st_size
            if offset is None or size <= offset:
                return size, []
            data = os.pread(file.fileno(), min(size - offset, 1 << 20), offset)
    except OSError:
        return offset or 0, []
    rings = re.findall(rb"([a-z0-9]{12}) ([0-9]{1,9})\n", data)
    return offset + (data.rfind(b"\n") + 1 or len(data) // 64 * 64), [(t.decode(), int(n)) for t, n in rings]


def write_batch(folder: str, run: str, parts: Sequence[str], slots: int, log_folders: Iterable[str]) -> None:
    """Write what a batch's elements read, and make the folders that they write to."""
    os.makedirs(folder, 0o700)
    for shard in range(-(-slots // SHARD)):
        os.mkdir(f"{folder}/{shard}", 0o700)
    for number, text in enumerate(parts):
        write(f"{folder}/{number // SHARD}/part{number}", text)
    write(f"{folder}/run", run)
    for logs in log_folders:
        os.makedirs(logs, 0o700, exist_ok=True)


def log_folder(group_folder: str, position: int, attempt: int) -> str:
    """Where a job's streams go, unless it names other files."""
    return f"{group_folder}/logs.{attempt}.{position // SHARD}"


def named_path(fields: Mapping[str, Any], stream: str, job_id: str, index: int, name: str) -> str | None:
    """The file that a job names for a stream."""
    if (template := fields.get(stream)) is None:
        return None
    values = {"id": job_id, "index": str(index), "name": name}
    return os.path.join(fields["cwd"], _PLACEHOLDER.sub(lambda match: values[match[1]], template))


def streams(fields: Mapping[str, Any], logs: str, job_id: str, index: int, name: str) -> tuple[str, str]:
    """A job's stdout and stderr. They are equal when joined."""
    stdout = named_path(fields, "stdout", job_id, index, name) or f"{logs}/{index}.out"
    stderr = named_path(fields, "stderr", job_id, index, name) or f"{logs}/{index}.err"
    joined = fields.get("join_output") or (
        "stderr" in fields and os.path.normpath(stdout) == os.path.normpath(stderr)
    )
    return stdout, stdout if joined else stderr


def read_claim(path: str) -> Record | None:
    """The record, or `None` if the claim is free or out of reach."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            return records.parse(os.read(descriptor, 1 << 18).decode(errors="replace"))
        finally:
            os.close(descriptor)
    except OSError as error:
        return records.REVOKED if error.errno == errno.ELOOP else None


def taken_slots(folder: str, slots: int) -> set[int]:
    """The slots of a batch whose claims exist."""
    found: set[int] = set()
    for shard in range(-(-slots // SHARD)):
        with contextlib.suppress(OSError):
            found.update(int(name) for name in os.listdir(f"{folder}/{shard}") if name.isdecimal())
    return found


def take_back(path: str) -> bool:
    """Take a claim, so that its script does nothing. True if that job did not run and never will."""
    try:
        os.symlink("void", path)  # one atomic operation that also says who took it
    except OSError:
        record = read_claim(path)
        return bool(record and (record.never_ran))
    return True


def ask_to_stop(claim: str) -> None:
    """Tell a pack's script to stop this one job."""
    with writing(claim), contextlib.suppress(FileNotFoundError):
        write(f"{claim}.stop", "")


def log_tail(folder: str) -> str | None:
    """The last line that the scheduler or the script itself printed for a batch."""
    try:
        with open(f"{folder}/log", "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - 500))
            lines = file.read().decode(errors="replace").strip().splitlines()
    except OSError:
        return None
    return lines[-1] if lines else None


def remove(folder: Path | str) -> None:
    """Delete a folder of the spool, if it is there."""
    shutil.rmtree(folder, ignore_errors=True)
