"""Sending a request to the supervisor, which is started if there is none."""

import contextlib
import json
import os
import socket
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from anybatch import ConfigError, RejectedError, UnavailableError
from anybatch_local import _restrictions
from anybatch_local._protocol import FAILED, LOG_FILE, REFUSED, SOCKET_FILE
from anybatch_local._starter import Starter, SupervisorBroken

_TIMEOUT_SECONDS = 60.0
_PAUSE_STEP_SECONDS = 0.01
_MAX_PAUSE_SECONDS = 1.0
_MAX_ADDRESS_BYTES = 100  # AF_UNIX takes 104 bytes on macOS and 108 on Linux
_RECEIVE_BYTES = 256 * 1024

_NOBODY_LISTENS = (FileNotFoundError, ConnectionRefusedError)
# The supervisor is too busy to accept, or went away, or its reply was cut off and is no JSON.
_NO_REPLY = (ConnectionError, BlockingIOError, ValueError)


def request(folder: Path, operation: str, **arguments: Any) -> Any:
    """Send one request to the supervisor of this folder, and return the value in its reply.

    A supervisor may exit at any moment, so a request that got no reply is sent again. If supervisors
    cannot start or keep dying, it raises `ConfigError` with the cause.
    """
    make_private(folder)
    outcome, value = _send_until_answered(folder, operation, arguments)
    if outcome == REFUSED:
        raise RejectedError(value)
    if outcome == FAILED:
        raise UnavailableError(f"the local supervisor in {folder} failed: {value}")
    return value


def replace_restricted_supervisor(folder: Path) -> None:
    """Take over from a supervisor that was started under `nice` or `ulimit`, which all jobs would inherit."""
    arguments = {"restrictions": _restrictions.of_this_process()}
    make_private(folder)
    try:
        if _exchange(folder, json.dumps(["give_way", arguments]).encode()):
            return  # it stays. One of release 0.1.0 does not know the request, and says so
    except OSError:
        return  # there is none, or the next request will meet the same fault and explain it
    # Start the next one, and ask again in case a restricted client was quicker.
    _send_until_answered(folder, "give_way", arguments)


def require_gpus(folder: Path) -> None:
    """Refuse a supervisor of release 0.1.0, which would start a job without giving it its GPUs."""
    outcome, _ = _send_until_answered(folder, "has_gpus", {})
    if outcome == FAILED:
        raise RejectedError(
            f"the local supervisor in {folder} is of a release without GPUs: "
            "submit again once its jobs have ended, and it with them"
        )


def _send_until_answered(folder: Path, operation: str, arguments: dict[str, Any]) -> tuple[str, Any]:
    message = json.dumps([operation, arguments]).encode()
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    starter = Starter(folder)
    pause = 0.0
    maybe_delivered = False
    while True:
        try:
            outcome, value = json.loads(_exchange(folder, message))
            return outcome, value
        except _NOBODY_LISTENS + _NO_REPLY as error:
            if time.monotonic() > deadline:
                log = folder / LOG_FILE
                raise UnavailableError(f"the local supervisor gives no answer: see {log}") from error
            needs_supervisor = isinstance(error, _NOBODY_LISTENS)
        except OSError as error:
            raise UnavailableError(f"cannot reach the local supervisor in {folder}: {error}") from error

        if needs_supervisor:
            try:
                starter.start()
            except SupervisorBroken as broken:
                if maybe_delivered and operation == "submit":
                    # A ConfigError would promise that the batch is not in the queue.
                    raise UnavailableError(str(broken)) from None
                raise ConfigError(str(broken)) from None
        else:
            maybe_delivered = True
        time.sleep(pause)
        pause = min(_MAX_PAUSE_SECONDS, pause * 2 + _PAUSE_STEP_SECONDS)


def make_private(folder: Path) -> None:
    """See to it that the folder exists, and that only this user can enter it and so reach the socket."""
    try:
        if not folder.is_dir():
            state_dir = folder.parent.parent
            state_dir.mkdir(0o700, parents=True, exist_ok=True)
            folder.mkdir(0o700, parents=True, exist_ok=True)
        info = folder.stat()
        if info.st_uid != os.geteuid():
            raise ConfigError(f"{folder} belongs to another user: set state_dir to a folder of your own")
        if info.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            folder.chmod(0o700)
    except OSError as error:
        raise ConfigError(
            f"cannot keep the local queue in {folder}: {error.strerror}. Set state_dir to a writable folder"
        ) from None


def _exchange(folder: Path, message: bytes) -> bytes:
    """Connect once, send the message, and return all that comes back."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_TIMEOUT_SECONDS)
        with _address(folder) as address:
            connection.connect(address)
        # A host program may have given SIGPIPE its default action back.
        connection.sendall(message, getattr(socket, "MSG_NOSIGNAL", 0))
        connection.shutdown(socket.SHUT_WR)
        parts = []
        while part := connection.recv(_RECEIVE_BYTES):
            parts.append(part)
        return b"".join(parts)


@contextlib.contextmanager
def _address(folder: Path) -> Iterator[str]:
    """Give a path to the socket that is short enough to connect to."""
    if len(os.fsencode(folder / SOCKET_FILE)) <= _MAX_ADDRESS_BYTES:
        yield str(folder / SOCKET_FILE)
    elif sys.platform == "linux":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}/{SOCKET_FILE}"
        finally:
            os.close(descriptor)
    else:
        with tempfile.TemporaryDirectory(dir="/tmp") as short:
            os.symlink(folder, f"{short}/queue")
            yield f"{short}/queue/{SOCKET_FILE}"
