"""What the stand-ins share: a folder of jobs, and a process that runs each one."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path


class Refused(Exception):
    """A submit that the scheduler or the site does not take: its words, and the command's exit code."""

    def __init__(self, text, code):
        super().__init__(text, code)
        self.text = text
        self.code = code


@dataclass
class Job:
    """A plain job has the one index `None`. `granted` is what the request means under the site's rules."""

    name: str
    indices: list[int | None]
    granted: dict
    parents: list[int] = field(default_factory=list)
    number: int = 0


class Cluster:
    """Job N is the file `jobs/N`. Beside it, `N.INDEX.start`, `.kill` and `.end` tell of each element."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.settings = json.loads((self.folder / "settings").read_text())

    def configure(self, **settings):
        self.settings |= settings
        self._write(self.folder / "settings", self.settings)

    def jobs(self):
        """The jobs that have not been purged, by number."""
        numbers = sorted(int(path.name) for path in (self.folder / "jobs").iterdir() if path.name.isdigit())
        kept = (number for number in numbers if number not in self.settings.get("purged", ()))
        return {number: Job(**json.loads(self._file(number).read_text())) for number in kept}

    def started(self, job, index):
        return self._file(job.number, index, "start").exists()

    def end(self, job, index):
        """The element's `code`, and the `cause` if it was killed. `None` until it ends."""
        path = self._file(job.number, index, "end")
        return json.loads(path.read_text()) if path.exists() else None

    def ended(self, job):
        return all(self.end(job, index) for index in job.indices)

    def kill(self, job, index):
        self._file(job.number, index, "kill").touch()

    def submit(self, job, script, index_variable):
        """Give the job its number, and start a process for each element."""
        with open(self.folder / "counter", "a") as counter:  # it has one byte for each job so far
            fcntl.flock(counter, fcntl.LOCK_EX)
            job.number = os.fstat(counter.fileno()).st_size + 1
            counter.write(".")
        self._file(job.number, "script").write_text(script)
        self._write(self._file(job.number), asdict(job))
        sys.stdout.flush()
        for index in job.indices:
            if os.fork() == 0:
                try:
                    os.setsid()
                    end = self._run(job, index, {} if index is None else {index_variable: str(index)})
                    self._write(self._file(job.number, index, "end"), end)
                finally:
                    os._exit(0)

    def _run(self, job, index, variables):
        """Wait for the parents, run one element to its end, and return what `end` will give."""
        killed = self._file(job.number, index, "kill").exists
        while not killed() and not all(map(self.ended, self._parents(job))):
            time.sleep(0.1)
        if killed():
            return {"code": None, "cause": "owner"}
        self._file(job.number, index, "start").touch()
        process = subprocess.Popen(
            ["bash", self._file(job.number, "script")],
            env={"PATH": os.defpath, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        cause, limit = None, job.granted.get("limit")
        while process.poll() is None and not cause:
            time.sleep(0.05)
            if killed():
                cause = "owner"
            elif limit and _resident_megabytes(process.pid) > limit:
                cause = "memory"
        for pid in _session_members(process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        code = process.wait()
        if code < 0:  # it died of a signal, which a shell reports as 128 + N
            code = 128 - code
        return {"code": code, "cause": cause}

    def _parents(self, job):
        return [other for other in self.jobs().values() if other.number in job.parents]

    def _file(self, *parts):
        return self.folder / "jobs" / ".".join(map(str, parts))

    def _write(self, path, value):
        draft = path.with_name(f"{path.name}.draft")
        draft.write_text(json.dumps(value))
        draft.replace(path)


def _session_members(leader):
    """The processes of one job, in order of their ids."""
    members = []
    for pid in sorted(map(int, filter(str.isdigit, os.listdir("/proc")))):
        with contextlib.suppress(OSError):
            if os.getsid(pid) == leader:
                members.append(pid)
    return members


def _resident_megabytes(leader):
    pages = 0
    for pid in _session_members(leader):
        with contextlib.suppress(OSError):
            pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20
