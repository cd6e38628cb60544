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
from anybatch_local.launch import describe_exit
from anybatch_local.protocol import LOG, MOST_STRIKES, SOCKET, STARTED, STRIKES, TAKEN, WATCH_VARIABLE

PATIENCE = 60.0
_UNWATCHED_STARTS = 5  # for one request. Somebody may kill a few, even as they start
_LONGEST_ADDRESS = 100  # AF_UNIX takes 104 bytes on macOS and 108 on Linux
_BOOT = "import sys; sys.path += sys.argv[1:]; from anybatch_local.daemon import main; main()"
# Some installations of Python cannot start without these. Jobs do not get them from the supervisor.
_INTERPRETER_NEEDS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")


class _StartFailed(Exception):
    """A supervisor could not start, or died while it was watched. The message is the cause."""


def ask(folder: Path, operation: str, **arguments: Any) -> Any:
    """Send one request to the supervisor of this folder, and return its answer.

    A supervisor may exit at any moment, so a request that got no answer is sent again. If supervisors
    cannot start or keep dying, it raises `ConfigError` with the cause.
    """
    _make_private(folder)
    request = json.dumps([operation, arguments]).encode()
    deadline = time.monotonic() + PATIENCE
    starter = _Starter(folder)
    pause, delivered = 0.0, False
    while True:
        try:
            kind, answer = json.loads(_exchange(folder, request))
            break
        except (FileNotFoundError, ConnectionError, BlockingIOError, ValueError) as error:
            if time.monotonic() > deadline:
                raise UnavailableError(f"the local supervisor gives no answer: see {folder / LOG}") from error
            if isinstance(error, FileNotFoundError | ConnectionRefusedError):
                if trouble := starter.start():
                    # From `submit`, a ConfigError would promise that the batch is not in the queue.
                    in_doubt = delivered and operation == "submit"
                    raise (UnavailableError if in_doubt else ConfigError)(trouble) from None
            else:
                delivered = True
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


class _Starter:
    """Starts supervisors for one request. After too many deaths, it watches one to learn the cause.

    It always tries, so nothing has to be cleared away once the cause is mended.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._starts = 0
        self._seen_to_start = False
        self._seen_to_live = False

    def start(self) -> str | None:
        """Try once. Return what to tell the user if there is no point in trying again."""
        struck_out = self._strikes() >= MOST_STRIKES
        watch = struck_out or self._starts >= _UNWATCHED_STARTS
        if watch and self._seen_to_live:
            return self._trouble("keeps dying on this request", self._last_words())
        try:
            outcome = _launch(self._folder, watch=watch)
        except _StartFailed as cause:
            if watch:
                what = "keeps dying" if struck_out or self._seen_to_start else "cannot start"
                return self._trouble(what, str(cause))
            self._starts += 1
            return None
        if outcome == STARTED and watch:
            self._starts, self._seen_to_live = 0, True
        elif outcome == STARTED:
            self._starts, self._seen_to_start = self._starts + 1, True
        return None

    def _trouble(self, what: str, cause: str) -> str:
        return (
            f"the local supervisor {what}: {cause}. Its files and log are in {self._folder}. "
            "Mend that and try again: queued jobs are kept"
        )

    def _last_words(self) -> str:
        with contextlib.suppress(OSError):
            if line := _last_line((self._folder / LOG).read_bytes()):
                return f"its log ends in {line}"
        return "its log is empty, so a signal may have ended it"

    def _strikes(self) -> int:
        try:
            return (self._folder / STRIKES).stat().st_size
        except OSError:
            return 0


def _launch(folder: Path, *, watch: bool) -> str:
    """Run a launcher, and return `STARTED` or `TAKEN`."""
    roots = [Path(__file__).parent.parent]
    if sys.platform != "linux" and (psutil := importlib.util.find_spec("psutil")) and psutil.origin:
        roots.append(Path(psutil.origin).parent.parent)
    environment = {name: os.environ[name] for name in _INTERPRETER_NEEDS if name in os.environ}
    if watch:
        environment[WATCH_VARIABLE] = "1"
    if not sys.executable:
        raise _StartFailed("this Python does not know the path of its own program (sys.executable)")
    try:
        launcher = subprocess.run(
            [sys.executable, "-SP", "-c", _BOOT, *(root.absolute() for root in roots)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment,
            cwd=folder,
            start_new_session=True,
            timeout=PATIENCE,
        )
    except OSError as error:
        raise _StartFailed(error) from error
    except subprocess.TimeoutExpired:  # it may only be slow, and be there for the next call
        raise UnavailableError(
            f"the local supervisor in {folder} is not ready after {PATIENCE:g} s"
        ) from None
    # The words decide, since a program that ignores SIGCHLD sees every exit as 0.
    outcome = _last_line(launcher.stdout) or _last_line(launcher.stderr) or describe_exit(launcher.returncode)
    if outcome not in (STARTED, TAKEN):
        raise _StartFailed(outcome)
    return outcome


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]
