"""The process's one DRMAA session. Nothing else touches the `drmaa` package."""

import atexit
import contextlib
import os
import re
import signal
import threading
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from anybatch import AnybatchError, ConfigError, ExitInfo, State, UnreadableError, Usage
from anybatch_drmaa import _errors, _slurm
from anybatch_drmaa._errors import (
    DENIED,
    NO_SESSION,
    NO_SUCH_JOB,
    NO_USAGE,
    STILL_OPEN,
    WRONG_STATE,
    Failure,
    code_of,
)

# Grid Engine queues the job of a user whom no queue admits, and reports a denial all the same.
_TAKEN_ANYWAY = re.compile(r'^Your job(?:-array)? ([0-9]+)\S* \(".*"\) has been submitted', re.MULTILINE)
_NO_WAIT = 0
_LATEST_SECOND = 1e11  # since 1970


def load(library: str | None) -> Any:
    """Import `drmaa`, which loads the C library that the environment names."""
    before = os.environ.get("DRMAA_LIBRARY_PATH")
    if library:
        os.environ["DRMAA_LIBRARY_PATH"] = library
    try:
        import drmaa
    except ImportError as error:
        raise ConfigError(f"cannot import drmaa ({error}): run `pip install drmaa`") from None
    except (RuntimeError, OSError, AttributeError) as error:
        fix = "set library under [backends.drmaa], or DRMAA_LIBRARY_PATH, to your scheduler's libdrmaa.so"
        if "static TLS" in str(error):
            fix = "start Python with LD_PRELOAD=libjemalloc.so.2"
        raise ConfigError(f"cannot load the DRMAA library ({error}): {fix}") from None
    finally:
        if library:
            os.environ.pop("DRMAA_LIBRARY_PATH")
            os.environ.update({} if before is None else {"DRMAA_LIBRARY_PATH": before})
    return drmaa.Session()


class Session:
    """A process can hold only one session, and the package shares one error buffer: hence the lock.

    The library tells of each job's end once, so ends are kept here.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._api: Any = None
        self._system = ""
        self._contact: str | None = None
        self._pid: int | None = None
        self._open: set[str] = set()
        self._ends: dict[str, ExitInfo] = {}

    def system(self, library: str | None) -> str:
        """The scheduler's name and version. It needs no session."""
        with self._lock, _translated():
            self._api = self._api or load(library)
            # Grid Engine's library leaves out its own name when another thread asks.
            self._system = self._system or str(self._api.drmsInfo)
            return self._system

    @property
    def is_slurm(self) -> bool:
        """Known once `system` has been asked."""
        return self._system.upper().startswith("SLURM")

    @contextlib.contextmanager
    def joined(self, contact: str | None) -> Iterator[None]:
        """Hold the session, starting it if need be. The methods below work only inside."""
        if self._pid not in (None, os.getpid()):
            raise ConfigError("a DRMAA session does not survive fork(): start workers with the spawn method")
        with self._lock, _translated():
            if self._pid is not None and contact != self._contact:
                self._close()
            if self._pid is None:
                self._start(contact)
            try:
                yield
            except Exception as error:
                if code_of(error) == NO_SESSION:  # the program closed it, so the next call starts another
                    self._leave()
                raise

    def rejoin(self) -> None:
        """Start the session anew, which takes in the jobs that other processes have put in it."""
        self._close()
        self._start(self._contact)

    def run(self, attributes: Mapping[str, object], size: int) -> list[str]:
        template = self._api.createJobTemplate()
        logged: list[str] = []
        try:
            for name, value in attributes.items():
                setattr(template, name, value)
            if self.is_slurm:
                with _slurm.logged_errors() as logged, _slurm.naming_the_error():
                    ids = self._send(template, size)
            else:
                ids = self._send(template, size)
        except Exception as error:
            if not (failure := Failure.of(error)) or failure.code == NO_SESSION:
                raise
            if taken := _TAKEN_ANYWAY.search(failure.words):
                self._api.control(taken[1], "terminate")
            raise _errors.of_submit(failure, size, "\n".join(logged)) from None
        finally:
            with contextlib.suppress(Exception):  # must not hide a submission that worked
                self._api.deleteJobTemplate(template)
        if len(ids) != size:
            raise UnreadableError(f"the DRMAA library gave {len(ids)} ids for {size} jobs")
        for job in ids:
            self._ends.pop(job, None)
        self._open.update(ids)
        return ids

    def status(self, job: str) -> str | None:
        """The job's state word, or `None` if it is not open. One request to the scheduler."""
        try:
            word = str(self._api.jobStatus(job))
        except KeyError as error:  # the package has no word for a state that the standard lacks
            return f"state {error}"
        except Exception as error:
            if code_of(error) != NO_SUCH_JOB:
                raise
            return None
        return None if word in ("done", "failed") else word

    def holds(self, job: str) -> bool:
        """Whether the job is in this session, open or ended. Collects its end if it has one."""
        if job in self._ends:
            return True
        try:
            if end := self._collect(job):
                self._ends[job] = end
        except Exception as error:
            if code_of(error) == STILL_OPEN:
                self._open.add(job)
                return True
            if code_of(error) == NO_USAGE:
                self._ends[job] = ExitInfo(
                    State.FAILED, reason="DRMAA says that the job ended without running"
                )
            elif code_of(error) != NO_SUCH_JOB:
                raise
        self._open.discard(job)
        return job in self._ends

    def end(self, job: str) -> ExitInfo | None:
        return self._ends.get(job) if self.holds(job) else None

    def control(self, job: str, action: str) -> None:
        try:
            self._api.control(job, action)
        except Exception as error:
            if not (failure := Failure.of(error)) or failure.code == NO_SESSION:
                raise
            # To several libraries, a job that has just ended is an internal error.
            if failure.code not in (NO_SUCH_JOB, *WRONG_STATE) and self.status(job):
                raise _errors.of_control(failure) from None

    def _send(self, template: Any, size: int) -> list[str]:
        try:
            return list(
                self._api.runBulkJobs(template, 1, size, 1) if size > 1 else [self._api.runJob(template)]
            )
        except UnicodeDecodeError as error:
            # The package cannot decode the error's words, and loses its code. Libraries write ASCII, so these
            # are a site's, which come with a refusal.
            raise Exception(f"code {DENIED}: {error.object.decode(errors='replace')}") from None

    def _collect(self, job: str) -> ExitInfo | None:
        info = self._api.wait(job, _NO_WAIT)
        end = _ending(info)
        if not self.is_slurm:
            return end
        # It also gives exit 0 for a job that was cancelled before its start, or that ran and is now
        # forgotten. The wait has cleared its memory of the job, so these questions reach Slurm.
        if end.state is State.SUCCEEDED and self._api.jobStatus(job) != "done":
            info = self._api.wait(job, _NO_WAIT)
            end = ExitInfo(State.FAILED, reason="Slurm ended the job, and DRMAA does not say why")
        return None if _slurm.is_unknown(info) else end

    def _start(self, contact: str | None) -> None:
        self._api.initialize(contact)
        self._contact, self._pid = contact, os.getpid()
        atexit.register(self._leave)

    def _close(self) -> None:
        for job in list(self._open):  # ends that are not collected now are gone
            self.holds(job)
        self._leave()

    def _leave(self) -> None:
        """Tell the scheduler to stop sending events. The jobs carry on."""
        if self._pid == os.getpid():
            self._pid = None
            atexit.unregister(self._leave)
            with self._lock, contextlib.suppress(Exception):
                self._api.exit()


SESSION = Session()


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except AnybatchError:
        raise
    except ValueError as error:  # bytes that are not UTF-8, or usage that the package cannot split
        raise UnreadableError(f"the DRMAA library gave an answer that cannot be read: {error}") from None
    except Exception as error:
        if not (failure := Failure.of(error)):
            raise
        raise _errors.of_query(failure) from None


def _ending(info: Any) -> ExitInfo:
    """`exitStatus` is 0 after a signal or an abort too, so it counts only with `hasExited`."""
    used = info.resourceUsage
    rss = _number(used, "ru_maxrss")
    usage = Usage(_number(used, "ru_wallclock"), _number(used, "cpu"), round(rss * 1024) if rss else None)
    state, code, number, reason = State.FAILED, None, None, None
    if info.hasSignal:
        number = getattr(signal.Signals, info.terminatedSignal, None)
        number, code = (int(number), 128 + number) if isinstance(number, int) else (None, None)
        reason = None if number else f"killed by {info.terminatedSignal}"
    elif info.hasExited and not info.wasAborted:
        code = info.exitStatus
        state = State.FAILED if code else State.SUCCEEDED
    else:
        reason = "the scheduler aborted the job, and DRMAA does not say why"
    return ExitInfo(
        state, code, number, reason, None, _moment(used, "start_time"), _moment(used, "end_time"), usage
    )


def _number(used: Mapping[str, str], key: str, limit: float = 1e14) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return value if 0 <= (value := float(used[key])) < limit else None
    return None


def _moment(used: Mapping[str, str], key: str) -> datetime | None:
    """Univa counts in milliseconds and Open Cluster Scheduler in microseconds, which only the size tells."""
    count = _number(used, key, _LATEST_SECOND * 1e6)
    if not count:
        return None
    while count > _LATEST_SECOND:
        count /= 1000
    return datetime.fromtimestamp(count, UTC)
