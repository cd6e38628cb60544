"""Starting a supervisor from a client. `_supervisor.launcher` is the other side."""

import contextlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from anybatch import UnavailableError
from anybatch_local._protocol import (
    LOCK_TAKEN,
    LOG_FILE,
    MAX_STRIKES,
    STARTED,
    STRIKES_FILE,
    WATCH_VARIABLE,
    describe_exit,
)

_TIMEOUT_SECONDS = 60.0
_MAX_UNWATCHED_STARTS = 5  # for one request. Somebody may kill a few, even as they start
# Python runs this without `site`, for speed, and gets the folders to import from as arguments.
_BOOTSTRAP = "import sys; sys.path += sys.argv[1:]; from anybatch_local._supervisor.main import main; main()"
# Some installations of Python cannot start without these. Jobs do not get them from the supervisor.
_INTERPRETER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")


class SupervisorBroken(Exception):
    """Supervisors cannot start or keep dying, so trying again is of no use. The message is for the user."""


class _LaunchFailed(Exception):
    """One supervisor could not start, or died while it was watched. The message is the cause."""


class Starter:
    """Starts supervisors for one request. After too many deaths, it watches one to learn the cause.

    It tries however many have died before, so nothing has to be cleared away once the cause is mended.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unwatched_starts = 0
        self._any_started = False
        self._survived_watch = False

    def start(self) -> None:
        """Try once to start a supervisor. If this returns, it is worth sending the request again.

        Raises:
            SupervisorBroken: It is not.
        """
        too_many_strikes = self._strikes() >= MAX_STRIKES
        if too_many_strikes or self._unwatched_starts >= _MAX_UNWATCHED_STARTS:
            self._start_and_watch(died_before=too_many_strikes or self._any_started)
            return
        try:
            if _launch(self._folder, watch=False) == STARTED:
                self._unwatched_starts += 1
                self._any_started = True
        except _LaunchFailed:
            self._unwatched_starts += 1

    def _start_and_watch(self, *, died_before: bool) -> None:
        if self._survived_watch:  # one lived for as long as it was left alone
            raise self._broken("keeps dying on this request", self._cause_from_log())
        try:
            outcome = _launch(self._folder, watch=True)
        except _LaunchFailed as cause:
            raise self._broken("keeps dying" if died_before else "cannot start", str(cause)) from None
        if outcome == STARTED:
            self._unwatched_starts = 0
            self._survived_watch = True

    def _broken(self, problem: str, cause: str) -> SupervisorBroken:
        return SupervisorBroken(
            f"the local supervisor {problem}: {cause}. Its files and log are in {self._folder}. "
            "Mend that and try again: queued jobs are kept"
        )

    def _cause_from_log(self) -> str:
        with contextlib.suppress(OSError):
            if line := _last_line((self._folder / LOG_FILE).read_bytes()):
                return f"its log ends in {line}"
        return "its log is empty, so a signal may have ended it"

    def _strikes(self) -> int:
        try:
            return (self._folder / STRIKES_FILE).stat().st_size
        except OSError:
            return 0


def _launch(folder: Path, *, watch: bool) -> str:
    """Run a launcher, and return `STARTED` or `LOCK_TAKEN`."""
    if not sys.executable:
        raise _LaunchFailed("this Python does not know the path of its own program (sys.executable)")
    environment = {name: os.environ[name] for name in _INTERPRETER_VARIABLES if name in os.environ}
    if watch:
        environment[WATCH_VARIABLE] = "1"
    try:
        launcher = subprocess.run(
            [sys.executable, "-SP", "-c", _BOOTSTRAP, *_import_folders()],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment,
            cwd=folder,
            start_new_session=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except OSError as error:
        raise _LaunchFailed(error) from error
    except subprocess.TimeoutExpired:  # it may only be slow, and be there for the next call
        raise UnavailableError(
            f"the local supervisor in {folder} is not ready after {_TIMEOUT_SECONDS:g} s"
        ) from None
    # Its output decides, since a program that ignores SIGCHLD sees every exit as 0.
    outcome = _last_line(launcher.stdout) or _last_line(launcher.stderr) or describe_exit(launcher.returncode)
    if outcome not in (STARTED, LOCK_TAKEN):
        raise _LaunchFailed(outcome)
    return outcome


def _import_folders() -> list[Path]:
    """Return the folders that hold this package and, where it is needed, psutil."""
    folders = [Path(__file__).parent.parent]
    if sys.platform != "linux":
        psutil = importlib.util.find_spec("psutil")
        if psutil and psutil.origin:
            folders.append(Path(psutil.origin).parent.parent)
    return [folder.absolute() for folder in folders]


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]
