"""What earlier starts of a file have done, and whether it may start now."""

import contextlib
import fcntl
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from anybatch import Client, Job, Snapshot, SpecError, State
from anybatch_farm import _records
from anybatch_farm._campaign import Options
from anybatch_farm._graph import Graph, content
from anybatch_farm._results import End

RESUME = "add --resume to rejoin them"
_OPEN = [state for state in State if not state.ended]
_STOP_SECONDS = 300


@dataclass(slots=True)
class History:
    """By key. `workers` are the open jobs of a `--workers` whose client is gone."""

    done: dict[str, End] = field(default_factory=dict)
    open: dict[str, Job] = field(default_factory=dict)
    workers: list[str] = field(default_factory=list)


@contextlib.contextmanager
def _locked(path: Path, *, wait: bool) -> Iterator[bool]:
    """Yield whether we hold this lock, which the kernel gives up when we die."""
    with open(path, "a") as file:
        held = True
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            held = False
        except OSError as error:
            message = f"cannot lock {path} ({error.strerror}): do not start this file twice at once"
            warnings.warn(message, stacklevel=2)
        yield held


@contextlib.contextmanager
def starting(
    client: Client, graph: Graph, options: Options, keep: contextlib.ExitStack | None = None
) -> Iterator[History]:
    """No other start of this file gets past here meanwhile, nor until `keep` is closed."""
    folder = client.folder(options.label)
    with _locked(folder / "start.lock", wait=True), contextlib.ExitStack() as briefly:
        if not (keep or briefly).enter_context(_locked(folder / "workers.lock", wait=False)):
            raise SpecError("an earlier start with --workers is still running: wait for it, or stop it")
        history = read(client, graph, options)
        if history.workers:  # they may be in the middle of a command
            client.cancel(history.workers)
            client.wait(history.workers, _STOP_SECONDS)
            history = read(client, graph, options)
        yield history


def read(client: Client, graph: Graph, options: Options) -> History:
    """Refuses a start that would run open jobs twice."""
    client.poll()
    jobs = {job.id: job for job in client.jobs(label=options.label, state=None if options.resume else _OPEN)}
    history = History()
    latest: dict[str, Snapshot] = {}
    for job in client.snapshots(jobs.values()):
        if job.key:
            latest[job.key] = job
        elif not job.state.ended:
            history.workers += map(str, jobs[job.id].spec.after_any)
    if history.workers and not options.resume:
        raise SpecError("the workers of an earlier start are still there: add --resume to carry on")
    recorded = _records.latest(client.folder(options.label)) if options.resume else {}
    contents = {content(task.key) for task in graph.tasks}
    related = any(content(key) in contents for key in (*latest, *recorded))
    alive = {
        key: jobs[job.id]
        for key, job in latest.items()
        if not job.state.ended and (options.exclusive or content(key) in contents)
    }
    if alive and not (options.resume and related):
        groups = " ".join(dict.fromkeys(job.id.partition(".")[0] for job in alive.values()))
        fix = RESUME if related else "they have other commands or another working folder: wait for them"
        raise SpecError(
            f"an earlier start still has {len(alive):,} open job{'s' * (len(alive) > 1)}: "
            f"{fix}, or run `anybatch cancel {groups}`"
        )
    if not options.resume:
        return history
    if strays := [job.id for key, job in alive.items() if content(key) not in contents]:
        warnings.warn(f"open jobs that are not in the file now go on, such as {strays[0]}", stacklevel=2)
    if not related:
        warnings.warn("there is no earlier run of these jobs to resume, so all of them run", stacklevel=2)
    history.open = alive
    history.done = {key: End.of(job) for key, job in latest.items() if job.state is State.SUCCEEDED}
    for key, (when, success) in recorded.items():
        if key not in latest or latest[key].submitted < when:
            history.done.pop(key, None)
            history.done.update({key: success} if success else {})
    return history
