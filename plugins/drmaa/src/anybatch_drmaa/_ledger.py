"""Which batch last got each id. DRMAA cannot read a job's name, so it cannot show a token."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from anybatch import Handle

_TAIL_BYTES = 1_000_000


class Ledger:
    """A file of `ID TOKEN` lines. It is only evidence of reuse: a missing line harms no job."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def note(self, ids: Iterable[str], token: str) -> None:
        lines = "".join(f"{key} {token}\n" for key in dict.fromkeys(map(_key, ids)))
        with contextlib.suppress(OSError):  # the jobs are submitted, whatever happens here
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write(lines.encode())

    def current(self, handles: Iterable[Handle]) -> list[Handle]:
        """The handles whose id has not gone to another batch."""
        tail = b""
        with contextlib.suppress(OSError), self._path.open("rb") as file:
            if file.seek(max(0, self._path.stat().st_size - _TAIL_BYTES)):
                file.readline()
            tail = file.read()
        rows = (line.split() for line in tail.decode(errors="replace").split("\n")[:-1])
        owners = {row[0]: row[1] for row in rows if len(row) == 2 and len(row[1]) == 12}
        return [handle for handle in handles if owners.get(_key(handle.id), handle.token) == handle.token]


def _key(native_id: str) -> str:
    """One line serves all the tasks of a bulk job. An id may also start with a host's name."""
    number = native_id.partition(".")[0]
    return number if number.isdecimal() and native_id.count(".") == 1 else native_id
