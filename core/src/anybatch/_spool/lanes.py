"""Lets a scheduler run many elements of a batch in one process: see `Batch.lane_script` and worker/lane.py.

These files lie beside those of shared.py, so any element can still run by its script.

lane.json, tasks   the jobs: see worker/task.py
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from anybatch._spool import files, for_workers, render, worker_program
from anybatch._spool.inherited import limits
from anybatch._spool.protocol import BatchContents, JobToRun
from anybatch._spool.script import JobCall

MIN_JOBS = 50  # fewer would not repay the start of Python

DESCRIPTION = "lane.json"
_NEED_THE_SCRIPT = frozenset({"launcher", "warn_before"})


def suit(contents: BatchContents, pack: int) -> bool:
    """Whether lanes would run these jobs just as their scripts would, and sooner."""
    capabilities, submitter = contents.capabilities, contents.variables.process
    if not (capabilities.lanes and capabilities.shared_filesystem and sys.executable and submitter):
        return False
    if (
        len(contents.jobs) < MIN_JOBS
        or pack
        or contents.batch.restartable
        or contents.resources.may_span_nodes
    ):
        return False
    # A limit on CPU time or memory is meant for each command, and would strike the lane too.
    for_command = limits.for_job(submitter.limits, submitter.limits, capabilities.inheritance).command
    return not (for_command.hard or for_command.soft) and all(map(_suits, contents.jobs))


def _suits(job: JobToRun) -> bool:
    is_worker, has_directives = job.index < 0, job.script and job.script.setting
    return not is_worker and not has_directives and _NEED_THE_SCRIPT.isdisjoint(job.fields)


def write(folder: str, log: str, contents: BatchContents, calls: Sequence[JobCall]) -> Sequence[str]:
    """Add to a batch's folder what a lane reads. Returns the command that starts one."""
    tasks = []
    for call in calls:
        task = for_workers.task_of(call, contents.variables)
        task["need"] = 0
        if call.options.parents:
            task["queued_parents"] = call.options.parents
        tasks.append(task)
    capabilities, resources = contents.capabilities, contents.resources
    need = worker_program.need_of(resources)._replace(cpus=render.cpus_of(resources), memory=None)
    description = for_workers.describe(folder, log, capabilities, for_workers.write_tasks(folder, tasks))
    description |= {
        "needs": [need],
        "queues": [],
        "element_variable": capabilities.index_variable,
        "kill_counts": (render.VMSTAT, render.CGROUP_LIST, render.CGROUP_ROOT),
    }
    files.write(path := os.path.join(folder, DESCRIPTION), for_workers.encode(description))
    return worker_program.lane_command(str(Path(folder).parent.parent), path)
