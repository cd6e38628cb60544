"""The only way from a backend to its scheduler's commands."""

import contextlib
import fnmatch
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from anybatch._model import log
from anybatch._model.values import Command
from anybatch.errors import ConfigError, RejectedError, UnavailableError, UnreadableError

# Linux takes 128 KiB in one argument, and a far shell gets the whole command line as one.
CHUNK_BYTES = 60_000
_QUOTED = 600  # characters of an answer in an error's message
_SSH_FAILED = 255  # how ssh exits when it fails itself; otherwise it passes on the command's status


@dataclass(frozen=True, slots=True)
class Reply:
    """What a command answered. Bytes that are not UTF-8 appear as lone surrogates."""

    argv: tuple[str, ...]
    returncode: int
    stdout: str
    stderr: str

    @property
    def message(self) -> str:
        """The command's own words on one line: the end of stderr, or else of stdout."""
        return _one_line(self.stderr.strip() or self.stdout)[-_QUOTED:]

    @property
    def prefix_failed(self) -> bool:
        """Whether the exit status is the one by which ssh, as a `command_prefix`, reports its own failure.

        The command may then have run or not, and its output may be cut off anywhere. This also holds
        with no prefix, since a site's wrapper around the command may use ssh. If the scheduler's own
        commands exit with that status too, as LSF's do, look for their messages first.
        """
        return self.returncode == _SSH_FAILED

    def unavailable(self) -> UnavailableError:
        """The error to raise when this reply is of no use. After an exit with 0 it is `unreadable()`."""
        if self.returncode == 0:
            return self.unreadable()
        return UnavailableError(
            f"{self.argv[0]} exited with {self.returncode}: {self.message or 'no output'}"
        )

    def unreadable(self, part: str | None = None) -> UnreadableError:
        """The error to raise when the scheduler answered in a form that the backend does not know.

        Args:
            part: The line or value that cannot be read. The default is `message`.
        """
        text = _one_line(part)[:_QUOTED] if part else self.message
        return UnreadableError(f"{self.argv[0]} gave an answer that cannot be read: {text or 'no output'}")


def _one_line(text: str) -> str:
    joined = "; ".join(line.strip() for line in text.splitlines() if line.strip())
    return joined.encode(errors="replace").decode()


@dataclass(frozen=True, slots=True)
class Call:
    """One command to run, as the backend asked for it."""

    argv: tuple[str, ...]
    stdin: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    unset: Sequence[str] = ()
    cwd: Path | None = None
    timeout: float = 60.0
    give_up: str | None = None


class Shell:
    """Runs commands as argv lists, in the C locale, with a time limit and a log line for each.

    Args:
        prefix: Words such as `["ssh", "localhost"]`. What follows is quoted for a far shell.
        timeout: Seconds before a command is killed and counts as unanswered.
        commands: The site's rules, by command name.
        listener: Told of each call and its reply, which is `None` if time ran out.
    """

    def __init__(
        self,
        prefix: Sequence[str] = (),
        *,
        timeout: float = 60.0,
        commands: Mapping[str, Command] | None = None,
        listener: Callable[[Call, Reply | None], None] | None = None,
    ) -> None:
        self.prefix = tuple(prefix)
        self._timeout = timeout
        self._commands = commands or {}
        self._listener = listener

    def run(
        self,
        argv: Sequence[str],
        *,
        stdin: str = "",
        check: bool = True,
        env: Mapping[str, str] | None = None,
        unset: Sequence[str] = (),
        cwd: Path | None = None,
        timeout: float | None = None,
        give_up: str | None = None,
    ) -> Reply:
        """Run a command and return its reply.

        Args:
            argv: The program and its arguments. No shell reads them.
            stdin: Its input.
            check: Raise `UnavailableError` unless it exits with 0.
            env: Variables to set. Constants only: behind a prefix they are on a command line.
            unset: Variables to remove, each a name or a start such as `"SQUEUE_*"`.
            cwd: Its working folder.
            timeout: Replaces the shell's time limit.
            give_up: Words by which it says on stderr that it will keep trying. It is then killed, and
                counts as having exited with 1.

        Raises:
            UnavailableError: It ran out of time, was killed, or failed the check.
            ConfigError: The program is not there.
            RejectedError: The site forbids one of the flags.
        """
        call = Call(tuple(argv), stdin, env or {}, unset, cwd, timeout or self._timeout, give_up)
        self._refuse_forbidden(call.argv)
        began = time.monotonic()
        reply = self._execute(call)
        if log.enabled():
            seconds = round(time.monotonic() - began, 3)
            log.event("call", argv=shlex.join(argv)[:1000], code=reply and reply.returncode, seconds=seconds)
        if self._listener:
            self._listener(call, reply)
        if reply is None:
            raise UnavailableError(f"{argv[0]} gave no answer in {call.timeout:g} s")
        if reply.returncode < 0 or (check and reply.returncode):
            raise reply.unavailable()
        return reply

    def which(self, program: str) -> bool:
        """Whether the program is there, on the far side of the prefix if there is one."""
        path = self._rules(program).path or program
        if self.prefix:
            reply = self.run(["sh", "-c", 'command -v "$0" || exit 1', path], check=False)
            if reply.returncode > 1:  # the prefix failed, which says nothing of the program
                raise UnavailableError(
                    f"{shlex.join(self.prefix)} exited with {reply.returncode}: {reply.message}"
                )
            return reply.returncode == 0
        return shutil.which(path) is not None

    @staticmethod
    def chunks(words: Iterable[str], most: int | None = None) -> Iterator[list[str]]:
        """Split words into lists that fit one command line, or one argument when joined."""
        chunk: list[str] = []
        size = 0
        for word in words:
            cost = len(os.fsencode(word)) + 3
            if chunk and (size + cost > CHUNK_BYTES or len(chunk) == most):
                yield chunk
                chunk, size = [], 0
            chunk.append(word)
            size += cost
        if chunk:
            yield chunk

    def _rules(self, program: str) -> Command:
        return self._commands.get(program, Command())

    def _refuse_forbidden(self, argv: Sequence[str]) -> None:
        for flag in self._rules(argv[0]).forbidden_flags:
            # A short flag can have its value attached: -M4000.
            start = flag if re.fullmatch("-[^-]", flag) else f"{flag}="
            if used := next((word for word in argv[1:] if word == flag or word.startswith(start)), None):
                raise RejectedError(
                    f"this site forbids {argv[0]} {flag}, and the job needs {used}: leave that request out"
                )

    def _execute(self, call: Call) -> Reply | None:
        rules = self._rules(call.argv[0])
        argv = [rules.path or call.argv[0], *rules.extra_flags, *call.argv[1:]]
        wanted = {"LC_ALL": "C", **call.env}
        if self.prefix:
            answer = _spawn([*self.prefix, *_far_words(argv, wanted, call)], os.environ, None, call)
            if answer and answer.returncode == 127:
                raise ConfigError(f"cannot run {argv[0]} through {shlex.join(self.prefix)}: {answer.message}")
            return answer
        unwanted = {name for pattern in call.unset for name in fnmatch.filter(os.environ, pattern)}
        kept = {name: value for name, value in os.environ.items() if name not in unwanted}
        return _spawn(argv, kept | wanted, call.cwd, call)


def _far_words(argv: list[str], wanted: Mapping[str, str], call: Call) -> list[str]:
    words = ["env", *(f"{name}={value}" for name, value in wanted.items()), *argv]
    if call.unset or call.cwd:
        names = " ".join(f"${{!{name[:-1]}@}}" if name.endswith("*") else name for name in call.unset)
        words = ["bash", "-c", f'unset {names}; cd -- "$0" && exec "$@"', str(call.cwd or "."), *words]
    return [shlex.quote(word) for word in words]


def _scratch() -> IO[bytes]:
    """A nameless file, in memory where that can be: a full disk must not stop a query."""
    return open(os.memfd_create("shell"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


def _spawn(argv: list[str], env: Mapping[str, str], cwd: Path | None, call: Call) -> Reply | None:
    # Files, not pipes: some clients leave a daemon behind that would hold a pipe open.
    with contextlib.ExitStack() as stack:
        try:
            stdin, stdout, stderr = (stack.enter_context(_scratch()) for _ in range(3))
            stdin.write(call.stdin.encode(errors="surrogateescape"))
            stdin.seek(0)
            process = subprocess.Popen(
                argv, stdin=stdin, stdout=stdout, stderr=stderr, env=env, cwd=cwd, start_new_session=True
            )
        except OSError as error:
            if isinstance(error, FileNotFoundError | PermissionError) and error.filename == argv[0]:
                raise ConfigError(
                    f"cannot run {argv[0]}: {error.strerror}. Put the scheduler's commands on PATH, "
                    f"or set path under [scheduler.commands.{call.argv[0]}]"
                ) from None
            raise UnavailableError(f"cannot start {argv[0]}: {error}") from error
        try:
            code = _watch(process, stderr, call) if call.give_up else _wait(process, call.timeout)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        stdout.seek(0)
        stderr.seek(0)
        return Reply(call.argv, code, *(f.read().decode(errors="surrogateescape") for f in (stdout, stderr)))


def _watch(process: "subprocess.Popen[bytes]", stderr: IO[bytes], call: Call) -> int:
    deadline, words = time.monotonic() + call.timeout, os.fsencode(call.give_up or "")
    while True:
        try:
            return _wait(process, 0.1)
        except subprocess.TimeoutExpired:
            if words in os.pread(stderr.fileno(), 1 << 16, 0):
                return 1
            if time.monotonic() > deadline:
                raise


def _wait(process: "subprocess.Popen[bytes]", timeout: float) -> int:
    """`Popen.wait` with a time limit sleeps in a loop; a pidfd wakes at once."""
    try:
        descriptor = os.pidfd_open(process.pid)
    except (AttributeError, OSError):
        return process.wait(timeout)
    try:
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        return process.wait(None if poll.poll(timeout * 1000) else 0)
    finally:
        os.close(descriptor)
