"""Copies a growing file to one of our streams."""

import codecs
import os
from pathlib import Path
from typing import TextIO

from anybatch.cli._output.text import safe_text
from anybatch.errors import ConfigError

_CHUNK_BYTES = 1 << 16


def _start_of_last_lines(descriptor: int, size: int, lines: int) -> int:
    """It reads backwards, so the size of the file costs nothing."""
    if not lines:
        return size
    end = size - 1  # a line end there starts no line
    while end > 0:
        start = max(0, end - _CHUNK_BYTES)
        data = os.pread(descriptor, end - start, start)
        position = len(data)
        while (position := data.rfind(b"\n", 0, position)) >= 0:
            lines -= 1
            if not lines:
                return start + position + 1
        end = start
    return 0


def _open(path: Path) -> int | None:
    """`None` if no regular file is there."""
    try:
        return os.open(path, os.O_RDONLY) if path.is_file() else None  # opening it anew makes NFS look again
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None


class FileCopy:
    """Byte for byte, or with control codes made visible if the stream is a terminal.

    With `tail`, it leaves out all but so many lines of what the file holds at the first look.
    """

    def __init__(self, target: TextIO, tail: int | None = None) -> None:
        self._tail = tail
        self._is_within_line = False
        self._target = target
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape") if target.isatty() else None
        self._offset = 0

    def copy_new(
        self, path: Path, *, written_since: float = 0, is_complete: bool = False, moves_to: Path | None = None
    ) -> None:
        """Copy what was added since the last call, unless the file was last written before that time.

        A file that `moves_to` another path may do so at any moment, so that is looked at after the opening.
        """
        tail, self._tail = self._tail, None
        descriptor = _open(path)
        if moves_to and (moved := _open(moves_to)) is not None:
            if descriptor is not None:
                os.close(descriptor)
            descriptor = moved
        if descriptor is None:
            return
        try:
            status = os.fstat(descriptor)
            if status.st_mtime >= written_since and not self._is_target(status):
                if tail is not None:
                    self._offset = _start_of_last_lines(descriptor, status.st_size, tail)
                self._copy(descriptor, status.st_size, is_complete)
        finally:
            os.close(descriptor)

    def end_line(self) -> None:
        """Add the line end that the file lacks, if it does."""
        if self._is_within_line:
            print(file=self._target, flush=True)

    def _is_target(self, status: os.stat_result) -> bool:
        """Our own stdout may be that very file, which would then grow without end."""
        try:
            return os.path.samestat(status, os.fstat(self._target.fileno()))
        except OSError:  # it is no file at all
            return False

    def _copy(self, descriptor: int, size: int, is_complete: bool) -> None:
        if size < self._offset:  # it was written anew
            self._offset = 0
        while self._offset < size and (data := os.pread(descriptor, _CHUNK_BYTES, self._offset)):
            self._offset += len(data)
            self._is_within_line = not data.endswith(b"\n")
            if self._decoder:
                text = self._decoder.decode(data, final=is_complete and self._offset >= size)
                self._target.write(safe_text(text, keep="\n\r\t"))
            else:
                self._target.buffer.write(data)
            self._target.flush()
