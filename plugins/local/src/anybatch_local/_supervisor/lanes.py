"""The processes that run one element of a batch after another, which saves a bash for each.

`anybatch.Batch.lane_script` says how to talk to one. The schedule still chooses every start, and while a lane
runs an element it is that element's leader. A batch whose lanes fail goes on with its script.
"""

import contextlib
import functools
import math
import os
import selectors
import signal
import socket
import struct
import subprocess
import time
from collections import Counter

from anybatch_local._protocol import GPU_VARIABLE
from anybatch_local._supervisor.events import compact_json, encode_event
from anybatch_local._supervisor.processes import System
from anybatch_local._supervisor.queue_store import QueueStore
from anybatch_local._supervisor.run import TIME_DIGITS, Run
from anybatch_local._supervisor.runs import Runs
from anybatch_local._supervisor.schedule import Array, Schedule, new_first_mark
from anybatch_local._supervisor.spawner import Spawner

_START_SECONDS = 10.0  # for a new lane to be ready
_IDLE_SECONDS = 1.0
# More would cost memory and gain nothing, as where `cpus` is set high for jobs that mostly wait.
_MAX_LANES = min(256, 2 * (os.cpu_count() or 1) + 2)
_MAX_ANSWER_BYTES = 4096
_TWO_FILES = struct.Struct("2i")

# A lane costs many scripts to start. So a batch gets no new one while it has lost more than a few, and one
# for so many ended elements, as it does if each job leaves a process behind.
_FREE_LOSSES = 3
_ENDS_PER_LOSS = 100


class _Lane:
    def __init__(
        self, array: Array, mark: int, child: subprocess.Popen[bytes], connection: socket.socket
    ) -> None:
        self.array = array
        self.mark = mark
        self.child = child
        self.connection = connection
        self.start_time: float | None = None
        self.own_pids: list[int] = []  # empty until it is ready
        self.run: Run | None = None
        self.leave_at = time.monotonic() + _START_SECONDS  # unless it runs an element


class Lanes:
    """All lanes that may get another element.

    Args:
        lock: The descriptor of the supervisor's lock.
        selector: The event loop's. It is to call the `data` of a lane that has something to say.
    """

    def __init__(
        self,
        system: System,
        schedule: Schedule,
        spawner: Spawner,
        runs: Runs,
        store: QueueStore,
        lock: int,
        selector: selectors.BaseSelector,
    ) -> None:
        self._system = system
        self._schedule = schedule
        self._spawner = spawner
        self._runs = runs
        self._store = store
        self._lock = lock
        self._selector = selector
        self._are_possible = system.children() is not None  # or a lane could not see a job's leftovers
        self._all: set[_Lane] = set()
        self._without_run: list[_Lane] = []  # those that are starting or idle
        self._losses: Counter[int] = Counter()  # by the batch's number
        self._failed: set[int] = set()  # batches with a lane that never became ready

    def start(self, array: Array, index: int) -> bool:
        """Start an element on an idle lane of its batch. Return False if there is none."""
        for lane in self._without_run.copy():
            if lane.array is array and lane.own_pids:
                if lane.child.returncode is None and self._send_order(lane, index):
                    return True
                self._lose(lane)
        return False

    def _send_order(self, lane: _Lane, index: int) -> bool:
        """As an element's script does, the lane holds our lock until it has written the start."""
        array = lane.array
        run = Run(
            array,
            index,
            pid=lane.child.pid,
            start_time=lane.start_time,
            started=round(time.time(), TIME_DIGITS),
            started_monotonic=time.monotonic(),
            child=lane.child,
            lane=(lane.mark, lane.own_pids),
        )
        event = run.start_event()
        receipt = encode_event(event)
        variables = compact_json({GPU_VARIABLE: ",".join(array.gpus[index])}) if array.shape.gpus else "{}"
        order = f"[{index},{variables},{compact_json(receipt.decode())}]".encode()
        files = _TWO_FILES.pack(self._store.descriptor, self._lock)
        try:
            lane.connection.sendmsg([order], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, files)])
        except OSError:
            return False
        self._store.append_later(receipt)  # so that it comes before any other event of the run
        self._schedule.apply(event)
        self._runs.follow(run)
        self._without_run.remove(lane)
        lane.run = run
        return True

    def prepare(self, array: Array) -> bool:
        """Start as many lanes as the batch could use now. Return whether there is one to wait for."""
        if not self._are_possible or "lane_script" not in array.submission or array.number in self._failed:
            return False
        starting = sum(lane.array is array for lane in self._without_run)
        if self._losses[array.number] <= _FREE_LOSSES + len(array.results) // _ENDS_PER_LOSS:
            with contextlib.suppress(Exception):  # the script will meet the same fault, and report it
                while len(self._all) < _MAX_LANES and starting < self._schedule.room_for(array):
                    self._add(array)
                    starting += 1
        return starting > 0

    def _add(self, array: Array) -> None:
        mark = new_first_mark()
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            lane = _Lane(array, mark, self._spawner.spawn_lane(array, mark, theirs.fileno()), ours)
        ours.setblocking(False)
        if process := self._system.process(lane.child.pid):
            lane.start_time = process.start_time
        self._all.add(lane)
        self._without_run.append(lane)
        self._selector.register(ours, selectors.EVENT_READ, functools.partial(self._listen_to, lane))
        self._runs.note_child(lane.child)

    def _listen_to(self, lane: _Lane) -> None:
        try:
            words = lane.connection.recv(_MAX_ANSWER_BYTES).split()
        except OSError:
            words = []
        if not words:
            self._lose(lane)
        elif lane.run is None:
            lane.own_pids = list(map(int, words))
        elif self._runs.finish_on_lane(lane.run, int(words[0]), float(words[1])):
            lane.run = None
            self._without_run.append(lane)
        else:
            self._close(lane)
        lane.leave_at = time.monotonic() + _IDLE_SECONDS

    def set_affinity(self, cpus: list[int]) -> None:
        """Have the jobs that start from now on inherit these CPUs."""
        for lane in self._all:
            if lane.child.returncode is None:
                with contextlib.suppress(AttributeError, OSError):
                    os.sched_setaffinity(lane.child.pid, cpus)

    def close_unneeded(self) -> float:
        """Let go of lanes with nothing to do, and return the `time.monotonic` at which to call again."""
        if not self._without_run:
            return math.inf
        now = time.monotonic()
        for lane in list(self._without_run):
            array = lane.array
            if len(array.results) + array.running == array.size:
                self._close(lane)
            elif now >= lane.leave_at:
                self._lose(lane)
                return now  # its batch may have waited for it
        return min((lane.leave_at for lane in self._without_run), default=math.inf)

    def forget(self, array: Array) -> None:
        """Let go of a finished batch."""
        self._losses.pop(array.number, None)
        self._failed.discard(array.number)

    def _lose(self, lane: _Lane) -> None:
        if not lane.own_pids:
            self._failed.add(lane.array.number)
        elif not (lane.run and lane.run.was_signalled):
            self._losses[lane.array.number] += 1
        self._close(lane)

    def _close(self, lane: _Lane) -> None:
        """The lane exits. If it has a run, that then ends as a script's does."""
        self._selector.unregister(lane.connection)
        lane.connection.close()
        self._all.remove(lane)
        if lane in self._without_run:
            self._without_run.remove(lane)
        if not lane.own_pids and lane.child.returncode is None:
            os.kill(lane.child.pid, signal.SIGKILL)
