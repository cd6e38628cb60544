"""`anybatch status`."""

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import click

from anybatch._client import snapshots as views
from anybatch._client import summary
from anybatch._client.client import Client
from anybatch._client.summary import Span, Summary
from anybatch._engine import keeper, reporting
from anybatch._engine.troubles import Kind
from anybatch._journal.database import Row
from anybatch._model.values import State
from anybatch._plugins.backend import BackendFault
from anybatch.cli import _attending, _options, _tables
from anybatch.cli._main import BAD_INPUT, NO_ANSWER
from anybatch.cli._text import print_json, safe_text, say, some, warn
from anybatch.errors import ConfigError, SpecError, suggest

_RECENT = 20
_SETS = {str(state): [state] for state in State}
_SETS.update(open=_attending.OPEN, unsuccessful=_tables.UNSUCCESSFUL)


def _states(typed: Sequence[str]) -> list[State]:
    words = [word.strip().lower() for value in typed for word in value.split(",")]
    for word in words:
        if word not in _SETS:
            raise SpecError(f"unknown state {word!r:.60}{suggest(word, _SETS)}")
    return [state for word in words for state in _SETS[word]]


@dataclass
class _View:
    """What was asked for, and what the journal said about it at the last `read`."""

    client: Client
    named: list[Span] | None
    states: list[State]
    each: bool
    everything: bool

    def read(self) -> None:
        journal = self.client._journal
        self.chosen, self.hidden = self.named or [], 0
        if self.named is None:
            most = None if self.everything or self.states else _RECENT
            self.chosen, self.hidden = summary.recent(journal, most, _options.choice()[0])
        self.summaries: list[Summary] = summary.summarise(journal, self.chosen)

    @property
    def open(self) -> bool:
        return any(not found.state.ended for found in self.summaries)

    def jobs(self) -> list[int]:
        return summary.members(self.client._journal, self.chosen, self.states or State)

    def lines(self, width: int | None, height: int | None = None) -> Iterator[str]:
        """The table and its notes. With a `height`, ended rows make way first, the oldest first."""
        journal = self.client._journal
        if self.states or self.each:
            pks = self.jobs()
            rows, size = _tables.job_lines(journal, pks[:height]), len(pks)
        else:
            rows = _tables.group_lines(journal, self.chosen, self.summaries)
            size = len(rows)
        notes = list(self._notes())
        while True:
            lines = list(_tables.table(rows, width)) if rows else []
            if height is None or len(rows) < 2 or (extra := len(lines) + len(notes) + 2 - height) <= 0:
                break
            spare = sorted(range(len(rows)), key=lambda n: (0, n) if rows[n].state.ended else (1, -n))
            dropped = set(spare[: min(len(rows) - 1, max(1, extra // 3))])
            rows = [row for n, row in enumerate(rows) if n not in dropped]
        yield from lines
        if len(rows) < size:
            notes.insert(0, f"{some(size - len(rows), 'more row')} would not fit")
        yield from (click.style(safe_text(note), dim=True) for note in notes)

    def _notes(self) -> Iterator[str]:
        if self.hidden:
            yield f"{some(self.hidden, 'older submission')} not shown: add --all"
        keepers = keeper.running(self.client._config.state_dir)
        for each in keepers:
            yield f"keeper: process {each.pid} on {each.host} looks after {each.site}"
        if self.open:
            for site in sorted({site for _, _, site in self.client._loop.needy()}):
                if not any(each.site.partition(":")[0] == site.partition(":")[0] for each in keepers):
                    yield f"no keeper: jobs of {site} may need a client, such as `anybatch wait`"

    @property
    def open_groups(self) -> list[Row]:
        return [each.group for each in self.summaries if not each.state.ended]

    def troubles(self) -> dict[str, int]:
        """What is wrong with the schedulers of the open jobs, each with the exit status that it calls for."""
        found: dict[str, int] = {}
        for group in self.open_groups:
            try:
                for report in reporting.reports(self.client._loop, [group]):
                    found[str(report)] = BAD_INPUT if report.trouble.kind is Kind.DENIED else NO_ANSWER
            except (ConfigError, BackendFault) as error:  # one broken backend must not hide the other jobs
                found[str(error)] = NO_ANSWER
        return dict(sorted(found.items()))


def _watch(view: _View) -> None:
    """Redraw until every job has ended. It asks the scheduler no sooner than a `wait` would."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console, due, shown = Console(), 0.0, None
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    with live if console.is_interactive else contextlib.nullcontext():
        stale, size = True, console.size
        for changed in _attending.steps(view.client):
            stale = stale or changed
            if time.monotonic() < due:
                continue
            due = time.monotonic() + (0.5 if console.is_interactive else 2.0)
            if stale:
                view.read()
            stale = False
            if not view.open:
                return
            troubles = view.troubles()
            if BAD_INPUT in troubles.values():
                reporting.stop_if_denied(view.client._loop, view.open_groups)
            problems = [click.style(safe_text(text), fg="red") for text in troubles]
            if console.is_interactive:
                if size != (size := console.size):  # the terminal has wrapped the old view in its own way
                    console.clear()
                lines = [*view.lines(console.width, console.height - 2 * len(problems)), *problems]
                live.update(Text.from_ansi("\n".join(lines)), refresh=True)
            elif shown != (shown := ([found.counts for found in view.summaries], problems)):
                _tables.echo([*view.lines(None), *problems, ""])


@click.command()
@_options.ids_argument(required=False)
@click.option(
    "-s",
    "--state",
    "states",
    multiple=True,
    metavar="STATE,...",
    shell_complete=lambda ctx, param, typed: [word for word in _SETS if word.startswith(typed)],
    help="List the jobs in these states, or the `open` or `unsuccessful` ones.",
)
@click.option("-l", "--long", "each", is_flag=True, help="Give each job of a group a row.")
@click.option("-a", "--all", "everything", is_flag=True, help="Include older jobs.")
@click.option("-w", "--watch", is_flag=True, help="Keep the view up to date until every job has ended.")
@_options.json_option
@_options.client_options
def status(
    client: Client,
    ids: list[str],
    states: list[str],
    each: bool,
    everything: bool,
    watch: bool,
    as_json: bool,
) -> None:
    """Show where jobs stand.

    With no ID, it shows all that are open and the last 20 submissions that ended. A group is one row.
    """
    if watch and as_json:
        raise SpecError("--watch is for people: `anybatch wait --json` prints each job as it ends")
    named = summary.spans(client._pks(ids)) if ids else None
    view = _View(client, named, _states(states), each, everything or as_json)
    if watch:
        with _attending.attending(client):
            _watch(view)
    else:
        with _attending.patiently():
            client._loop.step(refresh=True, wait=True)
    view.read()
    if as_json:
        print_json(views.snapshots(client._journal, view.jobs()))
    else:
        lines = list(view.lines(_tables.terminal_width()))
        if ids and not states:
            lines += _tables.explain(client._journal, view.chosen, view.summaries)
        _tables.echo(lines)
        if not view.summaries or (states and not view.jobs()):
            say(
                "no job is in that state"
                if states
                else "no jobs: start one with `anybatch submit -- hostname`"
            )
    if problems := view.troubles():
        for problem in problems:
            warn(f"{problem}. These are the last known states")
        sys.exit(min(problems.values()))
