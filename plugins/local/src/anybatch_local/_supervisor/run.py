"""What is known of one element that has started."""

import math
import subprocess
import time
from typing import Any

from anybatch_local._protocol import Result
from anybatch_local._supervisor.events import Event
from anybatch_local._supervisor.processes import Process
from anybatch_local._supervisor.schedule import Array

TIME_DIGITS = 3  # times are kept to the millisecond

# By the ended state.
REASONS = {
    "cancelled": "cancelled by its owner",
    "timeout": "stopped at its time limit",
    "out_of_memory": "its processes used more memory than it asked for",
    "node_failure": "the machine restarted while it ran",
    "lost": "the local supervisor was killed while it ran, and its exit code with it",
}


class Run:
    """One started element. Its script, the *leader*, has a session and a process group of its own.

    On a lane, that is the leader. One mark serves all its elements, since it goes on only if nothing is left.

    Args:
        array: Its batch.
        index: Its place in the batch.
        pid: The leader's pid.
        start_time: The leader's `Process.start_time`. While that is unknown, the leader gets no signal.
        started: `time.time` at the start.
        started_monotonic: `time.monotonic` at the start, which all processes of one boot share.
        child: The leader, unless an earlier supervisor started it.
        lane: If it runs on one, that lane's mark, and the pids of its own processes.
    """

    def __init__(
        self,
        array: Array,
        index: int,
        *,
        pid: int,
        start_time: float | None,
        started: float,
        started_monotonic: float,
        child: subprocess.Popen[bytes] | None = None,
        lane: tuple[int, list[int]] | None = None,
    ) -> None:
        self.array = array
        self.index = index
        self.pid = pid
        self.start_time = start_time
        self.started = started
        self.started_monotonic = started_monotonic
        self.child = child
        self.lane = lane
        self.mark, self.lane_pids = lane or (array.mark(index), [])

        self.was_signalled = False
        self.stop_cause: str | None = None  # the ended state, if we stopped it
        self.kill_at: float | None = None  # the `time.monotonic` for KILL, once it is being stopped
        self.suspended_at: float | None = None  # the `time.monotonic` since which it is suspended
        self.suspended_seconds = 0.0  # before that
        self.leader_ended = False
        self.code: int | None = None  # the leader's exit code, or minus its signal
        self.ended: float | None = None
        self.wall_seconds: float | None = None

        # As of the last sample.
        self.processes: dict[int, Process] = {}
        self.cpu_seconds: float | None = None
        self.peak_memory = 0
        self.pss_measured_at = 0.0  # when shared pages were last divided up
        self.rss_at_last_pss = 0  # the plain sum of RSS then

    @classmethod
    def from_start_event(cls, array: Array, index: int, details: list[Any]) -> "Run":
        """Restore a run of an earlier supervisor. `details` is what follows the index in the event."""
        pid, *times = details
        if not times:  # the element's own shell wrote the event
            times = [None, time.time(), time.monotonic()]
        start_time, started, started_monotonic, *lane = times
        return cls(
            array,
            index,
            pid=pid,
            start_time=start_time,
            started=started,
            started_monotonic=started_monotonic,
            lane=lane[0] if lane else None,
        )

    @property
    def adopted(self) -> bool:
        """Whether an earlier supervisor started it."""
        return self.child is None

    @property
    def memory_limit(self) -> int:
        """In bytes, or 0 for none."""
        return self.array.submission["memory"]

    @property
    def deadline(self) -> float:
        """The `time.monotonic` at which it reaches its time limit. Suspended time does not count."""
        if self.suspended_at is not None:
            return math.inf
        limit: float = self.array.submission["seconds"] or math.inf
        return self.started_monotonic + self.suspended_seconds + limit

    def note_pause(self, *, suspended: bool) -> None:
        """Stop its clock, or start it again."""
        now = time.monotonic()
        if self.suspended_at is not None:
            self.suspended_seconds += now - self.suspended_at
        self.suspended_at = now if suspended else None

    def exceeds_memory_limit(self, used: int) -> bool:
        return 0 < self.memory_limit < used

    def note_cpu_seconds(self, seconds: float) -> None:
        """Take in a reading of its CPU time. The highest counts, since some miss processes."""
        self.cpu_seconds = round(max(self.cpu_seconds or 0, seconds), TIME_DIGITS)

    def note_leader_ended(self) -> None:
        """Take in that the leader has gone. If no supervisor saw it go, the time stays unknown."""
        self.leader_ended = True
        was_sampled = self.cpu_seconds is not None
        if not self.adopted or was_sampled:
            self.ended = round(time.time(), TIME_DIGITS)
            self.wall_seconds = round(time.monotonic() - self.started_monotonic, TIME_DIGITS)

    def start_event(self) -> Event:
        lane = [self.lane] if self.lane else []
        return self._event("start", self.pid, self.start_time, self.started, self.started_monotonic, *lane)

    def pause_event(self, *, suspended: bool) -> Event:
        return self._event("pause", suspended, self.suspended_at, self.suspended_seconds)

    def stop_event(self) -> Event:
        return self._event("stop", self.stop_cause, self.code)

    def end_event(self) -> Event:
        state = self._ended_state()
        result = Result(
            state,
            reason=REASONS.get(state),
            code=self.code,
            started=self.started,
            ended=self.ended,
            wall_seconds=self.wall_seconds,
            cpu_seconds=self.cpu_seconds,
            max_rss_bytes=self.peak_memory or None,
        )
        return self._event("end", result)

    def _event(self, kind: str, *details: object) -> Event:
        return [kind, self.array.token, self.index, *details]

    def _ended_state(self) -> str:
        if self.stop_cause:
            return self.stop_cause
        if self.code is None:
            return "lost"
        return "succeeded" if self.code == 0 else "failed"
