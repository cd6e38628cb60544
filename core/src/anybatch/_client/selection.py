"""Many jobs as one value. A group of 100,000 is summed up without loading one of them."""

import itertools
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from anybatch._client import snapshots
from anybatch._client.context import Context
from anybatch._client.snapshots import Snapshot
from anybatch._journal import spans
from anybatch._journal.groups import NameTally, Tally
from anybatch._journal.jobs import PAGE
from anybatch._journal.rows import GroupRow
from anybatch._model.values import State

_OPEN_BY_WEIGHT = (State.RUNNING, State.SUSPENDED, State.PENDING, State.HELD)


class Selection:
    """Some of the journal's jobs, each once, in the order of submission. `Client.select` makes one.

    Every method of `Client` that takes jobs takes it. Its own methods read the journal as it is, and take no
    step of the loop, so that the answers of one command agree.
    """

    def __init__(self, context: Context, runs: Iterable[range]) -> None:
        self._context = context
        self._spans = spans.merge(runs)

    def __len__(self) -> int:
        return sum(map(len, self._spans))

    def _pks(self) -> Iterator[int]:
        return itertools.chain.from_iterable(self._spans)

    def _of(self, pks: Iterable[int]) -> "Selection":
        return Selection(self._context, spans.of(pks))

    def first(self, count: int | None) -> "Selection":
        """The first so many, or all."""
        return self if count is None else self._of(itertools.islice(self._pks(), count))

    def in_states(self, states: Iterable[State], limit: int | None = None) -> "Selection":
        """Those that are in one of these states, or the first `limit` of them."""
        return self._of(self._context.journal.jobs.in_states(self._spans, states, limit))

    def open(self) -> "Selection":
        """Those that have not ended."""
        return self.in_states(state for state in State if not state.ended)

    def open_since(self, moment: float) -> "Selection":
        """Those whose group is open, or was at some time since then."""
        runs = [group.job_pks for group in self._context.journal.groups.open_since(moment)]
        return Selection(self._context, [part for run in runs for part in spans.clip(self._spans, run)])

    def unsent(self) -> "Selection":
        """Those that have yet to reach their scheduler."""
        return self._of(self._context.journal.jobs.without_native_id(self._spans))

    def snapshots(self) -> Iterator[Snapshot]:
        """All that is known of each."""
        return snapshots.take(self._context.journal, self._pks())

    def told_snapshots(self) -> Iterator[Snapshot]:
        """The same for a program, which thereby learns their ends."""
        pks = self._pks()
        while page := list(itertools.islice(pks, PAGE)):
            rows = list(self._context.journal.jobs.load(page))
            yield from snapshots.of_rows(self._context.journal, rows)
            self._context.told([row.pk for row in rows if row.state.ended])

    def unshown(self) -> "Selection":
        """Those that did not succeed, and of which nobody has been told."""
        unshown = self._context.journal.jobs.unshown()
        return self._of(pk for pk in unshown if spans.clip(self._spans, range(pk, pk + 1)))

    def mark_shown(self) -> None:
        """Call it on what `unshown` gave before they were read, since more may have ended meanwhile."""
        self._context.mark_shown(list(self._pks()))

    def latest_tries(self) -> "Selection":
        """The latest try of each."""
        return self._of(self._context.journal.tries.latest(self._pks()).values())

    def skipped_dependants(self) -> "Selection":
        """One job of each other submission that is skipped, and waits for these jobs' or for one another."""
        journal = self._context.journal
        children = defaultdict(list)  # by a parent's series
        for job in journal.jobs.first_skipped():
            ids = {snapshots.group_id(id) for id in job.submitted_fields().get("after", ())}
            for parent in filter(None, map(journal.groups.with_id, ids)):
                children[parent.series].append(job)
        reached = list({group.series for group in journal.groups.of_jobs(self._pks())})
        found = []
        for series in reached:  # which grows
            for job in children[series]:
                if job.group.series not in reached:
                    reached.append(job.group.series)
                    found.append(job.pk)
        return self._of(sorted(found))

    def unite(self, *, drop_others: bool) -> str | None:
        """See `Client.unite`."""
        journal = self._context.journal
        with journal.changing() as change:
            groups = {tally.group_pk for tally in journal.groups.tally(self._spans)}
            if not groups:
                return None
            series = journal.tries.join_series(groups)
            change.take_back(self._spans)
            if drop_others:
                change.drop(journal.tries.listed_outside(series, self._spans))
            return journal.groups.load([series])[0].id

    def fetch_usage(self) -> None:
        """Ask accounting what those that have ended used."""
        self._context.accountant.complete(list(self._pks()))

    def counts(self) -> Counter[State]:
        """How many are in each state."""
        return total(self.summaries())

    def summaries(self) -> list["GroupSummary"]:
        """One for each group that they are in."""
        journal = self._context.journal
        tallies = journal.groups.tally(self._spans)
        groups = {group.pk: group for group in journal.groups.load({tally.group_pk for tally in tallies})}
        set_aside = journal.tries.count_set_aside(groups)
        later = {group.series for group in groups.values() if group.series != group.pk}
        series_ids = {first.pk: first.id for first in journal.groups.load(later)} if later else {}
        return [
            self._summarise(groups[pk], list(of_group), set_aside.get(pk, 0), series_ids)
            for pk, of_group in itertools.groupby(tallies, lambda tally: tally.group_pk)
            if pk in groups  # or else it was cleaned just now
        ]

    def by_name(self, most: int) -> list["NameSummary"]:
        """One for each name, in the order of submission, or none if there are more names than that."""
        by_name: dict[str, list[NameTally]] = {}
        for tally in self._context.journal.groups.tally_by_name(self._spans, most):
            by_name.setdefault(tally.name, []).append(tally)
        found = []
        for name, tallies in by_name.items():
            counts = sum((Counter({tally.state: tally.size}) for tally in tallies), Counter[State]())
            examples = {tally.state: self._of([tally.first_pk]) for tally in reversed(tallies)}
            found.append(NameSummary(name, counts, examples, _seconds_at_work(tallies)))
        return found

    def _summarise(
        self, group: GroupRow, tallies: Sequence[Tally], set_aside: int, series_ids: Mapping[int, str]
    ) -> "GroupSummary":
        by_state = {tally.state: tally for tally in tallies}
        lowest_name = min(tally.lowest_name for tally in tallies)
        return GroupSummary(
            id=group.id,
            backend=group.backend,
            profile=group.profile,
            series=series_ids.get(group.series, group.id),
            is_labelled=group.label is not None,
            is_retry=group.retry_changes is not None,
            size=group.size - set_aside,
            submitted=group.created,
            ended=None if group.open_jobs else group.last_end_at,
            jobs=Selection(self._context, spans.clip(self._spans, group.job_pks)),
            name=os.fsdecode(lowest_name),
            has_other_names=any(tally.highest_name != lowest_name for tally in tallies),
            counts=Counter({state: by_state[state].size for state in State if state in by_state}),
            examples={state: self._of([tally.first_pk]) for state, tally in by_state.items()},
        )


@dataclass(frozen=True, kw_only=True)
class GroupSummary:
    """The selected jobs of one group.

    Attributes:
        series: The id of the first group of its series.
        size: All of the jobs that the group still stands for, selected or not.
        submitted: In seconds since the epoch.
        ended: When the last of all its jobs did.
        jobs: The selected ones. The fields below are about these.
        name: The name of one of them.
        counts: How many are in each state.
        examples: The first in each state.
    """

    id: str
    backend: str
    profile: str | None
    series: str
    is_labelled: bool
    is_retry: bool
    size: int
    submitted: float
    ended: float | None
    jobs: Selection
    name: str
    has_other_names: bool
    counts: Counter[State]
    examples: dict[State, Selection]

    @property
    def state(self) -> State:
        return overall_state(self.counts)


@dataclass(frozen=True)
class NameSummary:
    """The selected jobs of one name. `seconds` run from the first start to the last end, in each group."""

    name: str
    counts: Counter[State]
    examples: dict[State, Selection]
    seconds: float | None


def _seconds_at_work(tallies: Sequence[NameTally]) -> float | None:
    starts: dict[int, float] = {}
    ends: dict[int, float] = {}
    for tally in tallies:
        if tally.started is not None:
            starts[tally.group_pk] = min(tally.started, starts.get(tally.group_pk, tally.started))
            end = tally.ended or tally.started if tally.state.ended else time.time()
            ends[tally.group_pk] = max(end, ends.get(tally.group_pk, end))
    return sum(ends[group] - start for group, start in starts.items()) if starts else None


def overall_state(counts: Counter[State]) -> State:
    """The one state that says most: it is `succeeded` only if all did."""
    for state in _OPEN_BY_WEIGHT:
        if counts[state]:
            return state
    causes = [state for state in counts if state not in (State.SUCCEEDED, State.SKIPPED)]
    if causes:  # a skipped job is only the echo of another's end
        return max(causes, key=lambda state: counts[state])
    return State.SKIPPED if counts[State.SKIPPED] else State.SUCCEEDED


def total(summaries: Iterable[GroupSummary]) -> Counter[State]:
    """The counts of all of them together."""
    counts: Counter[State] = Counter()
    for summary in summaries:
        counts.update(summary.counts)
    return counts
