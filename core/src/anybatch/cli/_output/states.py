"""States as words, colours and bars."""

import sys
from collections import Counter

import click

from anybatch._client.snapshots import Snapshot
from anybatch._model.values import State

OPEN: list[State] = [state for state in State if not state.ended]
UNSUCCESSFUL: list[State] = [state for state in State if state.ended and state is not State.SUCCEEDED]

_ORDER = (State.SUCCEEDED, *UNSUCCESSFUL, State.RUNNING, State.SUSPENDED, State.HELD, State.PENDING)
_COLOURS = dict.fromkeys(UNSUCCESSFUL, "red") | {
    State.PENDING: "yellow",
    State.HELD: "magenta",
    State.RUNNING: "cyan",
    State.SUSPENDED: "magenta",
    State.SUCCEEDED: "green",
    State.CANCELLED: "blue",
    State.SKIPPED: "blue",
}


def paint(state: State, text: str) -> str:
    """The text in the state's colour."""
    return click.style(text, fg=_COLOURS[state])


def sentence(job: Snapshot) -> str:
    """`timeout: stopped at its 10m limit on n2`."""
    return f"{job.state}: {job.reason}" if job.reason else str(job.state)


def tally(counts: Counter[State]) -> str:
    """`97 succeeded, 1 failed, 2 running`."""
    return ", ".join(f"{counts[state]:,} {state}" for state in _ORDER if counts[state])


def bar(counts: Counter[State], width: int) -> str:
    """A bar in the states' colours. Each has a cell at least, so even one failure among thousands shows."""
    states = [state for state in _ORDER if counts[state]]
    if not states:
        return ""
    cells = {state: 1 + counts[state] * (width - len(states)) // counts.total() for state in states}
    widest = max(states, key=lambda state: cells[state])
    cells[widest] += width - sum(cells.values())  # what rounding has left over
    is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    full, empty = ("━", "─") if is_unicode else ("#", "-")
    return "".join(paint(state, (full if state.ended else empty) * cells[state]) for state in states)
