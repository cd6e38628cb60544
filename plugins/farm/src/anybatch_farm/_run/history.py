"""What earlier starts of a file have done, and whether it may start now."""

import contextlib
import fcntl
import time
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from anybatch import Client, Job, Snapshot, SpecError, State
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.keys import content_of
from anybatch_farm._run.campaign import Options
from anybatch_farm._run.results import End
from anybatch_farm._run.workers import records

RESUME_HINT = "add --resume to rejoin them"
_OPEN_STATES = [state for state in State if not state.ended]
_WORKER_STOP_SECONDS = 300
_START_SECONDS = 15.0
_RETRY_SECONDS = 0.05


@dataclass(slots=True)
class History:
    """What a start can build on.

    Attributes:
        done: The jobs that succeeded, by key.
        open: The jobs that have not ended, by key.
        workers: The ids of the open worker jobs of a `--workers` whose client is gone.
    """

    done: dict[str, End] = field(default_factory=dict)
    open: dict[str, Job] = field(default_factory=dict)
    workers: list[str] = field(default_factory=list)


@contextlib.contextmanager
def starting(
    client: Client, graph: Graph, options: Options, whole_run: contextlib.ExitStack | None = None
) -> Iterator[History]:
    """Read the history, and keep any other start of this file out until the block ends.

    `--workers` passes `whole_run`, since its commands are not in the journal for another start to see.
    Other starts are then refused until that stack is closed.
    """
    folder = client.folder(options.label)
    with _lock(folder / "start.lock", _START_SECONDS) as locked, contextlib.ExitStack() as this_block:
        if not locked:
            raise SpecError("another start of this file is slow or stopped: let it go on, or end it")
        holder = whole_run or this_block
        if not holder.enter_context(_lock(folder / "workers.lock", 0)):
            raise SpecError("an earlier start with --workers is still running: wait for it, or stop it")
        history = read(client, graph, options)
        if history.workers:  # they may be in the middle of a command
            client.cancel(history.workers)
            client.wait(history.workers, _WORKER_STOP_SECONDS)
            history = read(client, graph, options)
        yield history


@contextlib.contextmanager
def _lock(path: Path, patience: float) -> Iterator[bool]:
    """Hold a lock that the kernel gives up when we die. Yield False if another process keeps it too long."""
    with open(path, "a") as file:
        may_go_on, deadline = True, time.monotonic() + patience
        try:
            while not (may_go_on := _try_lock(file)) and time.monotonic() < deadline:
                time.sleep(_RETRY_SECONDS)
        except OSError as error:
            message = f"cannot lock {path} ({error.strerror}): do not start this file twice at once"
            warnings.warn(message, stacklevel=2)
        yield may_go_on


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def read(client: Client, graph: Graph, options: Options) -> History:
    """Read the journal and the workers' records. Raises `SpecError` if a start would run open jobs twice."""
    client.poll()
    states = None if options.resume else _OPEN_STATES
    jobs = {job.id: job for job in client.jobs(label=options.label, state=states)}
    latest: dict[str, Snapshot] = {}
    workers: list[str] = []
    for snapshot in client.snapshots(jobs.values()):
        if snapshot.key:
            latest[snapshot.key] = snapshot
        elif not snapshot.state.ended:  # the barrier that `--workers` puts behind its worker jobs
            workers += [str(parent) for parent in jobs[snapshot.id].spec.after_any]
    if workers and not options.resume:
        raise SpecError("the workers of an earlier start are still there: add --resume to carry on")

    recorded = records.latest(client.folder(options.label)) if options.resume else {}
    contents = {content_of(task.key) for task in graph.tasks}
    ran_before = any(content_of(key) in contents for key in (*latest, *recorded))
    still_open = {
        key: snapshot
        for key, snapshot in latest.items()
        if not snapshot.state.ended and (options.exclusive or content_of(key) in contents)
    }
    if still_open and not (options.resume and ran_before):
        raise _open_jobs_error(still_open.values(), can_resume=ran_before)
    if not options.resume:
        return History()

    removed = [snapshot.id for key, snapshot in still_open.items() if content_of(key) not in contents]
    if removed:
        warnings.warn(f"open jobs that are not in the file now go on, such as {removed[0]}", stacklevel=2)
    if not ran_before:
        warnings.warn("there is no earlier run of these jobs to resume, so all of them run", stacklevel=2)

    done = {key: End.of(snapshot) for key, snapshot in latest.items() if snapshot.state is State.SUCCEEDED}
    for key, (began, success) in recorded.items():
        if key in latest and latest[key].submitted >= began:
            continue  # the journal has the later attempt
        if success:
            done[key] = success
        else:
            done.pop(key, None)
    return History(done, {key: jobs[snapshot.id] for key, snapshot in still_open.items()}, workers)


def _open_jobs_error(jobs: Collection[Snapshot], *, can_resume: bool) -> SpecError:
    count = "1 open job" if len(jobs) == 1 else f"{len(jobs):,} open jobs"
    fix = RESUME_HINT if can_resume else "they have other commands or another working folder: wait for them"
    groups = " ".join(dict.fromkeys(job.group for job in jobs))
    return SpecError(f"an earlier start still has {count}: {fix}, or run `anybatch cancel {groups}`")
