"""Writes a batch that no scheduler gets: its group's workers find it in the log, and take its jobs.

manifest.json, SHARD/SLOT   as in shared.py. The slots after the last job's are barriers'
queues.json, tasks          the jobs: see worker/task.py
tickets.N, claimed.N        how far queue N has come: see worker/queues.py
SHARD/SLOT.signal           the signals that the worker is to give that job, one a line
"""

import contextlib
import itertools
import json
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from anybatch._model.values import Capabilities
from anybatch._spool import event_log, files, render
from anybatch._spool.group_folder import Variables
from anybatch._spool.inherited import arrays
from anybatch._spool.layout import SHARD
from anybatch._spool.process_state import ProcessState
from anybatch._spool.protocol import JobToRun
from anybatch._spool.script import JobCall
from anybatch._spool.worker import queues, task
from anybatch._spool.worker.main import dismissal
from anybatch._spool.worker.task import Need

_BARRIER = Need(cpus=0, memory=0)

encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Parent(NamedTuple):
    """A job or a barrier that workers have been given, in this batch or an earlier one."""

    token: str
    slot: int
    must_succeed: bool
    may_retry: bool


@dataclass(frozen=True, slots=True)
class Entry:
    """What one slot holds. A barrier has no job."""

    job: JobToRun | None
    parents: Sequence[Parent]
    need: Need = _BARRIER
    may_retry: bool = False


def kind_of(need: Need) -> tuple[Any, ...]:
    """Jobs of one kind share a queue, and kinds sort with the largest first, which small ones could starve.

    Amounts count as alike within a factor of two, so that a list in which all differ has few queues.
    """
    amounts = (need.memory, need.disk, need.seconds)
    return (
        -need.gpus,
        -need.cpus,
        *(-math.log2(each) // 1 if each else 1 for each in amounts),
        tuple(need.hosts),
    )


def write(
    folder: str, log: str, entries: Sequence[Entry], capabilities: Capabilities, variables: Variables
) -> None:
    """Make the batch's folder. Entries of one kind are next to each other, with parents first."""
    needs = {need: number for number, need in enumerate(dict.fromkeys(entry.need for entry in entries))}
    tasks = [_task(slot, entry, capabilities, variables) for slot, entry in enumerate(entries)]
    for entry, each in zip(entries, tasks, strict=True):
        each["need"] = needs[entry.need]
    event_log.create(log)
    os.makedirs(folder, 0o700)
    for shard in range(math.ceil(len(entries) / SHARD)):
        os.mkdir(f"{folder}/{shard}", 0o700)
    description = describe(folder, log, capabilities, write_tasks(folder, tasks))
    description |= {"needs": list(needs), "queues": _queues(entries)}
    for number in range(len(description["queues"])):
        files.write(f"{folder}/{queues.TICKETS}.{number}", "")
        files.write(f"{folder}/{queues.CLAIMED}.{number}", "\0")
    files.write(f"{folder}/{task.DESCRIPTION}", encode(description))
    for logs in {entry.job.log_folder for entry in entries if entry.job}:
        os.makedirs(logs, 0o700, exist_ok=True)


def describe(folder: str, log: str, capabilities: Capabilities, shell_start: str) -> dict[str, Any]:
    """What a `task.Batch` is made from, but for its needs and queues."""
    delay = capabilities.signal_delay
    return {
        "format": task.FORMAT,
        "token": os.path.basename(folder),
        "event_log": log,
        "shell_start": shell_start,
        "index_variable": arrays.index_variable(capabilities),
        "signal_delay": delay.total_seconds() if delay else 0,
    }


def _task(slot: int, entry: Entry, capabilities: Capabilities, variables: Variables) -> dict[str, Any]:
    stored: dict[str, Any] = {"index": 0}
    if entry.job:
        stored = task_of(render.call_for_worker(entry.job, capabilities, variables), variables)
    own = {"parents": _runs(entry.parents), "may_retry": entry.may_retry}
    return stored | {name: value for name, value in own.items() if value} | {"slot": slot}


def task_of(call: JobCall, variables: Variables) -> dict[str, Any]:
    """The attributes of a `Task`, but for its need, its parents, and those that have their defaults."""
    inputs = call.inputs
    stored = {name: value for name, value in vars(inputs).items() if value}
    stored.update(slot=inputs.slot, index=inputs.index, words=call.words)
    if call.options.has_options:
        stored.update(
            (name, value) for name, value in vars(call.options).items() if value and name != "parents"
        )
    if logical := _logical(inputs.cwd, variables.process):
        stored["logical_cwd"] = logical
    return stored


def _logical(cwd: str, submitter: ProcessState | None) -> str | None:
    """See inherited/logical_folder.sh."""
    if submitter and submitter.logical_folder and f"{cwd}/".startswith(f"{submitter.folder}/"):
        return submitter.logical_folder + cwd.removeprefix(str(submitter.folder))
    return None


def _runs(parents: Iterable[Parent]) -> list[list[Any]]:
    """Neighbours as one entry, so that a job with a million parents is small."""
    runs: list[list[Any]] = []
    for token, slot, *terms in sorted(parents):
        if runs and [runs[-1][0], runs[-1][1] + runs[-1][2], *runs[-1][3:]] == [token, slot, *terms]:
            runs[-1][2] += 1
        else:
            runs.append([token, slot, 1, *terms])
    return runs


def _queues(entries: Sequence[Entry]) -> list[tuple[int, int, Need]]:
    kinds = {need: kind_of(need) for need in {entry.need for entry in entries}}
    found, start = [], 0
    for _, alike in itertools.groupby((entry.need for entry in entries), kinds.__getitem__):
        needs = list(alike)
        most: dict[str, Any] = {
            name: max(getattr(each, name) or 0 for each in needs) for name in ("memory", "disk", "seconds")
        }
        covering = needs[0]._replace(**{name: amount for name, amount in most.items() if amount})
        found.append((start, start + len(needs), covering))
        start += len(needs)
    return found


def write_tasks(folder: str, tasks: Sequence[dict[str, Any]]) -> str:
    """Returns what the text of every shell command begins with, which it takes off each."""
    in_shells = [each for each in tasks if "shell" in each]
    shell_start: str = os.path.commonprefix([each["words"][0] for each in in_shells])  # noqa: RUF071 (no paths)
    for each in in_shells:
        each["words"] = [each["words"][0].removeprefix(shell_start)]
    texts = [os.fsencode(encode(each)) for each in tasks]
    offsets = itertools.accumulate(map(len, texts), initial=task.OFFSET.size * (len(texts) + 1))
    with open(os.open(f"{folder}/{task.TASKS}", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.writelines(map(task.OFFSET.pack, offsets))
        file.writelines(texts)
    return shell_start


def request_signal(claim: str, name: str) -> None:
    """Ask the worker that runs this job to send it a signal."""
    path = f"{claim}.signal"
    with (
        files.writing(claim),
        open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "w") as file,
    ):
        file.write(f"{name}\n")


def abandon(claim: str) -> None:
    """A job has been judged, and its record has no end. The workers must not keep its children waiting."""
    with contextlib.suppress(OSError), open(os.open(claim, os.O_WRONLY | os.O_APPEND), "w") as file:
        file.write("\nnote abandoned\n")


def dismiss(group_folder: str, number: int, attempt: int) -> None:
    """A worker that counts as ended is to take no further job, even if its node runs on."""
    with contextlib.suppress(OSError):
        files.write(dismissal(group_folder, f"{number}.{attempt}"), "")
