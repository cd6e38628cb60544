"""What slurmstepd wrote in a batch's folder as it stopped a job.

That is the only sign of a kill under OverMemoryKill, and without accounting the only trace of a job
that the controller has forgotten. It names a task by a raw job id, which each task notes as it starts.
"""

import re
from pathlib import Path

from anybatch import State, Status

LOG_FILE = "log"
STARTS_FILE = "starts"
NOTE_START = 'echo "job $SLURM_JOB_ID task ${SLURM_ARRAY_TASK_ID-} run ${SLURM_RESTART_COUNT-0}"; exec >&2'

START = re.compile(r"^job (\d+) task (\d{0,7}) run (\d+)$", re.MULTILINE)
STOP = re.compile(r"\*\*\* JOB (\d+) ON \S+ CANCELLED AT \S+ (?:DUE TO ([A-Z]+ ?[A-Z]*))?")
MEMORY = re.compile(
    r"(?:StepId=|Step |Job )(\d+)\S* exceeded (?:virtual )?memory limit"
    r"|oom.kill event\S* in (?:StepId=|step )(\d+)"
)
CAUSES = {
    "": Status(State.CANCELLED, "CANCELLED"),
    "TIME LIMIT": Status(State.TIMEOUT, "TIMEOUT"),
    "PREEMPTION": Status(State.PREEMPTED, "PREEMPTED"),
    "JOB REQUEUE": Status(State.PREEMPTED, "REQUEUED"),
    "NODE FAILURE": Status(State.NODE_FAILURE, "NODE_FAIL"),
}
OVER_MEMORY = Status(State.OUT_OF_MEMORY, "exceeded its memory limit")

# The tasks that started (`None` for a plain job), each with why Slurm stopped it, if it did.
Stops = dict[int | None, Status | None]


def parse(log: str, starts: str) -> Stops:
    causes = {job: CAUSES.get(why.strip()) for job, why in STOP.findall(log)}
    causes |= {limited or killed: OVER_MEMORY for limited, killed in MEMORY.findall(log)}
    stops: Stops = {}
    for job, task, run in START.findall(starts):
        cause = causes.get(job)
        # After a restart, these two causes may belong to an earlier run.
        stale = cause and run != "0" and cause.state in (State.PREEMPTED, State.NODE_FAILURE)
        stops[int(task) if task else None] = None if stale else cause
    return stops


def read(folder: Path) -> Stops:
    try:
        return parse(*((folder / name).read_text("ascii", "replace") for name in (LOG_FILE, STARTS_FILE)))
    except OSError:
        return {}
