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


def noting_start(script: str) -> str:
    first, _, rest = script.partition("\n")
    return f"{first}\n{NOTE_START}\n{rest}"


def parse(log: str, starts: str) -> dict[int | None, Status]:
    """Why Slurm stopped each task. The key of a plain job is `None`."""
    causes = {job: CAUSES[why.strip()] for job, why in STOP.findall(log) if why.strip() in CAUSES}
    causes |= {limited or killed: OVER_MEMORY for limited, killed in MEMORY.findall(log)}
    latest = {int(task) if task else None: (job, run) for job, task, run in START.findall(starts)}
    return {
        task: causes[job]
        for task, (job, run) in latest.items()
        # After a restart, these two causes may belong to an earlier run.
        if job in causes and (run == "0" or causes[job].state not in (State.PREEMPTED, State.NODE_FAILURE))
    }


def read(folder: Path) -> dict[int | None, Status]:
    try:
        log = (folder / LOG_FILE).read_text("ascii", "replace")
        return parse(log, (folder / STARTS_FILE).read_text("ascii", "replace")) if log else {}
    except OSError:
        return {}
