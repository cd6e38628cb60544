"""Runs the command that was typed on the remote, with its files going up before and coming back after."""

import contextlib
import dataclasses
import itertools
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import click

from anybatch import AnybatchError, JobSpec, Remote, SpecError, UnavailableError, parse_duration
from anybatch_remote._commands import fetch
from anybatch_remote._commands.luggage import Luggage
from anybatch_remote._commands.notices import say
from anybatch_remote._commands.terminal import Attendance
from anybatch_remote._commands.typed import Typed
from anybatch_remote._files import fetching, ledger, upkeep, upload
from anybatch_remote._files.defaults import take_file_defaults
from anybatch_remote._files.fetching import Fetched
from anybatch_remote._files.sides import FILE_FIELDS
from anybatch_remote._ssh.link import FOREVER, Link

_RUN_NOT_FOLLOWED = 125  # as `run` itself has it
_INTERRUPTED = 128 + signal.SIGINT
_REPEATABLE = ("status", "wait")
_SHORTEST_LIFE = 10.0  # seconds, below which a command that was ended there is not started yet again
_MOST_NAMED = 3


def run(remote: Remote, args: Sequence[str], jobs: Callable[[], Iterable[JobSpec]]) -> int:
    context = click.get_current_context()
    if context.parent is not context.find_root():
        raise SpecError(f"`{context.command_path}` cannot run on a remote: log in to {remote.host} for it")
    typed = Typed(context, args)
    settings, defaults = take_file_defaults(remote.settings)
    link = Link(
        dataclasses.replace(remote, settings=settings),
        next(iter(typed["backend"]), None),
        may_prompt=_is_in_the_foreground(),
        tell=say,
    )
    with contextlib.closing(link):
        if typed.name == "fetch":
            return fetch.from_remote(link, **context.params)
        return _Command(link, typed).run(jobs, defaults)


def _is_in_the_foreground() -> bool:
    try:
        return os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    except OSError:
        return False


class _Command:
    def __init__(self, link: Link, typed: Typed) -> None:
        self._link = link
        self._typed = typed
        self._was_interrupted = False

    def run(self, jobs: Callable[[], Iterable[JobSpec]], defaults: Mapping[str, Any]) -> int:
        typed, link = self._typed, self._link
        if typed.name == "wait":
            status = self._wait()
        elif typed.name == "retry":
            names = upkeep.refresh_for_retry(link, typed["ids"], filter(typed.is_set, FILE_FIELDS))
            status = self._attend()
            for name in names:
                upload.release(link, name)
        elif typed.name == "clean" and not typed.is_set("dry-run"):
            status = self._attend()
            upkeep.sweep(link, lasting_too=typed.is_set("receipts"), tell=say)
        elif (typed.takes("inputs") or [*typed.files(written=True), *typed.files(written=False)]) and (
            luggage := Luggage(typed, jobs, defaults)
        ):
            status = self._with_files(luggage)
        else:
            status = self._attend()
        upload.release(link, None)
        if self._was_interrupted:
            raise KeyboardInterrupt
        return status

    def _with_files(self, luggage: Luggage) -> int:
        link, plan, name = self._link, luggage.plan, luggage.folder_name()
        is_dry_run = self._typed.is_set("dry-run")
        # A farm's dry run compares the files with those of its last start, so it needs them.
        cluster = upload.stage(link, name, plan, is_dry_run=is_dry_run and not plan.lasting, tell=say)
        status = self._attend(luggage.rewrite(cluster), luggage.stdin)
        if not is_dry_run and self._typed.name != "submit" and (luggage.has_jobs or luggage.written):
            # A farm may have kept the work of jobs that `clean` has removed.
            own = [(name, path) for path in (plan.outputs if plan.lasting else luggage.written)]
            status = self._after_fetch(
                status, lambda: fetching.fetch(link, names=[name], own=own, again=True)
            )
        upload.release(link, name, is_spent=not plan.lasting and (is_dry_run or not luggage.has_jobs))
        if not luggage.has_jobs:
            with ledger.opened() as known:
                known.forget([name])
        return status

    def _wait(self) -> int:
        link, ids = self._link, self._typed["ids"]
        if not ids:
            status = self._attend()
            with ledger.opened() as known:
                names = known.awaited(link.host)
            return self._after_fetch(status, lambda: fetching.fetch(link, names=names)) if names else status
        pinned = link.run(lambda connection: connection.call("pin", ids=ids), self._patience())
        status = self._attend(same_jobs=pinned["ids"])
        if not pinned["folders"]:
            return status
        return self._after_fetch(status, lambda: fetching.fetch(link, ids=pinned["ids"]))

    def _patience(self) -> float:
        for text in self._typed["timeout"]:
            with contextlib.suppress(SpecError):  # the far side says what is wrong with it
                return parse_duration(text + "s" * text[-1:].isdecimal(), "--timeout").total_seconds()
        return FOREVER

    def _attend(self, cwd: str | None = None, stdin: bytes = b"", same_jobs: Sequence[str] = ()) -> int:
        """`same_jobs` are for a second start, by which time a name or `last` may mean others."""
        typed, host, began = self._typed, self._link.host, -FOREVER
        while True:
            is_hopeless, began = time.monotonic() < began + _SHORTEST_LIFE, time.monotonic()
            attendance = Attendance(typed.args(), cwd, stdin)
            try:
                status = self._link.run(attendance.attend, self._patience())
            except KeyboardInterrupt:
                if attendance.has_begun:
                    say(
                        f"{host} may not have heard of that, and its jobs go on: see `{self._status_command}`"
                    )
                raise
            if signal.SIGPIPE in attendance.signals:  # what it has written is still wanted
                return 128 + signal.SIGPIPE
            if farewells := [number for number in attendance.signals if number != signal.SIGINT]:
                raise SystemExit(128 + farewells[0])
            self._was_interrupted = bool(attendance.signals) and status == _INTERRUPTED
            if status is not None:
                return status
            if typed.name not in _REPEATABLE or is_hopeless:
                break
            typed["ids"] = same_jobs or typed["ids"]
        message = (
            f"something on {host} ended `anybatch {typed.name}`, and it was not repeated. "
            f"Jobs that were submitted go on: see `{self._status_command}`"
        )
        if typed.name != "run":
            raise UnavailableError(message)
        say(f"error: {message}")
        return _RUN_NOT_FOLLOWED

    @property
    def _status_command(self) -> str:
        return f"anybatch status --remote {self._link.host}"

    def _after_fetch(self, status: int, bring: Callable[[], Fetched]) -> int:
        """No command succeeds while an older file stands where a job's output should be."""
        try:
            fetched = bring()
            if written := fetched.written:
                more = len(written) - _MOST_NAMED
                say(f"fetched {_named(written)}" + (f" and {more:,} more" if more > 0 else ""))
            if left := fetched.undeclared:
                named = _named(each.path for each in left)
                command = f"{fetched.command_for(left[0], self._link.host)} --to FOLDER"
                say(f"what is not in --outputs stays there, such as {named}: see `{command}`")
            fetched.raise_if_refused(self._link.host)
        except AnybatchError as error:
            if self._typed.name != "run":
                raise
            say(f"error: {error}")
            return status or _RUN_NOT_FOLLOWED
        return status


def _named(paths: Iterable[str]) -> str:
    return ", ".join(map(os.path.relpath, itertools.islice(paths, _MOST_NAMED)))
