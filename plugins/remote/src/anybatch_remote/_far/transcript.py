"""A command's output as frames in numbered files, which any login node can read from any point on."""

import contextlib
from pathlib import Path

from anybatch_remote._wire import frames
from anybatch_remote._wire.frames import Frame, Header

Position = tuple[int, int]  # a file's number, and an offset in it

_FILE_BYTES = 1 << 20
_MOST_FILES = 16  # that the laptop has yet to read


def _file(folder: Path, number: int) -> Path:
    return folder / f"output.{number}"


class Writer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._number = 0
        self._first_kept = 0

    def append(self, header: Header, payload: bytes = b"") -> None:
        with open(_file(self._folder, self._number), "ab") as file:
            file.write(frames.pack(header, payload))
            if file.tell() >= _FILE_BYTES:
                file.write(frames.pack({"continued": True}))
                self._number += 1

    @property
    def is_full(self) -> bool:
        return self._number - self._first_kept >= _MOST_FILES

    def drop_before(self, position: Position) -> None:
        """The laptop has read so far."""
        while self._first_kept < position[0]:
            _file(self._folder, self._first_kept).unlink(missing_ok=True)
            self._first_kept += 1


def read(folder: Path, position: Position) -> list[tuple[Frame, Position]]:
    """The whole frames that follow in that file, each with the position after it."""
    number, offset = position
    data, start, found = b"", 0, []
    with contextlib.suppress(FileNotFoundError), open(_file(folder, number), "rb") as file:
        file.seek(offset)
        data = file.read()
    while unpacked := frames.unpack(data, start):
        frame, start = unpacked
        found.append((frame, (number + 1, 0) if "continued" in frame[0] else (number, offset + start)))
    return found
