"""`anybatch wait`."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator

import click

from anybatch._client import snapshots as views
from anybatch._client import summary
from anybatch._client import watch as waiting
from anybatch._client.client import Client
from anybatch._engine import forced_ends as stopping
from anybatch._engine import reporting
from anybatch._journal.database import Row
from anybatch._model.units import format_duration
from anybatch._model.values import State
from anybatch.cli import _attending, _options, _tables
from anybatch.cli._main import NOT_SUCCEEDED
from anybatch.cli._text import print_json, say, some, warn

_REDRAW = 0.25


@contextlib.contextmanager
def _progress(wanted: bool) -> Iterator[Callable[[Counter[State]], None]]:
    """A function that draws the bar, if stderr is a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda counts: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    began = time.monotonic()

    def draw(counts: Counter[State]) -> None:
        ended = sum(count for state, count in counts.items() if state.ended)
        numbers = f"{ended:,}/{counts.total():,}  {format_duration(int(time.monotonic() - began))}"
        line = f"{_tables.bar(counts, 24)} {numbers}  {_tables.tally(counts)}"
        live.update(Text.from_ansi(line, no_wrap=True, overflow="ellipsis"), refresh=True)

    console = Console(stderr=True)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield draw


class _Wait:
    """The jobs that are waited for. With `everything`, they grow as jobs are submitted."""

    def __init__(self, client: Client, ids: list[str], as_json: bool) -> None:
        self._client, self._journal = client, client._journal
        self._everything, self._as_json = not ids, as_json
        self._newest = self._last_group()
        if ids:
            self._pks = set(client._pks(ids))
        else:
            spans, elsewhere = _attending.open_here(client)
            _attending.mention_elsewhere(elsewhere)
            self._pks = set(summary.members(self._journal, spans))
        self.chosen = summary.spans(self._pks)
        self.summaries: list[summary.Summary] = []
        self.left = set(self._pks)
        self._ends: dict[int, Counter[State]] = {}  # by group, since `clean` may take one meanwhile

    def _last_group(self) -> int:
        return self._journal.value("SELECT max(pk) FROM groups") or -1

    def read(self) -> None:
        """Take in new jobs, and print those that have ended."""
        if self._everything and (newest := self._last_group()) > self._newest:
            spans = _attending.open_here(self._client, after=self._newest)[0]
            new = set(summary.members(self._journal, spans)) - self._pks
            self._pks |= new
            self.left |= new
            self.chosen, self._newest = summary.spans(self._pks), newest
        still = set(summary.members(self._journal, summary.spans(self.left), _attending.OPEN))
        self.summaries = summary.summarise(self._journal, self.chosen)
        self._ends |= {found.group["pk"]: found.counts for found in self.summaries if found.state.ended}
        if self._as_json:
            print_json(views.snapshots(self._journal, self.left - still))
        self.left = still

    def all_succeeded(self) -> bool:
        """Whether each was seen to succeed. It says what became of those that are no longer listed."""
        ends = sum(self._ends.values(), Counter[State]())
        if gone := ends - summary.total(self.summaries):
            say(f"`anybatch clean` has meanwhile removed {_tables.tally(gone)}")
        if unseen := len(self._pks) - ends.total():
            warn(f"`anybatch clean` removed {some(unseen)} whose end this wait had not seen")
        return ends[State.SUCCEEDED] == len(self._pks)

    def owing(self) -> bool:
        """Whether `--all` has more to do at this site, such as a cancel to deliver."""
        loop, backend = self._client._loop, _options.choice()[0]
        return self._everything and any(backend in (None, r[0]) and loop.here(r) for r in loop.open())

    def _unfinished(self) -> list[Row]:
        """The groups that are still waited for."""
        groups = [found.group for found in self.summaries if not found.state.ended]
        if self._everything and not groups:  # only cancels are left to deliver
            owed = self._journal.rows(f"SELECT DISTINCT g.* {stopping.OWED}")
            groups = [group for group in owed if self._client._loop.here(reporting.route_of(group))]
        return groups

    def run(self, until: float) -> bool:
        """Whether all was done in time."""
        outages, due, stale = _attending.Outages(self._client), 0.0, True
        steps = _attending.steps(self._client)
        with _progress(not (self._as_json and sys.stdout.isatty())) as draw:
            while True:
                stale = next(steps) or stale
                late = (now := time.monotonic()) >= until
                if stale and (late or now >= due or len(self.left) < 100):
                    self.read()
                    stale = False
                    if not self.left and not self.owing():
                        return True
                if now >= due or late:
                    outages.check(self._unfinished())
                if late:
                    return False
                if now >= due:
                    draw(summary.total(self.summaries))
                    due = now + _REDRAW + 10 * (time.monotonic() - now)


@click.command()
@_options.ids_argument(required=False)
@click.option(
    "-a", "--all", "everything", is_flag=True, help="Every open job here, and any that come meanwhile."
)
@click.option("--timeout", metavar="TIME", help="Give up after this long, with exit status 3: 90s, 2h.")
@_options.json_option
@_options.client_options
def wait(client: Client, ids: list[str], everything: bool, timeout: str | None, as_json: bool) -> None:
    """Wait for jobs to end, and say how they did.

    The exit status is 0 if all succeeded, and 1 if not. Ctrl-C stops the wait and leaves the jobs alone.
    """
    _options.ids_or_all(ids, everything)
    limit = None if timeout is None else _options.seconds(timeout, "--timeout", plain=True)
    until = waiting.deadline(limit)
    journal, state = client._journal, _Wait(client, ids, as_json)
    with _attending.attending(client):
        try:
            done = state.run(until)
        except KeyboardInterrupt:
            say("stopped waiting; the jobs go on")
            raise
        if as_json:
            print_json(views.snapshots(journal, state.left))
        elif state.summaries:
            rows = _tables.group_lines(journal, state.chosen, state.summaries)
            _tables.echo(_tables.table(rows, _tables.terminal_width()))
            _tables.echo(_tables.explain(journal, state.chosen, state.summaries))
        if not done:
            what = f"{some(len(state.left))} still open" if state.left else "a cancel still undelivered"
            raise TimeoutError(f"the wait ran out after {format_duration(limit or 0)}, with {what}")
    if not state.all_succeeded():
        sys.exit(NOT_SUCCEEDED)
