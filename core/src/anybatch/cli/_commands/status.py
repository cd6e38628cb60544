"""`anybatch status`."""

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import click

from anybatch._client.client import Client
from anybatch._client.selection import Selection
from anybatch._client.watch import Problem
from anybatch._model.values import State
from anybatch._model.wording import counted
from anybatch.cli import _handover, _options
from anybatch.cli._exit_status import BAD_INPUT, NO_ANSWER
from anybatch.cli._output import failures, rows, table
from anybatch.cli._output.json_lines import print_json
from anybatch.cli._output.states import OPEN, UNSUCCESSFUL
from anybatch.cli._output.text import echo, safe_text, say, saying_if_slow, warn
from anybatch.errors import SpecError, suggest

_RECENT_GROUPS = 20
_STATE_SETS = {str(state): [state] for state in State} | {"open": OPEN, "unsuccessful": UNSUCCESSFUL}
_REDRAW_SECONDS = 0.5
_REPRINT_SECONDS = 2.0  # where the view cannot be redrawn
_SPARE_LINES = 2  # of the terminal: for the note on hidden rows, and for the cursor
_LINES_PER_PROBLEM = 2


def parse_states(typed: Sequence[str]) -> list[State]:
    """The states that the values of `--state` name."""
    words = [word.strip().lower() for value in typed for word in value.split(",")]
    for word in words:
        if word not in _STATE_SETS:
            raise SpecError(f"unknown state {word!r:.60}{suggest(word, _STATE_SETS)}")
    return [state for word in words for state in _STATE_SETS[word]]


def parse_since(typed: str) -> float:
    """A date, a time or a duration before now, in seconds since the epoch."""
    with contextlib.suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(typed).timestamp()
    try:
        return time.time() - _options.seconds(typed, "--since")
    except SpecError:
        raise SpecError(
            f"--since takes a duration such as 12h or 7d, or a date such as 2031-03-01 or 2031-03-01T14:00, "
            f"not {typed!r:.60}"
        ) from None


@dataclass(frozen=True)
class _Question:
    """What was asked for. With no jobs `named`, it is the open and the recent ones."""

    named: Selection | None
    states: list[State]
    row_per_job: bool
    include_older: bool
    include_earlier_tries: bool
    since: float | None


class _View:
    """The journal's answer at one moment."""

    def __init__(self, client: Client, question: _Question) -> None:
        self._client = client
        self._question = question
        self._overview = client.overview(_options.typed_backend())
        earlier_tries = question.include_earlier_tries
        if question.named is not None:
            self._chosen, self._older_groups = question.named, 0
        elif question.states:
            self._chosen = self._overview.open_or_in_states(question.states, earlier_tries=earlier_tries)
            self._older_groups = 0
        else:
            recent = self._overview.recent(
                None if question.include_older else _RECENT_GROUPS, earlier_tries=earlier_tries
            )
            self._chosen, self._older_groups = recent.jobs, recent.older_groups
        if question.since is not None:
            self._chosen = self._chosen.open_since(question.since)
        self._unshown = self._chosen.unshown()
        self.groups = self._chosen.summaries()
        self.open_groups = [group for group in self.groups if not group.state.ended]

    def jobs(self) -> Selection:
        states = self._question.states
        return self._chosen.in_states(states) if states else self._chosen

    def mark_shown(self) -> None:
        states = self._question.states
        (self._unshown.in_states(states) if states else self._unshown).mark_shown()

    def lines(self, width: int | None, height: int | None = None) -> Iterator[str]:
        """The table and its notes."""
        if self._question.states or self._question.row_per_job:
            jobs = self.jobs()
            shown, total = rows.for_jobs(jobs.first(height)), len(jobs)
        else:
            shown = rows.for_groups(self._client, self.groups)
            total = len(shown)
        notes = list(self._notes())
        if height is not None:
            shown.sort(key=lambda row: row.state.ended)  # open work first
            shown = table.fit(shown, width, height - len(notes) - _SPARE_LINES)
        if shown:
            yield from table.lines(shown, width)
        if len(shown) < total:
            notes.insert(0, f"{counted(total - len(shown), 'more row')} would not fit")
        for note in notes:
            yield click.style(safe_text(note), dim=True)

    def _notes(self) -> Iterator[str]:
        if self._older_groups:
            yield f"{counted(self._older_groups, 'older submission')} not shown: add --all"
        for keeper in self._overview.keepers():
            who = f"keeper: process {keeper.pid} on {keeper.host}"
            yield (
                f"{who} cannot work: {keeper.trouble}"
                if keeper.trouble
                else f"{who} looks after {keeper.site}"
            )
        if self.open_groups:
            for site in self._overview.sites_without_keeper():
                yield f"no keeper: jobs of {site} may need a client, such as `anybatch wait`"

    def open_examples(self) -> Selection:
        """One open job of each open group, which is enough to learn what delays it."""
        return self._client.select(group.examples[group.state] for group in self.open_groups)

    def problems(self) -> list[Problem]:
        """What is wrong with the schedulers of the open jobs."""
        return sorted(self._client.problems(self.open_examples()), key=str)


def _watch(client: Client, question: _Question) -> None:
    """Redraw until every job has ended. It asks the scheduler no sooner than a `wait` would."""
    from rich.console import Console  # slow to import
    from rich.live import Live
    from rich.text import Text

    console = Console()
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    watch, view, next_draw = client.watch(), None, 0.0
    drawn_size, printed = console.size, None
    with live if console.is_interactive else contextlib.nullcontext():
        while True:
            if watch.step():
                view = None  # it is out of date
            if time.monotonic() < next_draw:
                continue
            view = view or _View(client, question)
            if not view.open_groups:
                return
            problems = view.problems()
            if any(problem.kind == "denied" for problem in problems):
                client.watch(view.open_examples()).problems()  # raises if the denial is this client's own
            red_lines = [click.style(safe_text(problem), fg="red") for problem in problems]
            if console.is_interactive:
                if console.size != drawn_size:  # the terminal has wrapped the old view in its own way
                    drawn_size = console.size
                    console.clear()
                height = console.height - _LINES_PER_PROBLEM * len(problems)
                live.update(
                    Text.from_ansi("\n".join([*view.lines(console.width, height), *red_lines])), refresh=True
                )
            elif (news := ([group.counts for group in view.groups], problems)) != printed:
                printed = news
                echo([*view.lines(None), *red_lines, ""])
            next_draw = time.monotonic() + (_REDRAW_SECONDS if console.is_interactive else _REPRINT_SECONDS)


def _print(client: Client, view: _View, question: _Question) -> None:
    lines = list(view.lines(table.terminal_width()))
    if question.named is not None and not question.states:
        lines += failures.explain(client, view.groups)
    echo(lines)
    if question.states and not view.jobs():
        say("no job is in that state")
    elif not view.groups and question.since is not None:
        say("no job has been open since then")
    elif not view.groups:
        say("no jobs: start one with `anybatch submit -- hostname`")


@click.command()
@_options.ids_argument(required=False)
@click.option(
    "-s",
    "--state",
    "states",
    multiple=True,
    metavar="STATE,...",
    shell_complete=lambda ctx, param, typed: [word for word in _STATE_SETS if word.startswith(typed)],
    help="List the jobs in these states, or the `open` or `unsuccessful` ones.",
)
@click.option("--since", metavar="WHEN", help="All that has been open since then: 12h, 7d, 2031-03-01.")
@click.option("-l", "--long", "each", is_flag=True, help="Give each job of a group a row.")
@click.option(
    "-a", "--all", "everything", is_flag=True, help="Include older jobs, and in lists, earlier tries."
)
@click.option("-w", "--watch", is_flag=True, help="Keep the view up to date until every job has ended.")
@_options.json_option
@_options.client_options
def status(
    client: Client,
    ids: list[str],
    states: list[str],
    since: str | None,
    each: bool,
    everything: bool,
    watch: bool,
    as_json: bool,
) -> None:
    """Show where jobs stand.

    With no ID, it shows all that are open and the last 20 submissions that ended. A group is one row.
    An ID may be a pattern, such as 'align*' or 'align.S1*'.
    """
    if watch and as_json:
        raise SpecError("--watch is for people: `anybatch wait --json` prints each job as it ends")
    select = client.select if since is None else client.overview().ever_named
    question = _Question(
        select(ids) if ids else None,
        parse_states(states),
        row_per_job=each,
        include_older=everything or as_json or since is not None,
        since=None if since is None else parse_since(since),
        include_earlier_tries=everything and bool(each or states or as_json),
    )
    if watch:
        with _handover.keeper_on_exit(client):
            _watch(client, question)
    else:
        with saying_if_slow():
            client.poll(refresh=True)
            client.read_records()  # the query may have taken long
    _handover.revive_keeper(client)  # now, so that the view is true
    view = _View(client, question)
    if as_json:
        print_json(view.jobs().snapshots())
    else:
        _print(client, view, question)
    view.mark_shown()
    if problems := view.problems():
        for problem in problems:
            warn(f"{problem}. These are the last known states")
        sys.exit(BAD_INPUT if any(problem.kind == "denied" for problem in problems) else NO_ANSWER)
