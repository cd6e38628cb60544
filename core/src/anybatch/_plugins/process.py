"""Runs one child process to its end, within a time limit."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

_GIVE_UP_CHECK_SECONDS = 0.1
_GIVE_UP_BYTES = 64 * 1024  # how much of stderr is searched
_GIVE_UP_STATUS = 1


class CannotStart(Exception):
    """The process was not started, so it certainly did nothing."""

    def __init__(self, error: OSError) -> None:
        super().__init__(error)
        self.error = error


def run(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path | None,
    stdin: str,
    timeout: float,
    give_up: str | None,
) -> subprocess.CompletedProcess[str]:
    """Run a program and return its exit status and output. `Shell.run` describes the arguments.

    Raises:
        CannotStart: The operating system refused.
        subprocess.TimeoutExpired: Time ran out, and its process group was killed.
    """
    # Files, not pipes: some clients leave a daemon behind that would hold a pipe open.
    with contextlib.ExitStack() as stack:
        try:
            input_file, stdout, stderr = (stack.enter_context(_scratch_file()) for _ in range(3))
            input_file.write(stdin.encode(errors="surrogateescape"))
            input_file.seek(0)
            child = subprocess.Popen(
                argv, stdin=input_file, stdout=stdout, stderr=stderr, env=env, cwd=cwd, start_new_session=True
            )
        except OSError as error:
            raise CannotStart(error) from error
        try:
            status = _wait_or_give_up(child, timeout, stderr, give_up) if give_up else _wait(child, timeout)
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        return subprocess.CompletedProcess(argv, status, _read(stdout), _read(stderr))


def _scratch_file() -> IO[bytes]:
    """Open a nameless file, in memory where that can be: a full disk must not stop a query."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("shell"), "w+b")
    return tempfile.TemporaryFile()


def _read(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="surrogateescape")


def _wait_or_give_up(child: subprocess.Popen[bytes], timeout: float, stderr: IO[bytes], words: str) -> int:
    """Wait for the child's end, or until these words appear on its stderr."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return _wait(child, _GIVE_UP_CHECK_SECONDS)
        except subprocess.TimeoutExpired:
            # pread leaves the file's position alone, which the child shares.
            if os.fsencode(words) in os.pread(stderr.fileno(), _GIVE_UP_BYTES, 0):
                return _GIVE_UP_STATUS
            if time.monotonic() > deadline:
                raise


def _wait(child: subprocess.Popen[bytes], timeout: float) -> int:
    """Like `Popen.wait`, which with a time limit sleeps in a loop. A pidfd wakes us at once."""
    try:
        descriptor = os.pidfd_open(child.pid)
    except (AttributeError, OSError):  # not Linux, or before 5.3
        return child.wait(timeout)
    try:
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        has_exited = poll.poll(timeout * 1000)
    finally:
        os.close(descriptor)
    return child.wait() if has_exited else child.wait(timeout=0)
