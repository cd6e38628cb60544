"""Copies a job's output to ours, as it grows and across its attempts."""

import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._client.snapshots import Attempt, Snapshot
from anybatch._model.spec import JobSpec
from anybatch._model.values import State
from anybatch.cli._output.file_copy import FileCopy
from anybatch.cli._output.notices import ProblemNotices
from anybatch.cli._output.states import sentence
from anybatch.cli._output.text import say
from anybatch.errors import SpecError

STREAMS = ("stdout", "stderr")

_QUIET_SECONDS = 3.0  # before saying why a job is not running


def snapshot_of(client: Client, job: Job) -> Snapshot:
    """The job as the journal has it, with no step."""
    found = next(client.select(job).snapshots(), None)
    if found is None:
        raise SpecError(f"the job {job.id} was removed by `anybatch clean`")
    return found


class AttemptOutput:
    """The wanted streams of one attempt. Where both go to one file, it is copied once."""

    def __init__(
        self, spec: JobSpec, attempt: Attempt, wanted: Collection[str], tail: int | None = None
    ) -> None:
        self.number = attempt.number
        self._is_named = {
            "stdout": bool(spec.stdout),
            "stderr": bool(spec.stdout if spec.join_output else spec.stderr),
        }
        streams = [stream for stream in STREAMS if stream in wanted]
        if attempt.stdout == attempt.stderr:
            streams = streams[:1]
        # A stream that is wanted alone goes to our stdout.
        targets = {"stdout": sys.stdout, "stderr": sys.stderr if len(wanted) > 1 else sys.stdout}
        self._copies = {stream: FileCopy(targets[stream], tail) for stream in streams}

    def copy_new(self, attempts: Sequence[Attempt], job: Snapshot) -> None:
        """Copy what is new. `attempts` are all of the job's."""
        attempt = attempts[self.number - 1]
        for stream, copy in self._copies.items():
            if self._is_named[stream]:
                self._copy_named(copy, stream, attempts, job)
            else:
                copy.copy_new(getattr(attempt, stream), is_complete=attempt.info is not None)

    def _copy_named(self, copy: FileCopy, stream: str, attempts: Sequence[Attempt], job: Snapshot) -> None:
        """A named file may be an older job's, or an earlier attempt's until it is moved aside."""
        attempt = attempts[self.number - 1]
        current: Path = getattr(job, stream)
        if attempt.info:
            moved: Path = getattr(attempt, stream)
            if attempt.info.started:
                copy.copy_new(current, is_complete=True, moves_to=moved)
        elif job.started:
            if self.number > 1:
                earlier: Path = getattr(attempts[self.number - 2], stream)
                if earlier == current or not earlier.exists():
                    return
            copy.copy_new(current, written_since=job.submitted.timestamp())


class Follower:
    """Copies a job's output, from its first or its latest attempt on."""

    def __init__(
        self, client: Client, job: Job, wanted: Collection[str], *, from_first: bool, tail: int | None = None
    ) -> None:
        self._client = client
        self._job = job
        self._wanted = wanted
        self._spec = job.spec
        self._earlier: AttemptOutput | None = None
        attempts = job.attempts()
        self._output = AttemptOutput(self._spec, attempts[0] if from_first else attempts[-1], wanted, tail)

    def catch_up(self) -> None:
        """Copy what is there now."""
        self._copy(snapshot_of(self._client, self._job), self._job.attempts())

    def _copy(self, now: Snapshot, attempts: Sequence[Attempt]) -> None:
        if len(attempts) < self._output.number:
            say(f"attempt {len(attempts)} of {now.id} has succeeded after all")
            self._output = self._earlier or AttemptOutput(self._spec, attempts[-1], self._wanted)
        self._output.copy_new(attempts, now)
        for attempt in attempts[self._output.number :]:
            ended = attempts[self._output.number - 1].info
            say(f"attempt {self._output.number} of {now.id}: {ended.reason if ended else None}; trying again")
            self._earlier, self._output = self._output, AttemptOutput(self._spec, attempt, self._wanted)
            self._output.copy_new(attempts, now)

    def follow(self) -> Snapshot:
        """Copy until the job has ended, and say what delays it."""
        watch = self._client.watch(self._job)
        problems, delays = ProblemNotices(), _DelayNotices()
        while True:
            if watch.step():  # the first step always is a change
                now, attempts = snapshot_of(self._client, self._job), self._job.attempts()
            self._copy(now, attempts)
            if now.info:
                self._client.select(self._job).mark_shown()
                return now
            problems.tell(watch.problems())
            delays.tell(now)


class _DelayNotices:
    """Says why a job is not running, once that has lasted a while, and then says when it runs."""

    def __init__(self) -> None:
        self._since = time.monotonic()
        self._told: str | None = None

    def tell(self, job: Snapshot) -> None:
        if job.state is State.RUNNING:
            if self._told:
                say(f"{job.id} is running on {job.host}" if job.host else f"{job.id} is running")
            self._since, self._told = time.monotonic(), None
        elif time.monotonic() > self._since + _QUIET_SECONDS and sentence(job) != self._told:
            self._told = sentence(job)
            say(f"{job.id} is {self._told}")
