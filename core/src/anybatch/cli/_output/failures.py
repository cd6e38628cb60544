"""Explains the jobs that did not succeed."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from anybatch._client.client import Client
from anybatch._client.selection import GroupSummary, Selection, total
from anybatch._client.snapshots import Snapshot
from anybatch._model.values import State
from anybatch.cli._output import rows
from anybatch.cli._output.states import UNSUCCESSFUL, paint, sentence
from anybatch.cli._output.text import safe_text

_EXPLAINED = 3
_TAIL_LINES = 5
_TAIL_BYTES = 2000


def last_lines(path: Path) -> list[str]:
    """The last few lines of a file that hold any text."""
    try:
        if not path.is_file():  # opening a pipe would hang
            return []
        with open(path, "rb") as file:
            skipped = file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            text = file.read(_TAIL_BYTES).decode(errors="surrogateescape")
    except OSError:
        return []
    if skipped:
        text = f"...{text}"
    # Of a progress bar that redraws its line, only the last state matters.
    lines = [line.rstrip().rpartition("\r")[2] for line in text.split("\n") if line.strip()]
    return lines[-_TAIL_LINES:]


def output_tail(job: Snapshot) -> list[str]:
    """The end of its stderr or else its stdout, if it ran: a file that it named may be an older job's."""
    lines = last_lines(job.stderr) or last_lines(job.stdout) if job.started else []
    return [click.style("  | ", dim=True) + safe_text(line, keep="\t") for line in lines]


def explain(client: Client, groups: Sequence[GroupSummary]) -> Iterator[str]:
    """A sentence and the last output for a few that did not succeed: one in each state, and then others."""
    examples: dict[State, Selection] = {}
    for group in reversed(groups):  # the earliest group has the last word
        examples |= {state: job for state, job in group.examples.items() if state in UNSUCCESSFUL}
    if not examples:
        return
    shown = client.select(examples.values())
    earliest = client.select(group.jobs for group in groups).in_states(examples, limit=_EXPLAINED)
    for count in range(1, _EXPLAINED + 1):
        if len(shown) < _EXPLAINED:
            shown = client.select([shown, earliest.first(count)])
    yield ""
    for job in shown.snapshots():
        yield f"{job.id} ({safe_text(job.title)}) {paint(job.state, safe_text(sentence(job)))}"
        yield from output_tail(job)
    counts = total(groups)
    if (more := sum(counts[state] for state in examples) - len(shown)) > 0:
        which = f" {rows.shown_id(groups)}" if len({group.series for group in groups}) == 1 else ""
        yield f"and {more:,} more: anybatch status{which} --state {','.join(examples)}"
