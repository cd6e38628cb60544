"""What commands show of files that nobody has declared."""

import bisect
import itertools
import math
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from anybatch_farm._graph.task import Task
from anybatch_farm._resume import words
from anybatch_farm._resume.earlier import Earlier
from anybatch_farm._resume.keys import Describer

_TICK_SECONDS = 0.01  # by which the time of a file can lag behind the clock


def by_other_commands(
    describer: Describer, kept: Mapping[Task, Earlier], others: Iterable[Earlier]
) -> Iterator[tuple[Task, str]]:
    """Yield each task with a file that its command names, and that another start's job has since written.

    A file that several of the tasks name is left alone, since it is more likely a log than a result.
    """
    own_starts = {earlier.submitted for earlier in kept.values()}
    runs = sorted(
        times for other in others if other.submitted not in own_starts and (times := other.file_times())
    )
    if not runs:
        return
    starts = [start for start, _ in runs]
    last_ends = list(itertools.accumulate((end for _, end in runs), max))
    suspects: list[tuple[Task, str, str]] = []
    for task, earlier in kept.items():
        _, end = earlier.file_times() or (0, math.inf)
        if end >= last_ends[-1]:
            continue
        for word in set(words.named(words.as_text(task.shown or task.own.get("command")))):
            path = describer.whole_path(task, word)
            written = _time_written(path)
            before = bisect.bisect_right(starts, written + _TICK_SECONDS)
            if written > end and before and written <= last_ends[before - 1]:
                suspects.append((task, word, path))
    namers = Counter(path for _, _, path in suspects)
    yield from ((task, word) for task, word, path in suspects if namers[path] == 1)


def edited_scripts(describer: Describer, kept: Iterable[tuple[Task, Earlier]]) -> Counter[str]:
    """For each script that was edited after the submit of some of these jobs, how many."""
    written: dict[tuple[str, str], float] = {}
    counts: Counter[str] = Counter()
    for task, earlier in kept:
        if script := words.script(words.as_text(task.shown or task.own.get("command"))):
            place = describer.folder(task), script
            if place not in written:
                written[place] = _time_written(os.path.join(*place))
            is_declared = script in map(os.path.normpath, describer.paths(task, "inputs"))
            if written[place] > earlier.submitted.timestamp() and not is_declared:
                counts[script] += 1
    return counts


def _time_written(path: str) -> float:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return -math.inf
    return status.st_mtime if stat.S_ISREG(status.st_mode) else -math.inf
