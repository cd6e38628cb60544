"""Knows a job whose name has lost its token, as after `qalter -N`, from a stranger's with a reused id.

In the queue, it was submitted from the batch's folder, which is named after the token. Accounting keeps no
folder, so the new name is noted in that folder while the job can still be seen.
"""

import contextlib
import re
from collections.abc import Collection

from anybatch import Handle, Shell
from anybatch_sge import _errors, _ids

_NAMES_FILE = "renamed"
_JOB_NUMBER = re.compile(r"job_number: +([0-9]+)")
_FOLDER = re.compile(r"(?:sge_o_workdir|cwd): .*/([^/\s]+)\s*")
_NO_SUCH_JOBS = "Following jobs do not exist"


def tokens_of(shell: Shell, jobs: Collection[str]) -> set[tuple[str, str]]:
    """Return each of these job numbers with the names of its folders. One that has just ended has none."""
    found = set()
    for chunk in shell.chunks(sorted(jobs)):
        reply = _errors.require_answer(shell.run(["qstat", "-j", ",".join(chunk)], check=False))
        job = ""
        for line in reply.stdout.splitlines():
            if match := _JOB_NUMBER.match(line):
                job = match[1]
            elif match := _FOLDER.fullmatch(line):
                found.add((job, match[1]))
        has_failed = reply.returncode or not job
        if has_failed and _NO_SUCH_JOBS not in reply.stdout + reply.stderr:
            raise _errors.query_error(reply)
    return found


def can_be_recognised(handle: Handle) -> bool:
    """Return whether the batch's folder shows its token."""
    return handle.folder.name == handle.token


def note(handle: Handle, name: str) -> None:
    """Note a new name of the handle's job. If that fails, only its accounting record is lost."""
    if (_ids.job_of(handle), name) not in names(handle):
        with contextlib.suppress(OSError), open(handle.folder / _NAMES_FILE, "a", encoding="utf-8") as file:
            file.write(f"{_ids.job_of(handle)} {name}\n")


def names(handle: Handle) -> set[tuple[str, str]]:
    """Return the job number and each name that was noted for the handle's batch."""
    if not can_be_recognised(handle):
        return set()
    try:
        text = (handle.folder / _NAMES_FILE).read_text("utf-8", "replace")
    except OSError:
        return set()
    return set(re.findall(r"^([0-9]+) (.+)\n", text, re.MULTILINE))
