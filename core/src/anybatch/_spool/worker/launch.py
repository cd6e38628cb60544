"""Starts a job's command, with its folder, streams and environment, as runner/command.sh does.

The worker was itself started by the job script, so it has all that the group's jobs inherit.
"""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import stat
from collections.abc import Iterator, Mapping, Sequence

from . import directives, processes
from .task import Task

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127  # the codes that a shell gives
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_STDIN_BESIDE_SCRIPT, _SHELL_TEXT = 7, 8  # descriptors: see `_ab_exec_shell`
_OWNER_BITS = 0o700


class NotStarted(Exception):
    """The command could not start. `note` says why, if the code and its stderr do not."""

    def __init__(self, code: int, note: str | None) -> None:
        self.code, self.note = code, note


@contextlib.contextmanager
def _failing_with(note: str) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise NotStarted(1, note) from None


class Launcher:
    """Make one before this process opens any other file.

    Args:
        may_block: Open a named pipe, which can take for ever. A worker has other jobs to see to.
    """

    def __init__(self, host: str, *, may_block: bool = False) -> None:
        self._may_block = may_block
        self._host = host
        # As it was at the start, since Python gives itself an LC_CTYPE in the C locale.
        entries = (entry.partition("=") for entry in processes.read("/proc/self/environ").split("\0"))
        self._environment = {name: value for name, _, value in entries if name} or dict(os.environ)
        self._bash = "/bin/bash" if os.path.exists("/bin/bash") else "bash"
        self._bash_is_5: bool | None = None
        # The worker must be able to write a claim again.
        self._umask = os.umask(0)
        os.umask(self._umask & ~_OWNER_BITS)
        while os.open(os.devnull, os.O_RDONLY) < _SHELL_TEXT:  # so that no file of a job gets such a number
            pass

    def start(self, task: Task, variables: Mapping[str, str]) -> int:
        """Returns the id of the command's process, and of its process group. Raises `NotStarted`."""
        try:
            os.chdir(task.cwd)
        except OSError:
            raise NotStarted(1, "cwd") from None
        if task.has_options:
            self._prepare_files(task)
        files: dict[int, int] = {}  # by the descriptor that the command is to have each as
        try:
            _open_streams(task, files, may_block=self._may_block)
            environment = self._environment_of(task, variables)
            words = task.stand_in_words if task.script and self._needs_stand_in(task) else task.words
            if task.shell:
                words = self._shell_words(task, words[0], files)
            return self._spawn(words, environment, files)
        finally:
            for file in set(files.values()):
                os.close(file)

    def _prepare_files(self, task: Task) -> None:
        """Make the folders of streams and outputs, keep an earlier attempt's streams, check the inputs."""
        for note, path, template in (
            ("stdout", task.stdout, task.named_stdout),
            ("stderr", task.stderr, task.named_stderr),
        ):
            if path:
                with _failing_with(note):
                    file = directives.link_stream(template, path, task, self._host) if template else path
                    _make_folder_of(file)
                    if task.earlier_suffix and not task.appends and _may_be_moved(file):
                        os.replace(file, f"{file}{task.earlier_suffix}")
        for number, path in enumerate(task.inputs):
            if not os.path.exists(path):
                raise NotStarted(1, f"input={number}")
        for path in task.outputs:
            with contextlib.suppress(OSError):  # the command will say so
                _make_folder_of(path)

    def _environment_of(self, task: Task, variables: Mapping[str, str]) -> dict[str, str]:
        environment = self._environment.copy()
        environment["PWD"], environment["ANYBATCH_CPUS"] = task.cwd, str(task.need.cpus)
        environment.update(variables)
        if task.logical_cwd and os.path.realpath(task.logical_cwd) == os.path.realpath(task.cwd):
            environment["PWD"] = task.logical_cwd
        if task.batch.index_variable:
            environment[task.batch.index_variable] = str(task.index)
        if task.script_variables:
            with _failing_with("stdout"):  # a host file lies beside the streams
                of_script = directives.variables(task, self._host)
            for name, value in of_script.items():
                if value is None:
                    environment.pop(name, None)
                else:
                    environment[name] = value
        for entry in task.env:
            name, _, text = entry.partition("=")
            environment[name] = text
        environment["ANYBATCH_JOB_ID"], environment["ANYBATCH_INDEX"] = task.id, str(task.index)
        environment["ANYBATCH_ATTEMPT"] = str(task.attempt)
        return environment

    def _needs_stand_in(self, task: Task) -> bool:
        """By the rule of runner/script.sh."""
        if task.job_number is not None or _content(task.script or "") != _content(task.script_copy):
            return True
        start_up = os.environ.get("BASH_ENV")
        for entry in task.env:
            if entry.startswith("BASH_ENV="):
                start_up = entry.partition("=")[2]
        of_modules = os.path.realpath(f"{os.environ.get('MODULESHOME')}/init/bash")
        if not task.script_in_pieces or (start_up and os.path.realpath(start_up) != of_modules):
            return False
        if self._bash_is_5 is None:
            test = [self._bash, "-pc", "((BASH_VERSINFO[0] >= 5))"]
            self._bash_is_5 = os.waitpid(os.posix_spawnp(self._bash, test, {}), 0)[1] == 0
        return self._bash_is_5

    def _shell_words(self, task: Task, text: str, files: dict[int, int]) -> list[str]:
        shell = [self._bash, "-o", "pipefail"]
        if task.shell == "argument":
            return [*shell, "-c", text, "bash", task.claim]
        with _failing_with("stdin"):
            files[_SHELL_TEXT] = _file_with(text)
            if task.shell == "input":
                return [*shell, "-c", 'eval "$(</dev/fd/8)" 8<&-', "bash", task.claim]
            files[_STDIN_BESIDE_SCRIPT] = files[0]
            files[0] = _file_with('eval "$(</dev/fd/8)" <&7 7<&- 8<&-')
        return [*shell, "-s", task.claim]

    def _spawn(self, words: Sequence[str], environment: dict[str, str], files: dict[int, int]) -> int:
        program = _find_program(words[0], environment)
        if program is None:
            if "/" in words[0] and os.path.exists(words[0]):
                raise _refusal(files, f"{words[0]}: not an executable file", _NOT_EXECUTABLE, "mode")
            raise _refusal(files, f"{words[0]}: command not found", _NOT_FOUND, "program")
        actions = [(os.POSIX_SPAWN_DUP2, file, number) for number, file in files.items()]
        own_umask = os.umask(self._umask)
        try:
            return os.posix_spawn(
                program,
                list(words),
                environment,
                file_actions=actions,
                setpgroup=0,
                setsigdef=_IGNORED_BY_PYTHON,
            )
        except OSError as error:
            if error.errno == errno.ENOEXEC:  # a script with no #! line
                return self._spawn([self._bash, "--", program, *words[1:]], environment, files)
            if error.errno == errno.ENOENT:
                raise _refusal(files, f"{program}: its interpreter was not found", _NOT_FOUND, None) from None
            raise _refusal(files, f"{program}: {error.strerror}", _NOT_EXECUTABLE, None) from None
        finally:
            os.umask(own_umask)


def _may_be_moved(path: str) -> bool:
    """By the rule of `_ab_keep_earlier_stream`."""
    return os.path.isfile(path) and (not path.startswith("/dev/") or path.startswith("/dev/shm/"))


def _make_folder_of(path: str) -> None:
    if (folder := os.path.dirname(path)) and not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)


def _open_streams(task: Task, files: dict[int, int], *, may_block: bool) -> None:
    writing = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if task.appends else os.O_TRUNC)
    note = "stdout"
    try:
        files[1] = _open(task.stdout, writing, task, may_block)
        note = "stderr"
        files[2] = _open(task.stderr, writing, task, may_block) if task.stderr else files[1]
        note = "stdin"
        files[0] = _open(task.stdin, os.O_RDONLY, task, may_block)
    except OSError:
        raise NotStarted(1, note) from None


def _open(path: str, flags: int, task: Task, may_block: bool) -> int:
    if not may_block and (task.has_options or (path == task.stdin != os.devnull)):
        with contextlib.suppress(FileNotFoundError):
            if stat.S_ISFIFO(os.stat(path).st_mode):
                raise OSError(errno.ENXIO, "a named pipe")
    return os.open(path, flags, 0o666)


def _content(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def _file_with(text: str) -> int:
    import tempfile  # most jobs need none

    with tempfile.TemporaryFile() as file:
        file.write(os.fsencode(text))
        file.seek(0)
        return os.dup(file.fileno())


def _find_program(name: str, environment: Mapping[str, str]) -> str | None:
    """As bash's `exec` does, which gives a script its full path, and at last tries any file on PATH."""
    if "/" in name:
        paths = [name]
    else:
        paths = [f"{folder or '.'}/{name}" for folder in environment.get("PATH", "").split(":")]
    found = next(filter(_is_program, paths), None)
    if not found and "/" not in name:
        found = next(filter(os.path.isfile, paths), None)
    if found and not found.startswith("/"):
        return f"{environment['PWD']}/{found.removeprefix('./')}"
    return found


def _is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and not os.access(f"{path}/", os.F_OK)  # which only a folder passes


def _refusal(files: Mapping[int, int], message: str, code: int, note: str | None) -> NotStarted:
    with contextlib.suppress(OSError):
        os.write(files[2], os.fsencode(f"{message}\n"))
    return NotStarted(code, note)
