"""Whether a job's `inputs` are those that it read, and its `outputs` those that it wrote.

The first look at a try that has succeeded goes by the files' times, since nobody may have been there when it
ran. That look **seals** it: it notes fingerprints, with which all later looks compare.
"""

import functools
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from anybatch_farm._graph.task import Task
from anybatch_farm._resume import fingerprints, keys
from anybatch_farm._resume.earlier import Earlier
from anybatch_farm._resume.fingerprints import Look
from anybatch_farm._resume.keys import Key
from anybatch_farm._resume.ledger import Ledger
from anybatch_farm._resume.writers import Writers, is_parent

# An output may be this much younger than its job's end, where another clock than the spool's has stamped it.
_OTHER_CLOCK_SECONDS = 2.0
_JUST_ENDED_SECONDS = 60.0  # the same for a job that this start has seen end


class DeclaredFiles:
    """The declared files of a graph.

    Args:
        tries: Each task's latest try.
        spool_device: Returns the device of the spool.
    """

    def __init__(
        self,
        writers: Writers,
        ledger: Ledger,
        tries: Mapping[Task, Earlier],
        spool_device: Callable[[], int],
    ) -> None:
        self._ledger = ledger
        self._tries = tries
        self._spool_device = functools.cache(spool_device)
        self._look_at_input = functools.lru_cache(maxsize=256)(self._look_without_outputs)
        self._fingerprint = functools.lru_cache(maxsize=256)(fingerprints.fingerprint)
        self._barrier_ends: dict[Task, float] = {}
        self._writers = writers

    def _look_without_outputs(self, path: str) -> Look | None:
        return fingerprints.look(path, without=self._writers.last)

    def written_together(self) -> Iterator[tuple[str, list[Task]]]:
        """Each file that several jobs write in turn, with those jobs. None of them can run again alone."""
        for path, tasks in self._writers.shared.items():
            if not os.path.isdir(path):
                yield os.path.basename(path), tasks

    def outlines(self, tasks: Iterable[Task]) -> dict[str, str]:
        """Those of the inputs of jobs that are about to be submitted, unless a job makes them."""
        found = {}
        self._look_at_input.cache_clear()
        for task in tasks:
            for _, path in self._writers.declared(task, "inputs", "stdin"):
                if path not in self._writers.last and (now := self._look_at_input(path)):
                    found[path] = now.outline
        return found

    def look_anew(self) -> None:
        """Time has passed, so an input that many jobs share may have changed."""
        self._look_at_input.cache_clear()
        self._barrier_ends.clear()

    def change(self, task: Task, earlier: Earlier, *, just_ended: bool = False) -> str | None:
        """Return why a try that is open or has succeeded is out of date. If it is not, seal a success."""
        inputs = list(self._writers.declared(task, "inputs", "stdin"))
        outputs = list(self._writers.declared(task, "outputs")) if earlier.state.ended else []
        if not (inputs or outputs):
            return None
        times = functools.cache(earlier.file_times)
        if not earlier.state.ended and times() is None:
            return None  # it has yet to read them
        seal = self._ledger.seal_of(_seal_id(earlier)) if earlier.state.ended and not just_ended else {}
        known = len(seal)

        for name, path in inputs:
            if self._is_checked_as_output(task, path):
                continue
            if (now := self._look_at_input(path)) is None:
                return f"input {name} is missing"
            if name not in seal and self._was_read(task, earlier, path, now, times()):
                seal[name] = self._fingerprint(path, now)
            elif name not in seal or not fingerprints.is_unchanged(path, now, seal[name]):
                return f"input {name} changed"

        for name, path in outputs:
            now = fingerprints.look(path)
            if now is None:
                return f"output {name} is missing"
            if self._writers.last[path] is not task or (now.is_folder and path in self._writers.shared):
                continue
            if now.is_folder:
                stands = self._folder_stands(name, path, now, seal, times(), just_ended=just_ended)
            elif name in seal:
                stands = fingerprints.is_unchanged(path, now, seal[name])
            elif stands := self._was_written(path, now, times(), just_ended=just_ended):
                seal[name] = fingerprints.fingerprint(path, now)
            if not stands:
                return f"output {name} changed"

        if earlier.state.ended and len(seal) > known:
            self._ledger.seal(_seal_id(earlier), seal)
        return None

    def _is_checked_as_output(self, task: Task, path: str) -> bool:
        """Its writer runs again if it has changed, and takes this task along."""
        if (writer := self._writers.last.get(path)) is None:
            return False
        return writer is task or path in self._writers.shared or is_parent(writer, task)

    def _was_read(
        self, task: Task, earlier: Earlier, path: str, now: Look, times: tuple[float, float] | None
    ) -> bool:
        """Whether an input is as it was when the try started."""
        start = Key.parse(earlier.key).start if earlier.key and keys.is_current_form(earlier.key) else ""
        baseline = self._ledger.baseline(start)
        if baseline.outlines.get(path) == now.outline:
            return True
        if path in baseline.outlines and now.touched < baseline.taken:
            return False  # it is another file, as in a folder that was swapped
        if times is None:
            return False
        return now.touched <= times[0] or now.touched <= self._end_of_parents(task) + self._slack(path)

    def _end_of_parents(self, task: Task) -> float:
        ends = [-math.inf]
        for parent in task.parents:
            if parent.hidden:
                if parent not in self._barrier_ends:
                    self._barrier_ends[parent] = self._end_of_parents(parent)
                ends.append(self._barrier_ends[parent])
            elif parent in self._tries and (times := self._tries[parent].file_times()):
                ends.append(times[1] if times[1] < math.inf else -math.inf)
        return max(ends)

    def _slack(self, path: str) -> float:
        try:
            return 0.0 if os.stat(path).st_dev == self._spool_device() else _OTHER_CLOCK_SECONDS
        except OSError:
            return 0.0

    def _was_written(
        self, path: str, now: Look, times: tuple[float, float] | None, *, just_ended: bool
    ) -> bool:
        """Whether an output is as the try left it."""
        if times is None:
            return False
        start, end = times
        if now.touched <= end or start <= now.written <= end:
            return True
        is_fresh = just_ended and time.time() < end + _JUST_ENDED_SECONDS
        return now.written >= start and now.written <= end + (
            _JUST_ENDED_SECONDS if is_fresh else self._slack(path)
        )

    def _folder_stands(
        self,
        name: str,
        path: str,
        now: Look,
        seal: dict[str, str],
        times: tuple[float, float] | None,
        *,
        just_ended: bool,
    ) -> bool:
        """Later jobs may add to a folder, so only the files that the try left count."""
        if name in seal:
            outline, _, noted_until = seal[name].partition(" until ")
            left = fingerprints.look(path, until=float(noted_until or 0), without=self._writers.last)
            return left is not None and left.outline == outline
        if times is None or not (just_ended or now.written <= self._end_of_all + self._slack(path)):
            return False
        until = times[1] + self._slack(path)
        left = fingerprints.look(path, until=until, without=self._writers.last)
        seal[name] = f"{left.outline if left else ''} until {until!r}"
        return True

    @functools.cached_property
    def _end_of_all(self) -> float:
        return max(times[1] for earlier in self._tries.values() if (times := earlier.file_times()))


def _seal_id(earlier: Earlier) -> str:
    """The commands that `released_workers` reads have their worker's id."""
    return earlier.id if earlier.id != earlier.native_id else f"{earlier.id}/{keys.digest(earlier.key or '')}"


def seal_ids(tries: Iterable[Earlier]) -> set[str]:
    return set(map(_seal_id, tries))
