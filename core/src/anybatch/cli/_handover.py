"""Leaves jobs that need a client to the keeper, however a command ends."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import NoReturn

import click

from anybatch._client.client import Client
from anybatch._client.selection import Selection
from anybatch._client.status import NOT_SENT
from anybatch._model.wording import counted
from anybatch.cli._exit_status import SIGNAL_BASE
from anybatch.cli._output.text import say, warn
from anybatch.errors import AnybatchError

_KEEPER_SEEN_TO = "anybatch.keeper_seen_to"
_STOP_SIGNALS = (signal.SIGHUP, signal.SIGTERM)


def _start_keeper(client: Client) -> bool:
    """Returns whether jobs are looked after. They are safe by now, so what goes wrong is only a warning."""
    click.get_current_context().meta[_KEEPER_SEEN_TO] = True
    try:
        if client.detach():
            return True
        warn("some jobs need a client, and a keeper is not allowed here: run `anybatch wait --all`")
    except AnybatchError as error:
        warn(error)
    return False


def revive_keeper(client: Client) -> None:
    """Start a keeper that is needed and missing, as after a reboot. Every command does so, once."""
    meta = click.get_current_context().meta
    if meta.get(_KEEPER_SEEN_TO) or not client.overview().has_journal():
        return
    meta[_KEEPER_SEEN_TO] = True
    try:
        client.detach()
    except AnybatchError as error:
        warn(error)


def hand_over(client: Client, jobs: Selection) -> None:
    """After a submit: start the keeper if it is needed, and say what has not reached the scheduler."""
    unsent = jobs.unsent()
    first = next(unsent.first(1).snapshots(), None)
    has_keeper = _start_keeper(client)
    if first is None:
        return
    verb = "waits" if len(unsent) == 1 else "wait"
    reason = (first.reason or "").removeprefix(f"{NOT_SENT}: ")  # this sentence says that already
    message = f"{counted(len(unsent))} {verb} to be sent ({reason})"
    warn(f"{message}; the keeper will see to it" if has_keeper else message)


def _name_what_goes_on(client: Client) -> None:
    """An interruption may come before a new group's id is printed, or before its cancel is noted."""
    for group in client.overview().submitted_by_this_client().summaries():
        if not group.state.ended:
            say(f"{group.id} was submitted, and has not ended: see `anybatch status {group.id}`")


def _exit_on_signal(number: int, _: object) -> NoReturn:
    for each in _STOP_SIGNALS:  # a second one must not stop the hand-over
        signal.signal(each, signal.SIG_IGN)
    raise SystemExit(SIGNAL_BASE + number)


@contextlib.contextmanager
def signals_as_exceptions() -> Iterator[None]:
    """Let TERM and the loss of the terminal end the block as an exception would, so that it tidies up."""
    caught = []
    if threading.current_thread() is threading.main_thread():
        caught = [number for number in _STOP_SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    for number in caught:
        signal.signal(number, _exit_on_signal)
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def keeper_on_exit(client: Client) -> Iterator[None]:
    """If the block is cut short, by an error, a signal or the loss of the terminal, start the keeper."""
    with signals_as_exceptions():
        try:
            yield
        except BaseException as error:
            with contextlib.suppress(AnybatchError):  # the first error says it all
                if isinstance(error, KeyboardInterrupt | SystemExit):
                    _name_what_goes_on(client)
                if client.overview().sites_needing_client():
                    _start_keeper(client)
            raise
