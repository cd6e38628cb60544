"""Many jobs as counts, by SQL: a group of 100,000 is summed up without loading one of them."""

import itertools
import json
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from anybatch._journal.database import IN, Journal, Row, many
from anybatch._model.values import State

Span = tuple[int, int]
"""The keys of the first and the last of some consecutive jobs."""

_WITHIN = """FROM json_each(?) s CROSS JOIN jobs j
    ON j.pk BETWEEN json_extract(s.value, '$[0]') AND json_extract(s.value, '$[1]')"""
_OPEN_FIRST = (State.RUNNING, State.SUSPENDED, State.PENDING, State.HELD)


@dataclass(frozen=True)
class Summary:
    """The chosen jobs of one group.

    Attributes:
        group: The group's row.
        name: The name of one of them.
        mixed: Whether others have another name.
        counts: How many are in each state.
        examples: The key of the first in each state.
    """

    group: Row
    name: str
    mixed: bool
    counts: Counter[State]
    examples: dict[State, int]

    @property
    def state(self) -> State:
        """The one state that says most: it is `succeeded` only if all did."""
        for state in _OPEN_FIRST:
            if self.counts[state]:
                return state
        # A skipped job is only the echo of another's end.
        return max(
            self.counts, key=lambda s: (s is not State.SUCCEEDED, s is not State.SKIPPED, self.counts[s])
        )


def spans(pks: Iterable[int]) -> list[Span]:
    """These keys, each once, as runs."""
    ordered = sorted(set(pks))
    starts = [n for n, pk in enumerate(ordered) if not n or pk != ordered[n - 1] + 1]
    return [(ordered[a], ordered[b - 1]) for a, b in itertools.pairwise([*starts, len(ordered)])]


def recent(journal: Journal, ended: int | None = None, backend: str | None = None) -> tuple[list[Span], int]:
    """Every open group and the last `ended` that ended, and how many groups that leaves out."""
    query = "SELECT first, size, open FROM groups WHERE backend = coalesce(?, backend) ORDER BY changed DESC"
    rows = journal.rows(query, backend)
    closed = [row for row in rows if not row["open"]]
    chosen = [row for row in rows if row["open"]] + closed[:ended]
    return sorted((first, first + size - 1) for first, size, _ in chosen), len(rows) - len(chosen)


def members(
    journal: Journal, chosen: Iterable[Span], states: Iterable[State] = State, most: int = -1
) -> list[int]:
    """The keys of these jobs, or of those in some states."""
    query = f"SELECT j.pk {_WITHIN} WHERE j.state {IN} LIMIT ?"
    return [pk for (pk,) in journal.rows(query, json.dumps(list(chosen)), many(states), most)]


def summarise(journal: Journal, chosen: Iterable[Span]) -> list[Summary]:
    """One summary for each group that these jobs are in, in the order of submission."""
    query = f"""SELECT j.grp, j.state, count(*) AS size, min(j.pk) AS first,
        min(j.name) AS low, max(j.name) AS high {_WITHIN} GROUP BY j.grp, j.state ORDER BY j.grp"""
    rows = journal.rows(query, json.dumps(list(chosen)))
    wanted = many({row["grp"] for row in rows})
    groups = {row["pk"]: row for row in journal.rows(f"SELECT * FROM groups WHERE pk {IN}", wanted)}
    found = []
    for pk, same in itertools.groupby(rows, lambda row: row["grp"]):
        states = {State(row["state"]): row for row in same}
        names = {row[end] for row in states.values() for end in ("low", "high")}
        if pk in groups:  # or else it was cleaned just now
            counts = Counter({state: states[state]["size"] for state in State if state in states})
            examples = {state: row["first"] for state, row in states.items()}
            found.append(Summary(groups[pk], os.fsdecode(min(names)), len(names) > 1, counts, examples))
    return found


def total(summaries: Iterable[Summary]) -> Counter[State]:
    """The counts of all of them together."""
    return sum((summary.counts for summary in summaries), Counter())
