"""Follows a campaign at a terminal: writes its results, and heeds signals."""

import contextlib
import json
import os
import signal
import time
from collections.abc import Iterator
from typing import TextIO

from anybatch_farm._campaign import Campaign
from anybatch_farm._progress import Bar, Log

_CANCEL_SECONDS = 60


def attend(campaign: Campaign, results: TextIO, log: Log, signals: list[int], *, detach: bool) -> None:
    """Write results until all are there, or until it is time to leave."""
    until, ends = float("inf"), campaign.settled()
    while True:
        if signal.SIGINT in signals and until == float("inf"):
            log.say("anybatch: cancelling; press Ctrl-C again to stop waiting for that")
            campaign.cancel()
            until = time.monotonic() + _CANCEL_SECONDS
        with log.aside():
            for task, result in ends:
                results.write(json.dumps(result) + "\n")
                log.ended(campaign.ended.total(), campaign.total, task, result["result"])
            results.flush()
        if campaign.finished or detach or set(signals) - {signal.SIGINT} or time.monotonic() > until:
            return
        if isinstance(log, Bar):
            log.update(campaign.ended + campaign.runner.counts())
        ends = campaign.advance()


@contextlib.contextmanager
def noting_signals(*, outlive_terminal: bool) -> Iterator[list[int]]:
    """Signals only add to this list, so none cuts a submit or a result in two. A second Ctrl-C raises."""
    noted: list[int] = []
    terminals = [stream for stream in (1, 2) if os.isatty(stream)]

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in noted:
            raise KeyboardInterrupt
        if number == signal.SIGHUP and outlive_terminal:
            for stream in terminals:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        else:
            noted.append(number)

    numbers = (signal.SIGINT, signal.SIGHUP, signal.SIGTERM)
    before = {n: signal.signal(n, note) for n in numbers if signal.getsignal(n) is not signal.SIG_IGN}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
