"""Jobs and groups as lines of text, with colours that `echo` drops unless it writes to a terminal."""

import os
import re
import shutil
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import click

from anybatch._client import snapshots as views
from anybatch._client import summary
from anybatch._client.snapshots import Snapshot
from anybatch._client.summary import Span, Summary
from anybatch._journal.database import Journal
from anybatch._model.units import format_duration
from anybatch._model.values import State
from anybatch.cli._text import safe_text, some

UNSUCCESSFUL: list[State] = [state for state in State if state.ended and state is not State.SUCCEEDED]

_COLOURS = dict.fromkeys(UNSUCCESSFUL, "red") | {
    State.PENDING: "yellow",
    State.HELD: "magenta",
    State.RUNNING: "cyan",
    State.SUSPENDED: "magenta",
    State.SUCCEEDED: "green",
    State.CANCELLED: "blue",
    State.SKIPPED: "blue",
}
_HEADER = ("ID", "NAME", "BACKEND", "STATE", "TIME", "DETAIL")
_BAR, _LISTED, _EXPLAINED = 16, 50, 3
# As the terminal narrows: the longest name, and the columns that stay.
_LAYOUTS = (
    (24, (0, 1, 2, 3, 4)),
    (24, (0, 1, 3, 4)),
    (12, (0, 1, 3, 4)),
    (12, (0, 1, 3)),
    (0, (0, 3)),
)
_TAIL_LINES, _TAIL_BYTES = 5, 2000


class Line(NamedTuple):
    """One row of the table."""

    id: str
    name: str
    backend: str
    state: State
    seconds: float | None
    detail: str
    counts: Counter[State] | None = None


def echo(lines: Iterable[str], *, err: bool = False) -> None:
    """Print lines, in colour where that is wanted."""
    if text := "\n".join(lines):
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        click.echo(text, err=err, color=False if plain else None)


def terminal_width() -> int | None:
    """The columns of stdout, if it is a terminal."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def paint(state: State, text: str | None = None) -> str:
    """The state's name, or some text, in its colour."""
    return click.style(state if text is None else text, fg=_COLOURS[state])


def tally(counts: Counter[State]) -> str:
    """`97 succeeded, 1 failed, 2 running`."""
    return ", ".join(f"{counts[state]:,} {state}" for state in _in_order(counts))


def _in_order(counts: Counter[State]) -> list[State]:
    order = (State.SUCCEEDED, *UNSUCCESSFUL, State.RUNNING, State.SUSPENDED, State.HELD, State.PENDING)
    return [state for state in order if counts[state]]


def bar(counts: Counter[State], width: int = _BAR) -> str:
    """A bar in the states' colours, in which even one failure among thousands shows."""
    states = _in_order(counts)
    cells = {state: 1 + counts[state] * (width - len(states)) // counts.total() for state in states}
    if cells:
        cells[max(cells, key=cells.__getitem__)] += width - sum(cells.values())
    full, empty = "━─" if (sys.stdout.encoding or "").lower().startswith("utf") else "#-"
    return "".join(paint(state, (full if state.ended else empty) * cells[state]) for state in states)


def _job_line(job: Snapshot) -> Line:
    seconds = job.info.usage.wall_seconds if job.info else None
    if job.started and seconds is None and (until := job.info.ended if job.info else datetime.now(UTC)):
        seconds = (until - job.started).total_seconds()
    where = job.host and f"on {job.host}"
    notes = [where, job.reason] if job.state is State.RUNNING else [job.reason or where]
    detail = "; ".join(filter(None, [*notes, f"attempt {job.attempts}" * (job.attempts > 1)]))
    return Line(job.id, job.name, job.backend, job.state, seconds, detail)


def _group_line(journal: Journal, found: Summary) -> Line:
    group, size = found.group, found.counts.total()
    detail = f"{f'{size:,} of ' * (size < group['size'])}{some(group['size'])}: {tally(found.counts)}"
    if found.state is State.PENDING:
        for job in views.snapshots(journal, [found.examples[State.PENDING]]):
            detail += f" ({job.reason})" * bool(job.reason)
    seconds = (time.time() if group["open"] else group["changed"]) - group["created"]
    name = found.name + ", ..." * found.mixed
    return Line(group["id"], name, group["backend"], found.state, seconds, detail, found.counts)


def job_lines(journal: Journal, pks: Iterable[int]) -> list[Line]:
    """A row for each job."""
    return [_job_line(job) for job in views.snapshots(journal, pks)]


def group_lines(journal: Journal, chosen: Sequence[Span], summaries: Sequence[Summary]) -> list[Line]:
    """A row for each group, or for each job where only a few of a group are chosen."""
    rows: dict[int, Line] = {}
    singles: list[int] = []
    for found in summaries:
        first, size, count = found.group["first"], found.group["size"], found.counts.total()
        if count == 1:
            singles += found.examples.values()
        elif count < min(size, _LISTED):
            singles += [pk for a, b in chosen for pk in range(max(a, first), min(b + 1, first + size))]
        else:
            rows[first] = _group_line(journal, found)
    rows.update(zip(sorted(singles), job_lines(journal, singles), strict=False))
    return [rows[pk] for pk in sorted(rows)]


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _shorten(text: str, most: int) -> str:
    if _cells(text) <= most:
        return text
    text = text[:most]
    while _cells(text) > most - 3:
        text = text[:-1]
    return text + "..."


def columns(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """The cells, padded so that they line up."""
    widths = [max(map(_cells, column)) for column in zip(*rows, strict=True)]
    return [[c + " " * (width - _cells(c)) for c, width in zip(row, widths, strict=True)] for row in rows]


def _detail(line: Line, room: int | None) -> list[str]:
    text = safe_text(line.detail)
    if room is None:
        return [text]
    if line.counts is None:
        return textwrap.wrap(text, room, break_on_hyphens=False) or [""]
    drawn = "" if line.state.ended or room <= _BAR else bar(line.counts) + " "
    glued = re.sub(rf"(?<=\d) (?={'|'.join(State)})", "\xa0", text)
    parts = textwrap.wrap(glued, room, initial_indent=" " * len(click.unstyle(drawn)), break_long_words=False)
    parts = [re.sub(rf"[\d,]+\xa0({'|'.join(State)})", lambda m: paint(State(m[1]), m[0]), p) for p in parts]
    return [part.replace("\xa0", " ") for part in (drawn + parts[0].lstrip(), *parts[1:])]


def table(lines: Sequence[Line], width: int | None) -> Iterator[str]:
    """The rows under a header. Without a `width`, each is one line with nothing cut."""
    cells = [
        (
            line.id,
            safe_text(line.name),
            safe_text(line.backend),
            str(line.state),
            "-" if line.seconds is None else format_duration(round(line.seconds)),
        )
        for line in lines
    ]
    for longest, kept in _LAYOUTS:
        cut = [
            (id, _shorten(name, longest) if width and longest else name, *rest) for id, name, *rest in cells
        ]
        header, *rows = columns([[row[n] for n in kept] for row in (_HEADER, *cut)])
        if width is None or len("  ".join(header)) <= width:
            break
    indent = len("  ".join(header)) + 2
    below = width is not None and width - indent < 28  # too narrow: the detail gets lines of its own
    indent = 4 if below else indent
    yield click.style("  ".join([*header, "" if below else _HEADER[-1]]).rstrip(), bold=True)
    for line, row in zip(lines, rows, strict=True):
        row[kept.index(3)] = paint(line.state, row[kept.index(3)])
        details = _detail(line, width and max(12, width - indent))
        yield "  ".join([*row, "" if below else details.pop(0)]).rstrip()
        yield from (" " * indent + detail for detail in details if detail)


def last_lines(path: Path) -> list[str]:
    """The last few lines of a file that hold any text."""
    try:
        if not path.is_file():  # opening a pipe would hang
            return []
        with open(path, "rb") as file:
            cut = file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            text = "..." * bool(cut) + file.read(_TAIL_BYTES).decode(errors="surrogateescape")
    except OSError:
        return []
    # Of a progress bar that redraws its line, only the last state matters.
    lines = [line.rstrip().rpartition("\r")[2] for line in text.split("\n") if line.strip()]
    return lines[-_TAIL_LINES:]


def sentence(job: Snapshot) -> str:
    """`timeout: stopped at its 10m limit on n2`."""
    return f"{job.state}: {job.reason}" if job.reason else str(job.state)


def stderr_tail(job: Snapshot) -> list[str]:
    """The end of its stderr, if it ran: a file that it named may be an older job's."""
    lines = last_lines(job.stderr) if job.started else []
    return [click.style("  | ", dim=True) + safe_text(line, keep="\t") for line in lines]


def explain(journal: Journal, chosen: Sequence[Span], summaries: Sequence[Summary]) -> Iterator[str]:
    """A sentence and the end of stderr for a few that did not succeed: one of each kind first."""
    kinds: dict[State, int] = {}
    for found in summaries:
        kinds = {state: pk for state, pk in found.examples.items() if state in UNSUCCESSFUL} | kinds
    if not kinds:
        return
    others = summary.members(journal, chosen, kinds, _EXPLAINED)
    pks = list(dict.fromkeys([*kinds.values(), *others]))[: max(_EXPLAINED, len(kinds))]
    yield ""
    for job in views.snapshots(journal, pks):
        yield f"{job.id} ({safe_text(job.name)}) {paint(job.state, safe_text(sentence(job)))}"
        yield from stderr_tail(job)
    counts = summary.total(summaries)
    if (more := sum(counts[state] for state in kinds) - len(pks)) > 0:
        which = f" {summaries[0].group['id']}" if len(summaries) == 1 else ""
        yield f"and {more:,} more: anybatch status{which} --state {','.join(kinds)}"
