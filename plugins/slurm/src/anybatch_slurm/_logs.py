"""Reads what slurmstepd wrote in a batch's folder as it stopped a job.

That is the only sign of a kill under OverMemoryKill, and without accounting the only trace of a job
that the controller has forgotten. It names a task by a raw job id, which each task notes as it starts.
"""

import re
from pathlib import Path

from anybatch import Handle, State, Status
from anybatch_slurm import _ids

LOG_FILE = "log"  # the stderr of all tasks
STARTS_FILE = "starts"  # their stdout, which gets this one line from each:
NOTE_START = 'echo "job $SLURM_JOB_ID task ${SLURM_ARRAY_TASK_ID-} run ${SLURM_RESTART_COUNT-0}"; exec >&2'

OVER_MEMORY = Status(State.OUT_OF_MEMORY, "exceeded its memory limit")

_START = re.compile(r"^job (\d+) task (\d{0,7}) run (\d+)$", re.MULTILINE)
_STOP = re.compile(r"\*\*\* JOB (\d+) ON \S+ CANCELLED AT \S+ (?:DUE TO ([A-Z]+ ?[A-Z]*))?")
_MEMORY_KILLS = (
    re.compile(r"(?:StepId=|Step |Job )(\d+)\S* exceeded (?:virtual )?memory limit"),
    re.compile(r"oom.kill event\S* in (?:StepId=|step )(\d+)"),
)
# By the words after "DUE TO".
_CAUSES = {
    "": Status(State.CANCELLED, "CANCELLED"),
    "TIME LIMIT": Status(State.TIMEOUT, "TIMEOUT"),
    "PREEMPTION": Status(State.PREEMPTED, "PREEMPTED"),
    "JOB REQUEUE": Status(State.PREEMPTED, "REQUEUED"),
    "NODE FAILURE": Status(State.NODE_FAILURE, "NODE_FAIL"),
}

# The tasks that started (`None` for a plain job), each with why Slurm stopped it, if it did.
Stops = dict[int | None, Status | None]


class Logs:
    """The logs of any batches. Each is read when first needed and then kept, so use one for one hook call."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, Stops] = {}

    def has_started(self, handle: Handle) -> bool:
        """Return whether the job's script began to run."""
        return _ids.task_of(handle) in self._stops(handle.folder)

    def stop_cause(self, handle: Handle) -> Status | None:
        """Return why Slurm stopped the job, if the log says that it did."""
        return self._stops(handle.folder).get(_ids.task_of(handle))

    def killed_for_memory(self, handle: Handle, state: State) -> bool:
        """Return whether OverMemoryKill stopped a job, whose state then says only failed or cancelled."""
        return state in (State.FAILED, State.CANCELLED) and self.stop_cause(handle) == OVER_MEMORY

    def _stops(self, folder: Path) -> Stops:
        if folder not in self._by_folder:
            self._by_folder[folder] = _read(folder)
        return self._by_folder[folder]


def parse(log: str, starts: str) -> Stops:
    """Join the texts of the two files by raw job id."""
    causes = {raw_id: _CAUSES.get(words.strip()) for raw_id, words in _STOP.findall(log)}
    for pattern in _MEMORY_KILLS:
        causes.update(dict.fromkeys(pattern.findall(log), OVER_MEMORY))
    stops: Stops = {}
    for raw_id, task, restarts in _START.findall(starts):
        cause = causes.get(raw_id)
        if cause and restarts != "0" and cause.state in (State.PREEMPTED, State.NODE_FAILURE):
            cause = None  # it may belong to an earlier run
        stops[int(task) if task else None] = cause
    return stops


def _read(folder: Path) -> Stops:
    try:
        log = (folder / LOG_FILE).read_text("ascii", "replace")
        starts = (folder / STARTS_FILE).read_text("ascii", "replace")
    except OSError:
        return {}
    return parse(log, starts)
