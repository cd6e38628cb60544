"""Checks that the journal can be locked, and the spool written."""

import fcntl
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from anybatch._config import Config
from anybatch._config.folders import make_private
from anybatch._journal import Journal
from anybatch._journal.errors import JournalDamaged
from anybatch._model.wording import counted
from anybatch._spool import files
from anybatch.cli._commands.doctor.finding import Finding
from anybatch.errors import AnybatchError

_LOCAL_LOCKS = {"nolock", "localflock", "local_lock=all", "local_lock=posix"}
_MAY_LOCK_LOCALLY = {"afs", "fuse"}  # kinds of file system
_OCTAL_ESCAPE = re.compile(r"\\([0-7]{3})")
_RESTORE = (
    "restore it, or move it aside to start afresh. Jobs that the scheduler has run on, unknown to anybatch"
)
_MOVE = "set state_dir to a folder on a file system that can lock"
# Such a lock never refuses its own process, so another one has to try.
_TRY_LOCK = """
import fcntl, sys
try:
    fcntl.lockf(open(sys.argv[1], "r+"), fcntl.LOCK_EX | fcntl.LOCK_NB)
except (BlockingIOError, PermissionError):
    print("refused")
"""


class Mount(NamedTuple):
    """A file system."""

    kind: str
    options: set[str]


def mount_of(folder: Path, table: str = "/proc/self/mounts") -> Mount:
    """The folder's file system, where Linux tells."""
    try:
        lines = os.fsdecode(Path(table).read_bytes()).split("\n")
    except OSError:
        lines = []
    found, longest = Mount("an unknown file system", set()), 0
    for line in lines:
        match line.split(" "):
            case [_, escaped, kind, options, *_]:
                point = _OCTAL_ESCAPE.sub(lambda escape: chr(int(escape[1], 8)), escaped)
                if len(point) >= longest and Path(os.path.realpath(folder)).is_relative_to(point):
                    found, longest = Mount(kind, set(options.split(","))), len(point)
    return found


def _locks_hold(folder: Path) -> bool:
    """Whether a second taker is refused, as far as one host can tell."""
    with tempfile.NamedTemporaryFile(dir=folder, prefix="doctor-") as file:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return bool(
            subprocess.run([sys.executable, "-ISc", _TRY_LOCK, file.name], capture_output=True).stdout
        )


def check_journal(config: Config) -> Finding:
    """Whether the journal is sound, and can be written and locked."""
    journal, mount = Journal(config.state_dir), mount_of(config.state_dir)
    where = f"{journal.path} on {mount.kind}"
    try:
        if damage := journal.damage():
            return Finding("journal", "fail", f"{where} is damaged: {damage}", _RESTORE)
        with journal.transaction():
            count = journal.groups.count_jobs()
        if not _locks_hold(config.state_dir):
            return Finding("journal", "fail", f"{where}: locks keep nobody out", _MOVE)
    except JournalDamaged as error:
        return Finding("journal", "fail", f"{where} is damaged: {error.__cause__}", _RESTORE)
    except (AnybatchError, OSError) as error:
        return Finding("journal", "fail", str(error), _MOVE)
    if local := sorted(mount.options & _LOCAL_LOCKS):
        fix = f"mount it without {local[0]}, or use anybatch on one host at a time: a second is refused"
        return Finding("journal", "warn", f"{where}: with {local[0]}, locks hold on this host only", fix)
    if mount.kind.partition(".")[0] in _MAY_LOCK_LOCALLY:
        fix = "use anybatch on one host at a time, since a second is then refused, or move state_dir"
        return Finding("journal", "warn", f"{where}: locks may hold on this host only", fix)
    return Finding("journal", "ok", f"{where}: locks work on this host; it holds {counted(count)}")


def check_spool(config: Config) -> Finding:
    """Whether the spool can be written, and claims revoked in it."""
    folder = config.spool_dir
    try:
        make_private(folder)
        with tempfile.TemporaryDirectory(dir=folder, prefix="doctor-") as scratch:
            files.write(f"{scratch}/file", "text")
            os.symlink("file", f"{scratch}/link")
    except OSError as error:
        fix = (
            "set spool_dir to a folder of the user's that the nodes can reach, and that takes symbolic links"
        )
        return Finding("spool", "fail", f"cannot write to {folder}: {error.strerror}", fix)
    return Finding("spool", "ok", f"{folder} on {mount_of(folder).kind}: writable")
