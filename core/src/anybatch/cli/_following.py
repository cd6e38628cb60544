"""Copies a job's output to ours, as it grows and across its attempts."""

import codecs
import os
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import TextIO

from anybatch._client import snapshots as views
from anybatch._client import summary
from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._client.snapshots import Attempt, Snapshot
from anybatch._model.values import State
from anybatch.cli import _attending
from anybatch.cli._tables import sentence
from anybatch.cli._text import safe_text, say
from anybatch.errors import ConfigError, SpecError

STREAMS = ("stdout", "stderr")

_CHUNK = 1 << 16
_PATIENCE = 3.0  # seconds before saying why a job has not started


class Copy:
    """One file's way to one of our streams: byte for byte, or with control codes visible on a terminal."""

    def __init__(self, target: TextIO) -> None:
        self._target = target
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape") if target.isatty() else None
        self.offset = 0

    def advance(self, path: Path, *, since: float = 0, last: bool = False) -> None:
        """Copy what is new, unless the file was last written before `since`."""
        try:
            if not path.is_file():
                return
            descriptor = os.open(path, os.O_RDONLY)  # opening it anew makes NFS look again
        except FileNotFoundError:
            return
        except OSError as error:
            raise ConfigError(f"cannot read {path}: {error.strerror}") from None
        try:
            facts = os.fstat(descriptor)
            # Our own stdout may be that very file, which would then grow without end.
            if facts.st_mtime < since or self._is_target(facts):
                return
            self.offset = self.offset if facts.st_size >= self.offset else 0
            while self.offset < facts.st_size and (data := os.pread(descriptor, _CHUNK, self.offset)):
                self.offset += len(data)
                self._write(data, last and self.offset >= facts.st_size)
        finally:
            os.close(descriptor)

    def _is_target(self, facts: os.stat_result) -> bool:
        try:
            return os.path.samestat(facts, os.fstat(self._target.fileno()))
        except OSError:  # it is no file at all
            return False

    def _write(self, data: bytes, last: bool) -> None:
        if self._decoder:
            self._target.write(safe_text(self._decoder.decode(data, last), keep="\n\r\t"))
        else:
            self._target.buffer.write(data)
        self._target.flush()


def snapshot(client: Client, job: Job) -> Snapshot:
    """The job as the journal has it, with no step."""
    for found in views.snapshots(client._journal, [job._pk]):
        return found
    raise SpecError(f"the job {job.id} was removed by `anybatch clean`")


class Output:
    """The wanted streams of one attempt. Where both go to one file, it is copied once."""

    def __init__(self, attempt: Attempt, wanted: Collection[str]) -> None:
        self.number = attempt.number
        names = [name for name in STREAMS if name in wanted][: 1 if attempt.stdout == attempt.stderr else 2]
        self._copies = {name: Copy(getattr(sys, name) if len(wanted) > 1 else sys.stdout) for name in names}

    def advance(self, attempt: Attempt, job: Snapshot, spool: Path) -> None:
        """Copy what is new. Until the attempt has started, a file that it names is an older job's."""
        started = attempt.info.started if attempt.info else job.started
        for name, copy in self._copies.items():
            path: Path = getattr(attempt, name)
            if path.is_relative_to(spool / "groups"):
                copy.advance(path, last=bool(attempt.info))
            elif started:
                # The next attempt moves the file aside only as it starts.
                path = path if path.exists() else getattr(job, name)
                if (
                    not attempt.info
                    and self.number > 1
                    and not Path(f"{path}.attempt{self.number - 1}").exists()
                ):
                    continue
                since = 0 if attempt.info else job.submitted.timestamp()
                copy.advance(path, since=since, last=bool(attempt.info))


def spool_of(job: Job) -> Path:
    """The spool that the job was submitted with."""
    return Path(os.fsdecode(job._row()["spool"]))


class Follower:
    """Copies a job's output, from its first or its latest attempt on."""

    def __init__(self, client: Client, job: Job, wanted: Collection[str], *, from_first: bool) -> None:
        self._client, self._job, self._wanted = client, job, wanted
        self._spool = spool_of(job)
        self._output = Output(job.attempts()[0 if from_first else -1], wanted)

    def catch_up(self) -> None:
        """Copy what is there now."""
        self._copy(snapshot(self._client, self._job), self._job.attempts())

    def _copy(self, now: Snapshot, attempts: list[Attempt]) -> None:
        for attempt in attempts[self._output.number - 1 :]:
            if attempt.number > self._output.number:
                ended = attempts[attempt.number - 2].info
                say(f"attempt {self._output.number} of {now.id}: {ended and ended.reason}; trying again")
                self._output = Output(attempt, self._wanted)
            self._output.advance(attempt, now, self._spool)

    def follow(self) -> Snapshot:
        """Copy until the job has ended, and say what delays it."""
        client, job = self._client, self._job
        outages = _attending.Outages(client)
        began, told = time.monotonic(), None
        steps = _attending.steps(client)
        while True:
            if next(steps):
                now, attempts = snapshot(client, job), job.attempts()
                groups = [each.group for each in summary.summarise(client._journal, [(job._pk, job._pk)])]
            self._copy(now, attempts)
            if now.info:
                return now
            outages.check(groups)
            if now.state is not State.RUNNING and time.monotonic() > began + _PATIENCE:
                if told != (told := sentence(now)):
                    say(f"{job.id} is {told}")
            elif now.state is State.RUNNING:
                began = time.monotonic()
                if told:
                    told = None
                    say(f"{job.id} is running{f' on {now.host}' * bool(now.host)}")
