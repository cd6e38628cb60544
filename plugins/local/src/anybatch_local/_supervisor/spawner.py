"""Starting an element's script."""

import contextlib
import os
import pwd
import subprocess
import time

from anybatch_local._protocol import GPU_VARIABLE, INDEX_VARIABLE, MARK_VARIABLE, decode_path
from anybatch_local._supervisor.processes import System
from anybatch_local._supervisor.queue_store import replace_file
from anybatch_local._supervisor.run import TIME_DIGITS, Run
from anybatch_local._supervisor.schedule import Array

_SCRIPTS_FOLDER = "scripts"

_LANE_SUFFIX = ".lane"

# What bash runs first. $0 is the script, $1 the token, $2 the index and $3 the umask.
#
# An element starts with the supervisor's lock as its stdin and the file of events as its stdout, and writes
# its own "start" event before it lets go of them. So whenever a supervisor dies, the next one gets the lock
# only once it can know which elements began.
_PROLOGUE = (
    rb"""printf '\n["start","%s",%s,%s]\n' "$1" "$2" $$ 2>&-; """
    b"exec >&2 </dev/null; "  # lets go of both; stderr is the batch's log
    b'umask "$3"; cd /; unset OLDPWD; set --; '
    b'. "$0"'
)
_LANE_PROLOGUE = b'exec >&2; umask "$1"; cd /; unset OLDPWD; set --; . "$0"'


class Spawner:
    """Starts elements, and keeps each batch's script in a file until the batch has finished.

    Args:
        system: Marks the new processes.
        lock: The descriptor of the supervisor's lock.
    """

    def __init__(self, system: System, lock: int) -> None:
        os.makedirs(_SCRIPTS_FOLDER, 0o700, exist_ok=True)
        self._system = system
        self._lock = lock
        self._script_paths: dict[str, bytes] = {}
        self._environment = _base_environment()

    def spawn(self, array: Array, index: int, events_descriptor: int) -> Run:
        """Start an element. If this raises, nothing has started."""
        words = [_PROLOGUE, self._script_path(array.token, array.submission["script"])]
        words += [array.token.encode(), str(index).encode()]
        variables = {INDEX_VARIABLE: str(index)}
        if index in array.gpus:
            variables[GPU_VARIABLE] = ",".join(array.gpus[index])
        started = round(time.time(), TIME_DIGITS)
        started_monotonic = time.monotonic()
        child = self._start_bash(array, words, variables, array.mark(index), (self._lock, events_descriptor))
        return Run(
            array,
            index,
            pid=child.pid,
            start_time=None,
            started=started,
            started_monotonic=started_monotonic,
            child=child,
        )

    def spawn_lane(self, array: Array, mark: int, connection: int) -> subprocess.Popen[bytes]:
        """Start a lane for a batch that can have one."""
        path = self._script_path(array.token + _LANE_SUFFIX, array.submission["lane_script"])
        return self._start_bash(array, [_LANE_PROLOGUE, path], {}, mark, (connection, subprocess.DEVNULL))

    def _start_bash(
        self, array: Array, words: list[bytes], variables: dict[str, str], mark: int, streams: tuple[int, int]
    ) -> subprocess.Popen[bytes]:
        """`words` follow `-c`, and the umask follows them. `streams` are stdin and stdout."""
        submission = array.submission
        argv = [
            decode_path(submission["bash"]),
            b"--norc",
            b"-c",
            *words,
            f"{submission['umask']:o}".encode(),
        ]
        log = os.open(decode_path(submission["log"]), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            self._system.set_mark(mark)
            # `os.posix_spawn` can start a session only in some builds of Python. On Linux this uses vfork
            # and is as quick. All our other descriptors close on exec.
            return subprocess.Popen(
                argv,
                stdin=streams[0],
                stdout=streams[1],
                stderr=log,
                env={**self._environment, **variables, MARK_VARIABLE: str(mark)},
                close_fds=False,
                start_new_session=True,
            )
        finally:
            self._system.set_mark(None)
            os.close(log)

    def delete_script(self, array: Array) -> None:
        """Delete the scripts of a finished batch."""
        for name in (array.token, array.token + _LANE_SUFFIX):
            self._script_paths.pop(name, None)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{_SCRIPTS_FOLDER}/{name}")

    def _script_path(self, name: str, text: str) -> bytes:
        """Return the absolute path of a script, which is written at the first call."""
        if name not in self._script_paths:
            path = f"{_SCRIPTS_FOLDER}/{name}"
            replace_file(path, text.encode())
            self._script_paths[name] = os.fsencode(os.path.abspath(path))
        return self._script_paths[name]


def _base_environment() -> dict[str, str]:
    """Return what a script starts with. It brings the submitter's environment itself."""
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"}
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(os.geteuid())
        environment |= {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
    return environment
