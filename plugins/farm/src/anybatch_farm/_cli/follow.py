"""Follows a campaign to its end: writes its results, and acts on signals."""

import contextlib
import json
import os
import signal
import time
from collections.abc import Iterator
from typing import TextIO

from anybatch_farm._cli.progress import Bar, Log
from anybatch_farm._run.campaign import Campaign

_CANCEL_WAIT_SECONDS = 60
_SHORTEST_REDRAW_SECONDS = 0.25
_SHARE_FOR_REDRAWS = 0.05  # of the time: the bar counts every open job, so a large file redraws less often
_STDOUT_FD, _STDERR_FD = 1, 2


def follow(campaign: Campaign, output: TextIO, log: Log, signals: list[int], *, detach: bool) -> None:
    """Write results until all are there. `signals` is the list of `deferred_signals`.

    Ctrl-C cancels the jobs, and waits a while for their results. Any other signal leaves them running.
    """
    cancel_deadline: float | None = None
    next_redraw = 0.0
    plan, kept = campaign.plan, len(campaign.plan.kept)
    results = campaign.results_at_hand()
    while True:
        if signal.SIGINT in signals and cancel_deadline is None:
            log.say("anybatch: cancelling; press Ctrl-C again to stop waiting for that")
            campaign.cancel()
            cancel_deadline = time.monotonic() + _CANCEL_WAIT_SECONDS
        with log.hidden():
            for task, item in results:
                output.write(json.dumps(item) + "\n")
                if not item["result"]["kept"]:
                    title = plan.graph.title(task)
                    log.job_ended(
                        campaign.ended.total() - kept, campaign.total - kept, task, title, item["result"]
                    )
            output.flush()
        told_to_leave = any(number != signal.SIGINT for number in signals)
        cancel_is_overdue = cancel_deadline is not None and time.monotonic() > cancel_deadline
        if campaign.finished or detach or told_to_leave or cancel_is_overdue:
            return
        if isinstance(log, Bar) and time.monotonic() >= next_redraw:
            next_redraw = _redraw(log, campaign)
        results = campaign.next_results()


def _redraw(bar: Bar, campaign: Campaign) -> float:
    """Update the bar, and return when that is next due."""
    began = time.thread_time()
    bar.update(campaign.ended + campaign.batch.counts())
    cost = time.thread_time() - began
    return time.monotonic() + max(_SHORTEST_REDRAW_SECONDS, cost / _SHARE_FOR_REDRAWS)


@contextlib.contextmanager
def deferred_signals(*, outlive_terminal: bool) -> Iterator[list[int]]:
    """Yield a list to which INT, HUP and TERM only add, so that none cuts a submit or a result in two.

    A second Ctrl-C raises. With `outlive_terminal`, HUP only sends the terminal's output to /dev/null.
    """
    received: list[int] = []
    terminals = [descriptor for descriptor in (_STDOUT_FD, _STDERR_FD) if os.isatty(descriptor)]

    def handle(number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        if number == signal.SIGHUP and outlive_terminal:
            for descriptor in terminals:
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        else:
            received.append(number)

    old_handlers = {}
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            old_handlers[number] = signal.signal(number, handle)
    try:
        yield received
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)
