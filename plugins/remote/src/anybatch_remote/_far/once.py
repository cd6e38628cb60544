"""A request that must be done only once, however often a laptop sends it, and to whichever login node.

It has a folder in the user's home, named by an id from the laptop. Whoever makes the folder does the work,
and keeps touching a file in it. The folder stays for a while after its answer has arrived, since a copy of
the request may still be on its way.

If the process that does the work dies, the request is not repeated, and the error says so. Only `status` and
`wait` start again, the latter for the same jobs.
"""

import contextlib
import json
import os
import shutil
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

KEPT_SECONDS = 30 * 86_400

_FINISHED_SECONDS = 3600
_BEAT_SECONDS = 2.0
_SILENT_SECONDS = 90.0  # NFS may show another node's writes a minute late
_WORKER = "worker"


class Request:
    """`age` is the seconds since the laptop first sent it."""

    def __init__(self, requests: Path, id: str, age: float) -> None:
        self.folder = requests / id
        self._age = age
        self._last_beat: tuple[float | None, float] = None, time.monotonic()

    def take(self) -> bool:
        """Whether it is new, and so this process's to do."""
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._age > KEPT_SECONDS:  # it may have been done and forgotten
            return False
        try:
            self.folder.mkdir()
        except FileExistsError:
            return False
        self._forget_old_ones()
        return True

    def _forget_old_ones(self) -> None:
        now = self.folder.stat().st_mtime
        for entry in os.scandir(self.folder.parent):
            with contextlib.suppress(OSError):
                age = now - entry.stat().st_mtime
                if age > _FINISHED_SECONDS and not os.listdir(entry):
                    os.rmdir(entry)
                elif age > KEPT_SECONDS and now - os.stat(Path(entry, _WORKER)).st_mtime > KEPT_SECONDS:
                    shutil.rmtree(entry)

    def write(self, name: str, data: bytes) -> None:
        """Put a whole file in its folder. If the disk is full, a repeat finds it abandoned."""
        with contextlib.suppress(OSError):
            draft = self.folder / f"{name}.{os.getpid()}"
            draft.write_bytes(data)
            draft.replace(self.folder / name)

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        """During the block, others can see that this process is doing it."""
        self.write(_WORKER, json.dumps([_pid_space(), os.getpid()]).encode())
        done = threading.Event()

        def beat() -> None:
            while not done.wait(_BEAT_SECONDS):
                with contextlib.suppress(OSError):
                    os.utime(self.folder / _WORKER)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def is_abandoned(self) -> bool:
        """Whether its process has gone. Ask again and again: on another node only silence shows that."""
        if not self.folder.exists():
            return True
        with contextlib.suppress(OSError), open(self.folder / _WORKER, "rb") as file:
            space, pid = json.load(file)
            if space == _pid_space() and not _is_running(pid):
                return True
            if (beat := os.fstat(file.fileno()).st_mtime) != self._last_beat[0]:
                self._last_beat = beat, time.monotonic()
        return time.monotonic() - self._last_beat[1] > _SILENT_SECONDS

    def finish(self) -> None:
        """Its answer has arrived."""
        with contextlib.suppress(OSError):
            for file in self.folder.iterdir():
                file.unlink()


def _pid_space() -> str:
    return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"


def _is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    except OSError:
        return False
