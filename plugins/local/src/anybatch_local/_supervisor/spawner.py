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
        self._script_paths: dict[Array, bytes] = {}
        self._environment = _base_environment()

    def spawn(self, array: Array, index: int, events_descriptor: int) -> Run:
        """Start an element. If this raises, nothing has started."""
        submission = array.submission
        mark = array.mark(index)
        argv = [decode_path(submission["bash"]), b"--norc", b"-c", _PROLOGUE, self._script_path(array)]
        argv += [array.token.encode(), str(index).encode(), f"{submission['umask']:o}".encode()]
        environment = {**self._environment, INDEX_VARIABLE: str(index), MARK_VARIABLE: str(mark)}
        if index in array.gpus:
            environment[GPU_VARIABLE] = ",".join(array.gpus[index])
        started = round(time.time(), TIME_DIGITS)
        started_monotonic = time.monotonic()
        log = os.open(decode_path(submission["log"]), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            self._system.set_mark(mark)
            # `os.posix_spawn` can start a session only in some builds of Python. On Linux this uses vfork
            # and is as quick. All our other descriptors close on exec.
            child = subprocess.Popen(
                argv,
                stdin=self._lock,
                stdout=events_descriptor,
                stderr=log,
                env=environment,
                close_fds=False,
                start_new_session=True,
            )
        finally:
            self._system.set_mark(None)
            os.close(log)
        return Run(
            array,
            index,
            pid=child.pid,
            start_time=None,
            started=started,
            started_monotonic=started_monotonic,
            child=child,
        )

    def delete_script(self, array: Array) -> None:
        """Delete the script of a finished batch."""
        self._script_paths.pop(array, None)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{_SCRIPTS_FOLDER}/{array.token}")

    def _script_path(self, array: Array) -> bytes:
        """Return the absolute path of the batch's script, which is written at the first call."""
        if array not in self._script_paths:
            path = f"{_SCRIPTS_FOLDER}/{array.token}"
            replace_file(path, array.submission["script"].encode())
            self._script_paths[array] = os.fsencode(os.path.abspath(path))
        return self._script_paths[array]


def _base_environment() -> dict[str, str]:
    """Return what a script starts with. It brings the submitter's environment itself."""
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"}
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(os.geteuid())
        environment |= {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
    return environment
