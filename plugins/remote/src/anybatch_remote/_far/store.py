"""The contents of the laptop's files, each under its SHA-256, so that none is sent twice."""

import contextlib
import hashlib
import os
import time
from collections.abc import Container
from pathlib import Path

from anybatch import ConfigError

_FRESH_SECONDS = 600  # so long may a content be on its way to a folder


class Store:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._failure: OSError | None = None
        root.mkdir(exist_ok=True)

    def path(self, digest: str) -> Path:
        return self._root / digest

    def _part(self, digest: str, upload: str) -> Path:
        return self._root / f"{digest}.{upload}"

    def put(self, data: bytes, digest: str, upload: str, offset: int, is_last: bool) -> None:
        """Add to a content, which counts once it is whole and right. `lacks` tells of a failure."""
        part = self._part(digest, upload)
        try:
            with open(os.open(part, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
                file.seek(offset)
                file.write(data)
                if not is_last:
                    return
                file.seek(0)
                is_right = hashlib.file_digest(file, "sha256").hexdigest() == digest
            if is_right:
                part.replace(self.path(digest))
            else:
                part.unlink()
        except OSError as error:
            self._failure = error
            part.unlink(missing_ok=True)

    def lacks(self, digest: str, upload: str) -> int | None:
        """The offset from which a content is needed, or `None` if it is all here."""
        failure, self._failure = self._failure, None
        if failure:
            raise ConfigError(f"cannot store the inputs in {self._root} on the remote: {failure.strerror}")
        with contextlib.suppress(FileNotFoundError):
            os.utime(self.path(digest))
            return None
        with contextlib.suppress(FileNotFoundError):
            return self._part(digest, upload).stat().st_size
        return 0

    def keep_only(self, digests: Container[str]) -> None:
        for entry in os.scandir(self._root):
            with contextlib.suppress(FileNotFoundError):
                if entry.name not in digests and entry.stat().st_mtime < time.time() - _FRESH_SECONDS:
                    os.unlink(entry)
