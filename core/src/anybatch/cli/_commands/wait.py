"""`anybatch wait`."""

import sys
import time
from collections import Counter

import click

from anybatch._client.client import Client
from anybatch._client.selection import GroupSummary, total
from anybatch._client.waiting import deadline_after
from anybatch._model.units import format_duration
from anybatch._model.values import State
from anybatch._model.wording import counted
from anybatch.cli import _handover, _options
from anybatch.cli._exit_status import NOT_SUCCEEDED
from anybatch.cli._output import failures, rows, table
from anybatch.cli._output.json_lines import print_json
from anybatch.cli._output.notices import ProblemNotices, mention_other_sites
from anybatch.cli._output.progress import progress_bar
from anybatch.cli._output.states import tally
from anybatch.cli._output.text import echo, say, warn

_REDRAW_SECONDS = 0.25
_REDRAW_SHARE = 10  # counting and drawing take at most about one part in this many of the time
_FEW_JOBS = 100  # with fewer left, the counts are brought up to date after every step


class _Wait:
    """The jobs that are waited for.

    With no `ids` they are all that are open here, those that follow, and failures that nobody was told of.
    """

    def __init__(self, client: Client, ids: list[str], as_json: bool) -> None:
        self._client = client
        self._as_json = as_json
        self._everything = not ids
        self._overview = client.overview(_options.typed_backend())
        if ids:
            self._jobs = client.select(ids)
        else:
            here = self._overview.open_here()
            mention_other_sites(here.other_sites)
            self._jobs = client.select([here.jobs, self._overview.with_unshown_ends()])
        self.watch = client.watch(self._jobs)
        self.groups: list[GroupSummary] = []
        self._final_counts: dict[str, Counter[State]] = {}  # by group, since `clean` may take one meanwhile

    def run(self, deadline: float) -> bool:
        """Returns whether all was done in time."""
        notices, next_draw, out_of_date = ProblemNotices(), 0.0, True
        with progress_bar(wanted=not (self._as_json and sys.stdout.isatty())) as draw:
            while True:
                if self.watch.step(deadline):
                    out_of_date = True
                now = time.monotonic()
                is_late, is_due = now >= deadline, now >= next_draw
                if out_of_date and (is_late or is_due or self.watch.open_count() < _FEW_JOBS):
                    self._update()
                    out_of_date = False
                    if not self.watch and not (self._everything and self._overview.has_work_here()):
                        return True
                if is_late or is_due:
                    self._tell_problems(notices)
                if is_late:
                    return False
                if is_due:
                    draw(total(self.groups))
                    next_draw = now + _REDRAW_SECONDS + _REDRAW_SHARE * (time.monotonic() - now)

    def _update(self) -> None:
        """Take in new jobs, count all anew, and print those that have ended."""
        if self._everything and (new := self._overview.new_here()):
            self._jobs = self._client.select([self._jobs, new])
            self.watch.add(new)
        ended = self.watch.take_ended()
        self.groups = self._jobs.summaries()
        newly_ended = [
            group for group in self.groups if group.state.ended and group.id not in self._final_counts
        ]
        self._final_counts |= {group.id: group.counts for group in newly_ended}
        if self._as_json:
            print_json(ended.snapshots())
        if self.watch:  # a wait may last for weeks
            self.watch.let_go_of(self._client.select(group.jobs.first(1) for group in newly_ended))

    def _tell_problems(self, notices: ProblemNotices) -> None:
        if self.watch.open_count():
            notices.tell(self.watch.problems())
        elif self._everything:  # only cancels are left to deliver
            notices.tell(self._overview.problems_of_cancels())

    def all_succeeded(self) -> bool:
        """Whether each was seen to succeed. It says what became of those that are no longer listed."""
        seen = sum(self._final_counts.values(), Counter[State]())
        if removed := seen - total(self.groups):
            say(f"`anybatch clean` has meanwhile removed {tally(removed)}")
        if unseen := len(self._jobs) - seen.total():
            warn(f"`anybatch clean` removed {counted(unseen)} whose end this wait had not seen")
        return seen[State.SUCCEEDED] == len(self._jobs)


@click.command()
@_options.ids_argument(required=False)
@click.option(
    "-a",
    "--all",
    "everything",
    is_flag=True,
    help="Every open job here, any that come meanwhile, and failures not yet shown.",
)
@click.option("--timeout", metavar="TIME", help="Give up after this long, with exit status 3: 90s, 2h.")
@_options.json_option
@_options.client_options
def wait(client: Client, ids: list[str], everything: bool, timeout: str | None, as_json: bool) -> None:
    """Wait for jobs to end, and say how they did.

    The exit status is 0 if all succeeded, and 1 if not. Ctrl-C stops the wait and leaves the jobs alone.
    """
    _options.ids_or_all(ids, everything)
    seconds = None if timeout is None else _options.seconds(timeout, "--timeout", plain=True)
    deadline = deadline_after(seconds)
    waited = _Wait(client, ids, as_json)
    with _handover.keeper_on_exit(client):
        try:
            done = waited.run(deadline)
        except KeyboardInterrupt:
            say("stopped waiting; the jobs go on")
            raise
        left = waited.watch.open_jobs()
        if as_json:
            print_json(left.snapshots())
        elif waited.groups:
            echo(table.lines(rows.for_groups(client, waited.groups), table.terminal_width()))
            echo(failures.explain(client, waited.groups))
        if not done:
            what = f"{counted(len(left))} still open" if left else "a cancel still undelivered"
            raise TimeoutError(f"the wait ran out after {format_duration(seconds or 0)}, with {what}")
    if not waited.all_succeeded():
        sys.exit(NOT_SUCCEEDED)
