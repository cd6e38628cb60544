"""What each job must come to, and the count of those that did not. It knows nothing of anybatch."""

from dataclasses import dataclass, field
from typing import NamedTuple

PROBLEMS = ("lost", "run twice", "wrongly judged", "hung")
OPEN = ("pending", "held", "running", "suspended")


class Ending(NamedTuple):
    """A state, how often the command has started by then, and its exit code if that is certain."""

    state: str
    runs: int = 1
    code: int | None = None


@dataclass
class Order:
    """One job. It has several right endings only where a fault races with it."""

    name: str
    command: str
    endings: list[Ending]
    fields: dict = field(default_factory=dict)
    parent: str | None = None


class Verdict(NamedTuple):
    state: str
    code: int | None = None
    reason: str | None = None


def judge(endings, verdicts, runs, told=()):
    """One of `PROBLEMS`, or `None`.

    `verdicts` has an entry for each job of this name in the journal, `runs` counts the lines in its
    file, and `told` has the states in which clients saw it end.
    """
    if len(verdicts) > 1 or runs > max(1, *(ending.runs for ending in endings)):
        return "run twice"
    if not verdicts:
        return "lost"
    state, code, _ = verdicts[0]
    if set(told) - {state}:
        return "wrongly judged"
    if state in OPEN:
        return "hung"
    if any(state == e.state and runs == e.runs and e.code in (None, code) for e in endings):
        return None
    return "lost" if runs < min(ending.runs for ending in endings) else "wrongly judged"
