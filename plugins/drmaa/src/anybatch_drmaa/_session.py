"""The process's one DRMAA session. Nothing else calls the `drmaa` package."""

import atexit
import contextlib
import os
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from anybatch import ConfigError, ExitInfo, State, UnreadableError
from anybatch_drmaa import _accounting, _errors, _slurm
from anybatch_drmaa._errors import Code, Failure

_LIBRARY_VARIABLE = "DRMAA_LIBRARY_PATH"
_NO_WAIT = 0  # a timeout for `wait`
# Grid Engine queues the job of a user whom no queue admits, and reports a denial all the same.
_QUEUED_ANYWAY = re.compile(
    r'^Your job(?:-array)? (?P<id>[0-9]+)\S* \(".*"\) has been submitted', re.MULTILINE
)


def load(library: str | None) -> Any:
    """Import `drmaa`, which loads the C library, and return the package's session object."""
    try:
        with _library_in_environment(library):
            import drmaa
    except ImportError as error:
        raise ConfigError(f"cannot import drmaa ({error}): run `pip install drmaa`") from None
    except (RuntimeError, OSError, AttributeError) as error:
        if "static TLS" in str(error):  # the dynamic loader's message
            fix = "start Python with LD_PRELOAD=libjemalloc.so.2"
        else:
            fix = "set library under [backends.drmaa], or DRMAA_LIBRARY_PATH, to your scheduler's libdrmaa.so"
        raise ConfigError(f"cannot load the DRMAA library ({error}): {fix}") from None
    return drmaa.Session()


@contextlib.contextmanager
def _library_in_environment(library: str | None) -> Iterator[None]:
    """Name the library where the package looks for it, for as long as the block lasts."""
    if not library:
        yield
        return
    previous = os.environ.get(_LIBRARY_VARIABLE)
    os.environ[_LIBRARY_VARIABLE] = library
    try:
        yield
    finally:
        if previous is None:
            del os.environ[_LIBRARY_VARIABLE]
        else:
            os.environ[_LIBRARY_VARIABLE] = previous


class Session:
    """The session, for one thread at a time: a process can have only one, and one error buffer.

    The library tells of each job's end only once, so ends are kept here.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._api: Any = None
        self._system = ""
        self._contact: str | None = None
        self._owner_pid: int | None = None  # the process that started the session, while there is one
        self._open_jobs: set[str] = set()
        self._ends: dict[str, ExitInfo] = {}

    def system(self, library: str | None) -> str:
        """Load the library if need be, and return the scheduler's name and version. Call this first."""
        with self._lock, _errors.translated():
            if self._api is None:
                self._api = load(library)
            if not self._system:  # only once: Grid Engine's library leaves out its name for another thread
                self._system = str(self._api.drmsInfo)
            return self._system

    @contextlib.contextmanager
    def connected(self, contact: str | None) -> Iterator[None]:
        """Hold the session, starting it if need be. The methods below work only inside this block."""
        if self._owner_pid not in (None, os.getpid()):
            raise ConfigError("a DRMAA session does not survive fork(): start workers with the spawn method")
        with self._lock, _errors.translated():
            if self._owner_pid is not None and contact != self._contact:
                self._collect_and_exit()
            if self._owner_pid is None:
                self._start(contact)
            try:
                yield
            except Exception as error:
                if _errors.code_of(error) == Code.NO_ACTIVE_SESSION:
                    self._exit()  # the program closed it, so the next call starts another
                raise

    def reconnect(self) -> None:
        """Start the session anew, which takes in the jobs that other processes have put in it."""
        self._collect_and_exit()
        self._start(self._contact)

    def run_jobs(self, attributes: Mapping[str, object], size: int) -> list[str]:
        """Submit a job template with these attributes, as a bulk job if `size` is over 1. Return the ids."""
        template = self._api.createJobTemplate()
        slurm_errors: list[str] = []
        try:
            for name, value in attributes.items():
                setattr(template, name, value)
            if _slurm.is_slurm(self._system):
                with _slurm.capture_logged_errors() as slurm_errors, _slurm.recover_error_from_errno():
                    ids = self._run_template(template, size)
            else:
                ids = self._run_template(template, size)
        except Exception as error:
            failure = Failure.of(error)
            if failure is None or failure.code == Code.NO_ACTIVE_SESSION:
                raise
            if queued := _QUEUED_ANYWAY.search(failure.text):
                self._api.control(queued["id"], "terminate")
            raise _errors.submit_error(failure, size, "\n".join(slurm_errors)) from None
        finally:
            with contextlib.suppress(Exception):  # must not hide a submission that worked
                self._api.deleteJobTemplate(template)
        if len(ids) != size:
            raise UnreadableError(f"the DRMAA library gave {len(ids)} ids for {size} jobs")
        for job_id in ids:
            self._ends.pop(job_id, None)  # the end of an earlier job with the same id
        self._open_jobs.update(ids)
        return ids

    def job_state(self, job_id: str) -> str | None:
        """Return DRMAA's state for the job, or `None` if it is ended or unknown. This asks the scheduler."""
        try:
            state = str(self._api.jobStatus(job_id))
        except KeyError as error:  # the package has no name for a state that the standard lacks
            return f"state {error}"
        except Exception as error:
            if _errors.code_of(error) == Code.INVALID_JOB:
                return None
            raise
        return None if state in ("done", "failed") else state

    def contains(self, job_id: str) -> bool:
        """Return True if the job is in this session, ended or not. This collects its end, if it has one."""
        if job_id in self._ends:
            return True
        try:
            if end := self._reap(job_id):
                self._ends[job_id] = end
        except Exception as error:
            code = _errors.code_of(error)
            if code == Code.EXIT_TIMEOUT:  # it has not ended
                self._open_jobs.add(job_id)
                return True
            if code == Code.NO_RUSAGE:  # also for one that ran, and ended while the master was down
                reason = "DRMAA says that the job has ended, but not how"
                self._ends[job_id] = ExitInfo(State.FAILED, reason=reason)
            elif code != Code.INVALID_JOB:
                raise
        self._open_jobs.discard(job_id)
        return job_id in self._ends

    def end_of(self, job_id: str) -> ExitInfo | None:
        """Return how the job ended, if it has and is in this session."""
        return self._ends.get(job_id) if self.contains(job_id) else None

    def control(self, job_id: str, action: str) -> None:
        """Terminate, hold or release a job. That it has ended, or is in no state for that, is no error."""
        try:
            self._api.control(job_id, action)
        except Exception as error:
            failure = Failure.of(error)
            if failure is None or failure.code == Code.NO_ACTIVE_SESSION:
                raise
            if failure.code == Code.INVALID_JOB or failure.code in _errors.INCONSISTENT_STATE:
                return
            if self.job_state(job_id):  # to several libraries, a job that has just ended is an internal error
                raise _errors.control_error(failure) from None

    def _run_template(self, template: Any, size: int) -> list[str]:
        try:
            if size > 1:
                first, last, step = 1, size, 1
                return list(self._api.runBulkJobs(template, first, last, step))
            return [self._api.runJob(template)]
        except UnicodeDecodeError as error:
            # The package cannot decode the error's text, and loses its code. Libraries write ASCII, so the
            # text is a site's, which comes with a refusal.
            raise Failure(Code.DENIED_BY_DRM, error.object.decode(errors="replace")).exception() from None

    def _reap(self, job_id: str) -> ExitInfo | None:
        """Take the job's end from the library, which raises if there is none yet."""
        info = self._api.wait(job_id, _NO_WAIT)
        end = _accounting.exit_info(info)
        if not _slurm.is_slurm(self._system):
            return end
        # slurm-drmaa also gives exit 0 for a job that was cancelled before its start, or that ran and is now
        # forgotten. The wait has cleared its memory of the job, so these questions reach Slurm.
        if end.state is State.SUCCEEDED and self._api.jobStatus(job_id) != "done":
            info = self._api.wait(job_id, _NO_WAIT)
            end = ExitInfo(State.FAILED, reason="Slurm ended the job, and DRMAA does not say why")
        return None if _slurm.is_made_up_end(info) else end

    def _start(self, contact: str | None) -> None:
        self._api.initialize(contact)
        self._contact = contact
        self._owner_pid = os.getpid()
        atexit.register(self._exit)

    def _collect_and_exit(self) -> None:
        for job_id in list(self._open_jobs):  # ends that are not collected now are lost
            self.contains(job_id)
        self._exit()

    def _exit(self) -> None:
        """Tell the scheduler to stop sending events. The jobs carry on."""
        if self._owner_pid == os.getpid():
            self._owner_pid = None
            atexit.unregister(self._exit)
            with self._lock, contextlib.suppress(Exception):
                self._api.exit()


SESSION = Session()
