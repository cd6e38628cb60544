"""What a worker reads: a batch's description and its tasks. ../for_workers.py writes both."""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

FORMAT = 1  # a worker passes over a batch of another, and its successor comes from the release that wrote it
DESCRIPTION = "queues.json"
TASKS = "tasks"  # the offset of each task and of the file's end, and then the tasks
OFFSET = struct.Struct("<Q")
SHARD = 1000

_decode = json.JSONDecoder().raw_decode


class Need(NamedTuple):
    """What a job takes of a worker. `None` is for a job that does not say."""

    cpus: int = 1
    memory: int | None = None
    disk: int = 0
    gpus: int = 0
    seconds: float | None = None
    hosts: Sequence[str] = ()


class Task:
    """One job. Most attributes are inputs of the job script too, which runner/inputs.sh describes.

    Attributes:
        words: The command. A barrier has none.
        parents: Runs of claims: their batch's token, the first slot, their number, whether they have to
            succeed, and whether one that fails may run again.
        queued_parents: For a lane, the `parents` of runner/inputs.sh, which the scheduler has waited for.
        logical_cwd: The path by which the submitter knows the working folder, if that is another.
        may_retry: A client gives it another attempt if it fails.
    """

    slot: int
    id: str
    index: int
    attempt: int
    cwd: str
    stdin: str
    stdout: str
    stderr: str | None = None
    shell: str | None = None
    words: Sequence[str] = ()
    need: Need
    parents: list[list[Any]]
    queued_parents: Sequence[str] = ()
    logical_cwd: str | None = None
    may_retry = False

    has_options = False
    env: Sequence[str] = ()
    earlier_claims: Sequence[str] = ()
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    earlier_suffix: str | None = None
    script: str | None = None
    script_copy = ""
    script_in_pieces = False
    stand_in_words: Sequence[str] = ()
    job_number: int | None = None
    script_variables: Sequence[str] = ()
    named_stdout: str | None = None
    named_stderr: str | None = None
    appends = False
    script_rank_cpus = 1
    host_files = ""

    def __init__(self, batch: Batch, stored: dict[str, Any]) -> None:
        self.parents = []
        vars(self).update(stored)
        self.batch = batch
        self.need = batch.needs[stored["need"]]
        self.claim = claim_path(batch.folder, self.slot)
        if self.shell:
            self.words = [batch.shell_start + self.words[0]]


class Batch:
    """Jobs that a client has published together.

    Attributes:
        needs: Each different need among its tasks, which name theirs by its position.
        queues: For each, its first slot, the slot after its last, and a need that covers all its jobs.
        shell_start: What the text of every shell command begins with.
        index_variable: The scheduler's variable that is to hold each job's index.
        signal_delay: How much later than a job the worker may get the scheduler's signal, in seconds.
    """

    def __init__(self, folder: str, stored: dict[str, Any]) -> None:
        self.folder = folder
        self.token: str = stored["token"]
        self.event_log: str = stored["event_log"]
        self.needs = [Need(*need) for need in stored["needs"]]
        self.queues: list[tuple[int, int, Need]] = [
            (start, stop, Need(*need)) for start, stop, need in stored["queues"]
        ]
        self.shell_start: str = stored["shell_start"]
        self.index_variable: str | None = stored["index_variable"]
        self.signal_delay: float = stored["signal_delay"]

    @classmethod
    def read(cls, folder: str) -> Batch | None:
        """`None` for a batch that is not for this worker, such as the one that it came in itself."""
        try:
            with open(f"{folder}/{DESCRIPTION}", "rb") as file:
                stored = json.loads(os.fsdecode(file.read()))
        except FileNotFoundError:
            return None
        return cls(folder, stored) if stored["format"] == FORMAT else None


class TaskReader:
    """Keeps one file open, however many batches there are."""

    def __init__(self) -> None:
        self._batch: Batch | None = None
        self._file = -1

    def read(self, batch: Batch, slot: int) -> Task:
        if batch is not self._batch:
            file = os.open(f"{batch.folder}/{TASKS}", os.O_RDONLY)
            if self._batch:
                os.close(self._file)
            self._batch, self._file = batch, file
        (start,), (stop,) = OFFSET.iter_unpack(os.pread(self._file, 2 * OFFSET.size, slot * OFFSET.size))
        return Task(batch, _decode(os.fsdecode(os.pread(self._file, stop - start, start)))[0])


def claim_path(batch_folder: str, slot: int) -> str:
    return f"{batch_folder}/{slot // SHARD}/{slot}"


def folder_of(token: str, beside: Batch) -> str:
    """The folder of another batch of the same group."""
    return f"{os.path.dirname(os.path.dirname(beside.folder))}/{token[-2:]}/{token}"
