"""Copies a growing file to one of our streams."""

import codecs
import os
from pathlib import Path
from typing import TextIO

from anybatch.cli._output.text import safe_text
from anybatch.errors import ConfigError

_CHUNK_BYTES = 1 << 16


class FileCopy:
    """Byte for byte, or with control codes made visible if the stream is a terminal."""

    def __init__(self, target: TextIO) -> None:
        self._target = target
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape") if target.isatty() else None
        self._offset = 0

    def copy_new(self, path: Path, *, written_since: float = 0, is_complete: bool = False) -> None:
        """Copy what was added since the last call, unless the file was last written before that time."""
        try:
            if not path.is_file():
                return
            descriptor = os.open(path, os.O_RDONLY)  # opening it anew makes NFS look again
        except FileNotFoundError:
            return
        except OSError as error:
            raise ConfigError(f"cannot read {path}: {error.strerror}") from None
        try:
            status = os.fstat(descriptor)
            if status.st_mtime >= written_since and not self._is_target(status):
                self._copy(descriptor, status.st_size, is_complete)
        finally:
            os.close(descriptor)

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
            if self._decoder:
                text = self._decoder.decode(data, final=is_complete and self._offset >= size)
                self._target.write(safe_text(text, keep="\n\r\t"))
            else:
                self._target.buffer.write(data)
            self._target.flush()
