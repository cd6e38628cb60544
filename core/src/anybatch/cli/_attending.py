"""What commands share that stay with jobs, or leave them behind."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NoReturn

from anybatch._client import snapshots as views
from anybatch._client import summary
from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._engine import reporting
from anybatch._engine.loop import Route
from anybatch._engine.reporting import route_of
from anybatch._engine.troubles import Kind
from anybatch._journal.database import IN, Row, many
from anybatch._model.values import State
from anybatch.cli import _options
from anybatch.cli._text import cause, flush_or_drop, print_json, say, some, warn
from anybatch.errors import AnybatchError

OPEN = [state for state in State if not state.ended]

_SHORTEST, _BUSY, _LONGEST = 0.005, 0.05, 0.2  # seconds between steps
_SLOW = 10.0  # seconds before a command that should be quick says that it is still there


@contextlib.contextmanager
def patiently() -> Iterator[None]:
    """Tell a person at a terminal if the block takes long: one call to a full scheduler can take minutes."""
    timer = threading.Timer(_SLOW, say, ["still at work: the scheduler may be slow or full"])
    if sys.stderr.isatty():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def steps(client: Client) -> Iterator[bool]:
    """Step the loop for ever, with pauses. Yields after each step whether the journal has changed."""
    pause, seen = _SHORTEST, None
    while True:
        began = time.thread_time()
        client._loop.step()
        changed = seen != (seen := client._journal.version())
        yield changed
        pause = min(_BUSY if changed else _LONGEST, pause * 1.3)
        time.sleep(max(pause, min(2 * (time.thread_time() - began), 1.0)))


def leave(client: Client) -> bool:
    """Hand over to the keeper. The jobs are safe by now, so what goes wrong is only a warning."""
    try:
        if client.detach():
            return True
        warn("some jobs need a client, and a keeper is not allowed here: run `anybatch wait --all`")
    except AnybatchError as error:
        warn(error)
    return False


def _hang_up(number: int, _: object) -> NoReturn:
    for each in (signal.SIGHUP, signal.SIGTERM):  # a second one must not stop the hand-over
        signal.signal(each, signal.SIG_IGN)
    raise SystemExit(128 + number)


@contextlib.contextmanager
def unwinding() -> Iterator[None]:
    """Let TERM and the loss of the terminal end the block as an exception would, so that it tidies up."""
    ours = [
        number
        for number in (signal.SIGHUP, signal.SIGTERM)
        if signal.getsignal(number) is signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    for number in ours:
        signal.signal(number, _hang_up)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def attending(client: Client) -> Iterator[None]:
    """If the block is cut short, by an error, a signal or the loss of the terminal, start the keeper."""
    with unwinding():
        try:
            yield
        except BaseException:
            with contextlib.suppress(AnybatchError):  # the first error says it all
                if client._loop.needy():
                    leave(client)
            raise


def announce(client: Client, jobs: Sequence[Job], as_json: bool) -> None:
    """Print the ids of new jobs. They exist by now, so a stdout that fails must not look like a refusal."""
    ids = dict.fromkeys(job.id.partition(".")[0] for job in jobs)
    try:
        if as_json:
            print_json(views.snapshots(client._journal, [job._pk for job in jobs]))
        else:
            print(*ids, sep="\n", flush=True)
    except OSError as error:
        flush_or_drop(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            warn(f"submitted {', '.join(ids)}, but cannot write that to stdout: {cause(error)}")


def hand_over(client: Client, pks: Iterable[int]) -> None:
    """After a submit: start the keeper if it is needed, and say what has not reached the scheduler."""
    query = f"""SELECT count(*), min(pk) FROM jobs
        WHERE pk {IN} AND phase < 2 AND native_id IS NULL AND request IS NOT NULL"""
    count, first = client._journal.rows(query, many(pks))[0]
    reasons = [job.reason or "" for job in views.snapshots(client._journal, [first] if count else [])]
    kept = leave(client)
    for reason in reasons:
        waits = f"{some(count)} {'waits' if count == 1 else 'wait'} to be sent"
        warn(f"{waits} ({reason.removeprefix('not sent yet: ')}){'; the keeper will see to it' * kept}")


def _is_here(client: Client, route: Route) -> bool:
    """Whether this host has the route's scheduler. If it has and will not let the user in, that is raised."""
    if client._loop.here(route):
        return True
    try:
        site = client._loop.site(*route[:2])
        present = site.backend.call("detect")
    except AnybatchError:  # the backend may be meant for another host
        return False
    if present:
        site.connect()
    return False


def open_here(client: Client, *, after: int = 0) -> tuple[list[summary.Span], set[str]]:
    """The open groups of this site, and the other sites that have some.

    With `after`, it is the groups that came after that one, open or not. `--backend` narrows both.
    """
    query = f"SELECT * FROM groups WHERE backend = coalesce(?, backend) AND {'pk' if after else 'open'} > ?"
    groups = client._journal.rows(query, _options.choice()[0], after)
    here = {route for route in set(map(route_of, groups)) if _is_here(client, route)}
    spans = [(g["first"], g["first"] + g["size"] - 1) for g in groups if route_of(g) in here]
    return spans, {group["site"] for group in groups if route_of(group) not in here}


def mention_elsewhere(sites: Iterable[str]) -> None:
    """Say that `--all` leaves out the jobs of other sites."""
    for site in sorted(sites):
        say(f"this leaves out the open jobs of {site}, which cannot be reached from here")


class Outages:
    """Says once when a scheduler stops giving usable answers, and once when it gives them again."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._told: set[tuple[str, Kind, bool]] = set()

    def check(self, groups: Iterable[Row]) -> None:
        """Look at the schedulers of these groups. It raises `ConfigError` if waiting cannot help."""
        waiting = list(groups)
        found = {
            (report.site.name, report.trouble.kind, report.trouble.ours): report
            for report in reporting.stop_if_denied(self._client._loop, waiting)
        }
        for key, report in found.items():
            if key not in self._told:
                warn(f"{report}. Still waiting")
        if self._told and waiting and not found:
            say("the scheduler answers again")
        self._told = self._told | found.keys() if found else set()
