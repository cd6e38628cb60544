"""Job ids, and which batch last got each. DRMAA cannot read a job's name, so it cannot show a token."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from anybatch import Handle

_TAIL_BYTES = 1_000_000  # only so much is read, from the end of the file
_TOKEN_LENGTH = 12


class IdOwners:
    """A file of `ID TOKEN` lines. It is only evidence of reuse: a missing line harms no job."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def record(self, ids: Iterable[str], token: str) -> None:
        """Record that these ids now belong to the batch with this token."""
        keys = dict.fromkeys(_key(job_id) for job_id in ids)
        lines = "".join(f"{key} {token}\n" for key in keys)
        with contextlib.suppress(OSError):  # the jobs are submitted, whatever happens here
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write(lines.encode())

    def without_reused(self, handles: Iterable[Handle]) -> list[Handle]:
        """Return the handles whose id has not gone to another batch."""
        owners = self._read()
        return [handle for handle in handles if owners.get(_key(handle.id), handle.token) == handle.token]

    def _read(self) -> dict[str, str]:
        """Return the latest token for each id, without the lines that are damaged or still being written."""
        try:
            with self._path.open("rb") as file:
                start = self._path.stat().st_size - _TAIL_BYTES
                if start > 0:
                    file.seek(start)
                    file.readline()  # the rest of a line that began earlier
                tail = file.read()
        except OSError:
            return {}
        *whole_lines, _unfinished = tail.decode(errors="replace").split("\n")
        owners = {}
        for line in whole_lines:
            match line.split():
                case [key, token] if len(token) == _TOKEN_LENGTH:
                    owners[key] = token
        return owners


def _key(job_id: str) -> str:
    """Return `JOB` for `JOB.TASK`, so that one line serves a whole bulk job.

    Any other id is its own key. It may start with a host's name, for example.
    """
    job_number = job_id.partition(".")[0]
    if job_number.isdecimal() and job_id.count(".") == 1:
        return job_number
    return job_id
