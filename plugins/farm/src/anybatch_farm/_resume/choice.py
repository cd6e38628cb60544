"""The jobs that `--only` and `--force` name."""

import difflib
import fnmatch
import re
from collections.abc import Callable, Iterator, Sequence

from anybatch import SpecError
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task

_STEP, _ROW, _JOB = range(3)  # the places in the result of `_names`
_EXAMPLES = 5


def choose(graph: Graph, typed: Sequence[str], flag: str) -> set[Task]:
    """Each text names steps, rows or jobs. Steps and rows together mean those steps of those rows."""
    names = {task: _names(graph, task) for task in graph.tasks if not task.hidden}
    known = [{each[kind] for each in names.values()} - {None} for kind in (_STEP, _ROW, _JOB)]
    wanted: list[set[str | None]] = [set(), set(), set()]
    for text in _split(typed, lambda text: any(text in of_kind for of_kind in known)):
        found = [{text} & of_kind for of_kind in known]
        if not any(found):
            matches = re.compile(fnmatch.translate(text)).match
            found = [{name for name in of_kind if name and matches(name)} for of_kind in known]
        if not any(found):
            raise SpecError(f"{flag}: no step, row or job is named {text!r:.80}; {_hint(text, known)}")
        kind = next(kind for kind in (_STEP, _ROW, _JOB) if found[kind])
        wanted[kind] |= found[kind]

    steps, rows, jobs = wanted
    chosen = {task for task, (_, _, job) in names.items() if job in jobs}
    if steps or rows:
        chosen |= {
            task
            for task, (step, row, _) in names.items()
            if (not steps or step in steps) and (not rows or row in rows)
        }
    if not chosen:
        raise SpecError(f"{flag}: none of those steps runs for those rows")
    return chosen


def _names(graph: Graph, task: Task) -> tuple[str | None, str | None, str | None]:
    """A line of a file of jobs goes by its number."""
    step = task.step or graph.name(task)
    row = task.tag if task.is_row else str(task.line)
    return step, row, f"{step}.{row}" if step and row is not None else None


def _split(typed: Sequence[str], is_known: Callable[[str], bool]) -> Iterator[str]:
    """A row's key may have commas of its own."""
    for text in typed:
        yield from [text] if is_known(text) else (part.strip() for part in text.split(",") if part.strip())


def _hint(text: str, known: list[set[str | None]]) -> str:
    steps, rows = (sorted(filter(None, known[kind])) for kind in (_STEP, _ROW))
    if close := difflib.get_close_matches(text[:100], [*steps[:1000], *rows[:1000]], n=1):
        return f"did you mean {close[0]!r}?"
    return f"write one such as {', '.join([*steps[:_EXAMPLES], *rows[:1]])}"


def with_ancestors(graph: Graph, chosen: set[Task]) -> set[Task]:
    found = set(chosen)
    for task in reversed(graph.tasks):
        if task in found:
            found.update(task.parents)
    return found
