"""A worker's life: take jobs while some fit, wait while more may become ready, and leave."""

from __future__ import annotations

import json
import os
import random
import sys
import time
import traceback
from typing import Any

from . import claims
from .backlog import Backlog
from .memory import KillCounter
from .room import Room
from .run import NEVER, SIGNAL_CODE_BASE
from .runner import Runner
from .task import Need

OWN_FAILURE = 70  # any lower code but 0 comes from a Python that could not start the worker

# Seconds. The pause between surveys grows while they find nothing.
_FIRST_PAUSE = 0.01
_LONGEST_PAUSE = 10.0
_LONGEST_IDLE = 600.0  # whoever runs the parents goes on with their children, and a client sends more workers
_RETRY_WAIT = 5.0  # for a client to give a job that has failed its next attempt
_DISMISSAL_LOOK = 1.0

_GROWTH = 1.5


def dismissal(folder: str, name: str) -> str:
    """The file by which a client tells a worker that it counts as ended. It then takes no further job."""
    return f"{folder}/dismissed.{name}"


class Worker:
    """Its orders come from ../for_workers.py, and its number, attempt and node from the job script."""

    def __init__(self, orders: dict[str, Any]) -> None:
        self._number = -int(os.environ["ANYBATCH_INDEX"])
        name = f"{self._number}.{os.environ['ANYBATCH_ATTEMPT']}"
        host, folder, whole = os.environ["ANYBATCH_HOSTS"], orders["folder"], Need(*orders["whole"])
        self._dismissal = dismissal(folder, name)
        self._events = claims.Events()
        self._runner = Runner(host, whole.cpus, KillCounter(*orders["kill_counts"]), self._events)
        self._room = Room(whole, orders["shared_memory"], orders["usual_memory"], host)
        self._backlog = Backlog(folder, f"{host}\nnote worker={name}\n", self._events)
        self._is_leaving = False
        self._pause = _FIRST_PAUSE
        self._next_survey = self._next_dismissal_look = self._stay_until = 0.0
        self._last_work = time.monotonic()
        self._code = 0

    def run(self) -> int:
        """Returns the code to exit with."""
        runner = self._runner
        while True:
            wake_at = self._start_jobs()
            if not runner and (self._is_leaving or runner.signal):
                self._events.flush()
                return SIGNAL_CODE_BASE + runner.signal if runner.signal else self._code
            for run in runner.wait(wake_at):
                self._room.release(run.task)
                self._backlog.ended(run.task)
                self._note_work()
                self._is_leaving |= run.needs_witness
                if run.task.may_retry and "ok" not in run.flags:
                    self._stay_until = self._last_work + _RETRY_WAIT

    def _note_work(self) -> None:
        self._last_work = time.monotonic()
        self._pause = _FIRST_PAUSE
        # With nothing to run, it must look at once, or it could leave a child of that job behind.
        self._next_survey = min(self._next_survey, self._last_work + _FIRST_PAUSE) if self._runner else 0.0

    def _start_jobs(self) -> float:
        """Returns when to come back if no job ends before. Jobs that run go on, whatever fails here."""
        now = time.monotonic()
        if now >= self._next_dismissal_look:
            self._next_dismissal_look = now + _DISMISSAL_LOOK
            self._is_leaving |= os.path.exists(self._dismissal)
        if self._is_leaving or self._room.is_full or not self._runner.may_start:
            return now + _DISMISSAL_LOOK
        try:
            return self._fill_or_survey(now)
        except OSError as error:
            print(
                f"anybatch: {error.filename}: {error.strerror}: is the spool full, or gone?", file=sys.stderr
            )
            self._is_leaving, self._code = True, OWN_FAILURE
            return now

    def _fill_or_survey(self, now: float) -> float:
        if self._fill() or now < self._next_survey:
            return self._wake_at()
        left = self._backlog.survey(self._room, at_least=self._number)
        if not self._fill():
            # Each job that is left waits for a parent. The workers with the lowest numbers stay for them.
            is_needed = left > self._number and now < self._last_work + _LONGEST_IDLE
            self._is_leaving = not self._runner and not is_needed and now >= self._stay_until
            self._next_survey = now + self._pause * random.uniform(0.5, 1)
            self._pause = min(self._pause * _GROWTH, _LONGEST_PAUSE)
        return self._wake_at()

    def _wake_at(self) -> float:
        if self._backlog.has_more:
            return 0.0
        return NEVER if self._room.is_full else min(self._next_survey, self._next_dismissal_look)

    def _fill(self) -> bool:
        """Start what fits. Returns whether anything came of it."""
        room, any_started = self._room, False
        while not room.is_full and self._runner.may_start and (task := self._backlog.take(room)):
            self._runner.start(task, room.occupy(task))
            any_started = True
        if any_started or not self._backlog.has_more:
            room.settle_in()
        if any_started or self._backlog.has_more:
            self._note_work()
            return True
        return not self._runner.may_start


def main() -> int:
    try:
        return Worker(json.loads(sys.argv[1])).run()
    except Exception:
        traceback.print_exc()
        return OWN_FAILURE
