"""The farm's notes on files, in the label's lasting folder.

`seals` has a line for each try that succeeded: its id, and the fingerprints of its declared files.
`start-NAME` has the outline of each input at that start. Without either, files are judged by their times.
"""

import contextlib
import json
import os
import secrets
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

_SEALS = "seals"
_LINES_PER_WRITE = 1000


class Baseline(NamedTuple):
    """The outlines of inputs by path, and when they were taken."""

    outlines: Mapping[str, str]
    taken: float


class Ledger:
    """It only spares reruns, so a folder that cannot be written to is no error.

    Args:
        folder: Makes the folder, and returns it.
        writable: False for a dry run.
    """

    def __init__(self, folder: Callable[[], Path], *, writable: bool) -> None:
        self._folder = folder
        self._writable = writable
        self._open = contextlib.ExitStack()
        self._file: BinaryIO | None = None
        self._places: dict[int, int] | None = None
        self._line_count = 0
        self._unwritten: list[str] = []
        self._baselines: dict[str, Baseline] = {}

    def seal_of(self, id: str) -> dict[str, str]:
        """The fingerprints of a try's files, by path as it was declared."""
        if self._places is None:
            self._places = self._index()
        if (place := self._places.get(hash(id))) is None or self._file is None:
            return {}
        self._file.seek(place)
        found, _, fingerprints = self._file.readline().decode(errors="replace").partition(" ")
        try:
            return dict(json.loads(fingerprints)) if found == id else {}
        except ValueError:  # a crash has cut it short
            return {}

    def _index(self) -> dict[int, int]:
        """Where each try's last line starts, by the hash of its id. The lines would take too much memory."""
        places, place = {}, 0
        with contextlib.suppress(OSError):
            self._file = self._open.enter_context(open(self._folder() / _SEALS, "rb"))  # noqa: SIM115
            for line in self._file:
                places[hash(line.partition(b" ")[0].decode(errors="replace"))] = place
                place += len(line)
                self._line_count += 1
        return places

    def seal(self, id: str, fingerprints: Mapping[str, str]) -> None:
        if self._writable:
            self._unwritten.append(f"{id} {json.dumps(fingerprints, separators=(',', ':'))}\n")
        if len(self._unwritten) >= _LINES_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        lines, self._unwritten = self._unwritten, []
        if lines:
            with contextlib.suppress(OSError), open(self._folder() / _SEALS, "ab", buffering=0) as file:
                file.write("".join(lines).encode())

    def tidy(
        self, tries: int, sealed: Callable[[], Collection[str]], starts: Callable[[], Collection[str]]
    ) -> None:
        """Forget all but the `sealed` tries and these starts, once most lines are of others."""
        if not self._writable or self._line_count <= 2 * tries:
            return
        with contextlib.suppress(OSError):
            wanted, needed = sealed(), {f"start-{name}" for name in starts()}
            for path in self._folder().glob("start-*"):
                if path.name not in needed:
                    path.unlink()
            old, new = self._folder() / _SEALS, self._folder() / f"{_SEALS}.new"
            with open(old, errors="replace") as lines, open(new, "w") as file:
                file.writelines(line for line in lines if line.partition(" ")[0] in wanted)
            new.replace(old)

    def close(self) -> None:
        """Write what is left, and free what was read. It can be used again."""
        self.flush()
        self._open.close()
        self._file, self._places, self._baselines = None, None, {}

    def begin(self, outlines: Mapping[str, str]) -> str:
        """Note the inputs of a new start, and return its name."""
        if not outlines:
            return ""
        name = secrets.token_hex(4)
        with contextlib.suppress(OSError), open(self._folder() / f"start-{name}", "w") as file:
            json.dump(outlines, file)
        return name

    def baseline(self, start: str) -> Baseline:
        if start not in self._baselines:
            self._baselines[start] = Baseline({}, 0.0)
            with contextlib.suppress(OSError, ValueError), open(self._folder() / f"start-{start}") as file:
                self._baselines[start] = Baseline(json.load(file), os.fstat(file.fileno()).st_mtime)
        return self._baselines[start]
