"""The client's way to the supervisor, which it starts when there is none."""

import contextlib
import importlib.util
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from anybatch import ConfigError, RejectedError, UnavailableError
from anybatch_local.protocol import SOCKET

PATIENCE = 60.0
_LONGEST_ADDRESS = 100  # AF_UNIX takes 104 bytes on macOS and 108 on Linux
_BOOT = "import sys; sys.path += sys.argv[1:]; from anybatch_local.daemon import main; main()"
# Some installations of Python cannot start without these. Jobs do not get them from the supervisor.
_INTERPRETER_NEEDS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")


def ask(folder: Path, operation: str, **arguments: Any) -> Any:
    """Send one request to the supervisor of this folder, and return its answer.

    A supervisor may exit at any moment, so a request that got no answer is sent again.
    """
    _make_private(folder)
    request = json.dumps([operation, arguments]).encode()
    deadline = time.monotonic() + PATIENCE
    pause = 0.0
    while True:
        try:
            kind, answer = json.loads(_exchange(folder, request))
            break
        except (FileNotFoundError, ConnectionError, BlockingIOError, ValueError) as error:
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"the local supervisor gives no answer: see {folder / 'supervisor.log'}"
                ) from error
            if isinstance(error, FileNotFoundError | ConnectionRefusedError):
                _start(folder)
            time.sleep(pause)
            pause = min(1.0, pause * 2 + 0.01)
        except OSError as error:
            raise UnavailableError(f"cannot reach the local supervisor in {folder}: {error}") from error
    if kind == "refused":
        raise RejectedError(answer)
    if kind == "failed":
        raise UnavailableError(f"the local supervisor in {folder} failed: {answer}")
    return answer


def _make_private(folder: Path) -> None:
    try:
        if not folder.is_dir():
            folder.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
            folder.mkdir(0o700, parents=True, exist_ok=True)
        found = folder.stat()
        if found.st_uid != os.geteuid():
            raise ConfigError(f"{folder} belongs to another user: set state_dir to a folder of your own")
        if found.st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise ConfigError(
            f"cannot keep the local queue in {folder}: {error.strerror}. Set state_dir to a writable folder"
        ) from None


def _exchange(folder: Path, request: bytes) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        with _address(folder) as address:
            connection.connect(address)
        # A host program may have given SIGPIPE its default action back.
        connection.sendall(request, getattr(socket, "MSG_NOSIGNAL", 0))
        connection.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: connection.recv(1 << 18), b""))


@contextlib.contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A path to the socket that is short enough to connect to."""
    if len(os.fsencode(folder / SOCKET)) <= _LONGEST_ADDRESS:
        yield str(folder / SOCKET)
    elif sys.platform == "linux":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}/{SOCKET}"
        finally:
            os.close(descriptor)
    else:
        with tempfile.TemporaryDirectory(dir="/tmp") as short:
            os.symlink(folder, f"{short}/queue")
            yield f"{short}/queue/{SOCKET}"


def _start(folder: Path) -> None:
    """Return once a new supervisor listens, or has found that another holds the lock."""
    roots = [Path(__file__).parent.parent]
    if sys.platform != "linux" and (psutil := importlib.util.find_spec("psutil")) and psutil.origin:
        roots.append(Path(psutil.origin).parent.parent)
    try:
        launch = subprocess.run(
            [sys.executable, "-SP", "-c", _BOOT, *(root.absolute() for root in roots)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env={name: os.environ[name] for name in _INTERPRETER_NEEDS if name in os.environ},
            cwd=folder,
            start_new_session=True,
            timeout=PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"cannot start the local supervisor in {folder}: {error}") from error
    if launch.returncode > 0:
        words = launch.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnavailableError(f"cannot start the local supervisor in {folder}: {words}")
