"""The only way from a backend to its scheduler's commands."""

import fnmatch
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from anybatch._model import log
from anybatch._model.values import Command
from anybatch._plugins import process, unix_groups
from anybatch.errors import ConfigError, RejectedError, UnavailableError, UnreadableError

# Linux takes 128 KiB in one argument, and a remote shell gets the whole command line as one.
CHUNK_BYTES = 60_000
_MAX_QUOTED = 600  # characters of an answer in an error's message
_MAX_LOGGED = 1000  # characters of a command line in the log
_BYTES_AROUND_WORD = 3  # two quotes and a separator
_COMMAND_NOT_FOUND = 127  # how a remote shell exits
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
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
        return _one_line(self.stderr.strip() or self.stdout)[-_MAX_QUOTED:]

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
        text = _one_line(part)[:_MAX_QUOTED] if part else self.message
        return UnreadableError(f"{self.argv[0]} gave an answer that cannot be read: {text or 'no output'}")


def _one_line(text: str) -> str:
    joined = "; ".join(line.strip() for line in _COLOUR.sub("", text).splitlines() if line.strip())
    return joined.encode(errors="replace").decode()


@dataclass(frozen=True, slots=True)
class Call:
    """One command to run, as the backend asked for it. `Shell.run` describes the fields."""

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
        prefix: Words such as `["ssh", "localhost"]`. What follows is quoted for a remote shell.
        timeout: Seconds before a command is killed and counts as unanswered.
        commands: The site's rules, by command name.
        listener: Told of each call and its reply, which is `None` if time ran out.

    Attributes:
        prefix: The words of the prefix, as a tuple. It is empty if commands run on this host.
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
        self._unix_group: int | None = None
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
            cwd: Its working folder. The default is this process's, or `/` if that was deleted.
            timeout: Replaces the shell's time limit.
            give_up: Words by which it says on stderr that it will keep trying. It is then killed, and
                counts as having exited with 1.

        Raises:
            UnavailableError: It ran out of time, was killed, or failed the check.
            ConfigError: The program is not there.
            RejectedError: The site forbids one of the flags.
        """
        call = Call(tuple(argv), stdin, env or {}, unset, cwd, timeout or self._timeout, give_up)
        self.refuse_forbidden(call.argv)
        began = time.monotonic()
        reply = self._execute(call)
        if log.enabled():
            log.event(
                "call",
                argv=shlex.join(argv)[:_MAX_LOGGED],
                code=reply.returncode if reply else None,
                seconds=round(time.monotonic() - began, 3),
            )
        if self._listener:
            self._listener(call, reply)
        if reply is None:
            raise UnavailableError(f"{argv[0]} gave no answer in {call.timeout:g} s")
        was_killed = reply.returncode < 0
        if was_killed or (check and reply.returncode):
            raise reply.unavailable()
        return reply

    def _run_under(self, unix_group: int) -> None:
        """For the core: run commands under this group, as the submitter of their jobs did."""
        self._unix_group = unix_group

    def which(self, program: str) -> bool:
        """Whether the program is there, behind the prefix if there is one."""
        path = self._rules(program).path or program
        if self.prefix:
            reply = self.run(["sh", "-c", 'command -v "$0" || exit 1', path], check=False)
            if reply.returncode > 1:  # the prefix failed, which says nothing of the program
                raise UnavailableError(
                    f"{shlex.join(self.prefix)} exited with {reply.returncode}: {reply.message}"
                )
            return reply.returncode == 0
        return shutil.which(path) is not None

    def forbids(self, program: str, word: str) -> bool:
        """Whether the site's `forbidden_flags` would make `run` refuse this argument of the program."""
        return any(_uses_flag(word, flag) for flag in self._rules(program).forbidden_flags)

    def refuse_forbidden(self, argv: Sequence[str], *, abbreviated: bool = False) -> None:
        """Raise the `RejectedError` that `run` would for a forbidden flag, and run nothing.

        Args:
            argv: The program and its arguments.
            abbreviated: Each word may stand for any long flag that it is the start of.
        """
        program, *words = argv
        rules = self._rules(program)
        for flag in rules.forbidden_flags:
            for word in rules.users_flags:
                if _uses_flag(_completed(word, flag), flag):
                    raise RejectedError(
                        f"this site forbids {program} {flag}: take {word} out of your extra_flags"
                    )
            for word in words:
                if _uses_flag(_completed(word, flag) if abbreviated else word, flag):
                    raise RejectedError(
                        f"this site forbids {program} {flag}, and the job needs {word}: "
                        "leave that request out"
                    )

    def adds(self, program: str, flag: str) -> bool:
        """Whether the site's `extra_flags` give the program this flag."""
        return any(_uses_flag(word, flag) for word in self._rules(program).extra_flags)

    @staticmethod
    def chunks(words: Iterable[str], most: int | None = None) -> Iterator[list[str]]:
        """Split words into lists that fit one command line, or one argument when joined.

        Args:
            words: Such as job ids.
            most: A limit on the number of words in a list.
        """
        chunk: list[str] = []
        size = 0
        for word in words:
            cost = len(os.fsencode(word)) + _BYTES_AROUND_WORD
            if chunk and (size + cost > CHUNK_BYTES or len(chunk) == most):
                yield chunk
                chunk, size = [], 0
            chunk.append(word)
            size += cost
        if chunk:
            yield chunk

    def _rules(self, program: str) -> Command:
        return self._commands.get(program, Command())

    def _execute(self, call: Call) -> Reply | None:
        """Run the command, and return `None` if time ran out. Shells for tests replace this."""
        program, *words = call.argv
        rules = self._rules(program)
        argv = [rules.path or program, *rules.extra_flags, *words]
        variables = {"LC_ALL": "C", **call.env}
        if not self.prefix:
            environment = _environment_without(call.unset) | variables
            if self._unix_group is not None and self._unix_group != os.getegid() and shutil.which(argv[0]):
                argv = unix_groups.command_under(self._unix_group, argv, environment)
            return _spawn(argv, environment, call.cwd, call)
        reply = _spawn([*self.prefix, *_remote_words(argv, variables, call)], os.environ, None, call)
        if reply and reply.returncode == _COMMAND_NOT_FOUND:
            raise ConfigError(f"cannot run {argv[0]} through {shlex.join(self.prefix)}: {reply.message}")
        return reply


def _uses_flag(word: str, flag: str) -> bool:
    if re.fullmatch("-[^-]", flag):  # a short flag can have its value attached: -M4000
        return word.startswith(flag)
    return word == flag or word.startswith(f"{flag}=")


def _completed(word: str, flag: str) -> str:
    """The word with the flag's whole name, if it has the start of that."""
    name, equals, value = word.partition("=")
    if name.startswith("--") and flag.startswith(name):
        return flag.partition("=")[0] + equals + value
    return word


def _environment_without(patterns: Sequence[str]) -> dict[str, str]:
    unwanted = {name for pattern in patterns for name in fnmatch.filter(os.environ, pattern)}
    return {name: value for name, value in os.environ.items() if name not in unwanted}


def _remote_words(argv: list[str], variables: Mapping[str, str], call: Call) -> list[str]:
    """Return the words after the prefix. They are quoted, since ssh joins them and gives them to a shell."""
    words = ["env", *(f"{name}={value}" for name, value in variables.items()), *argv]
    if call.unset or call.cwd:
        # To bash, ${!SQUEUE_@} is the names of all variables that start with SQUEUE_.
        names = ["${!" + name.removesuffix("*") + "@}" if name.endswith("*") else name for name in call.unset]
        script = f'unset {" ".join(names)}; cd -- "$0" && exec "$@"'
        words = ["bash", "-c", script, str(call.cwd or "."), *words]
    return [shlex.quote(word) for word in words]


def _default_folder() -> Path | None:
    """Some commands, such as sbatch, refuse all work in a deleted folder."""
    try:
        os.getcwd()
    except OSError:
        return Path("/")
    return None


def _spawn(argv: list[str], env: Mapping[str, str], cwd: Path | None, call: Call) -> Reply | None:
    try:
        finished = process.run(
            argv,
            env=env,
            cwd=cwd or _default_folder(),
            stdin=call.stdin,
            timeout=call.timeout,
            give_up=call.give_up,
        )
    except process.CannotStart as failure:
        error = failure.error
        if isinstance(error, FileNotFoundError | PermissionError) and error.filename == argv[0]:
            raise ConfigError(
                f"cannot run {argv[0]}: {error.strerror}. Put the scheduler's commands on PATH, "
                f"or set path under [scheduler.commands.{call.argv[0]}]"
            ) from None
        raise UnavailableError(f"cannot start {argv[0]}: {error}") from error
    except subprocess.TimeoutExpired:
        return None
    return Reply(call.argv, finished.returncode, finished.stdout, finished.stderr)
