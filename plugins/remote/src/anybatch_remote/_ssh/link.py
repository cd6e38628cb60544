"""Keeps connections to one remote, and makes new ones when they are lost."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from anybatch import ConfigError, Remote, UnavailableError
from anybatch_remote._ssh.connection import Connection, Refusal
from anybatch_remote._ssh.login import Login, needs_a_person
from anybatch_remote._wire.frames import Cut, Header

T = TypeVar("T")

PATIENCE = 60.0  # seconds of an outage, for a request that is no wait
FOREVER = math.inf

_MOST_CONNECTIONS = 4  # sshd allows 10 on one login, and other programs need some
_QUIET_TRIES = 3  # before a loss is called an outage
_PAUSES = (0.0, 0.1, 0.4, 1.0, 2.0, 4.0, 8.0, 15.0)
_REFUSED_SECONDS = 300.0  # between logins that were refused, since a site may ban those who keep trying
_CHECK_SECONDS = 1.0
_USEFUL_SECONDS = 2.0  # a connection that has lasted so long has ended the outage before it


class Unreachable(UnavailableError):
    """An outage has outlasted the caller's patience."""


class Link:
    """Thread-safe.

    Args:
        may_prompt: Whether a person at the terminal can be asked to log in.
        tell: Takes a line about an outage.
    """

    def __init__(
        self, remote: Remote, backend: str | None, *, may_prompt: bool, tell: Callable[[str], None]
    ) -> None:
        self.remote = remote
        self.host = remote.host
        self._backend = backend
        self._may_prompt = may_prompt
        self._tell = tell
        self._login = Login(remote.host)
        self._has_connected = False
        self._failures = 0  # tries in a row that gave no connection
        self._complaint = ""  # of ssh, at the last
        self._next_try = 0.0
        self._told: str | None = None
        self._forget_connections()

    def _forget_connections(self) -> None:
        self._pid = os.getpid()
        self._idle: list[Connection] = []
        self._places = threading.Semaphore(_MOST_CONNECTIONS)

    def run(self, work: Callable[[Connection], T], patience: float = PATIENCE) -> T:
        """Do this on a connection, and again on a new one for as long as it is cut.

        It raises `Unreachable` once that has gone on for `patience` seconds. For a host that has never
        answered it gives up at once, with `ConfigError` if the login was refused.
        """
        deadline, cuts = None, 0
        while True:
            began = time.monotonic()
            try:
                with self._connection() as connection:
                    return work(connection)
            except Cut:
                now = time.monotonic()
                if deadline is None or (not self._failures and now - began > _USEFUL_SECONDS):
                    deadline, cuts = now + patience, 0
                cuts += 1
                self._raise_if_hopeless(deadline)
                pause = _CHECK_SECONDS if self._failures >= _QUIET_TRIES else min(cuts / 10, _CHECK_SECONDS)
                time.sleep(min(pause, deadline - now))

    def notify(self, header: Header) -> None:
        """Send what needs no answer, to each far process that is not busy."""
        told = []
        while self._pid == os.getpid() and self._idle:
            with contextlib.suppress(IndexError, Cut):
                connection = self._idle.pop()
                connection.channel.send(header)
                told.append(connection)
        self._idle += reversed(told)

    def close(self) -> None:
        """What has been sent still arrives."""
        while self._idle:
            self._idle.pop().leave()

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Connection]:
        if self._pid != os.getpid():  # they are the parent's
            self.close()
            self._forget_connections()
        with self._places:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            except Refusal as refusal:
                self._idle.append(connection)
                raise refusal.error from None
            except BaseException:  # an answer may be on its way
                connection.close()
                raise
            self._idle.append(connection)

    def _connect(self) -> Connection:
        if self._may_prompt and not self._has_connected and not self._login.is_open():
            self._log_in_first()
        if time.monotonic() < self._next_try and not self._login.is_open():
            raise Cut
        try:
            connection = Connection(self.remote, self._login, self._backend)
        except Cut as cut:
            self._note_failure(self._login.explain(str(cut)))
            raise
        self._has_connected, self._failures, self._complaint, self._next_try = True, 0, "", 0.0
        if self._told:
            self._told = None
            self._tell(f"{self.host} answers again")
        return connection

    def _log_in_first(self) -> None:
        """With no try in the background before it, which a site might count as a failed login."""
        if not self._login.prompt():
            raise UnavailableError(f"ssh cannot log in to {self.host}: see that `ssh {self.host}` works")

    def _note_failure(self, complaint: str) -> None:
        self._failures, self._complaint = self._failures + 1, complaint
        is_refused = needs_a_person(complaint)
        if is_refused and self._may_prompt and self._has_connected:
            self._tell(f"the login to {self.host} has ended: log in again")
            if self._login.prompt():
                self._complaint = ""
                return
        pause = _REFUSED_SECONDS if is_refused else _PAUSES[min(self._failures, len(_PAUSES)) - 1]
        self._next_try = time.monotonic() + pause
        is_news = self._told is None or (is_refused and not needs_a_person(self._told))
        if self._has_connected and is_news and (is_refused or self._failures >= _QUIET_TRIES):
            self._told = self._problem()
            self._tell(f"{self._told}. Jobs go on there, and this keeps trying")

    def _problem(self) -> str:
        said = f" ({self._complaint.splitlines()[-1].removesuffix('.')})" if self._complaint else ""
        if needs_a_person(self._complaint):
            fix = f"run `anybatch status --remote {self.host}` in a terminal"
            return f"a person must log in to {self.host}{said}: {fix}"
        return f"cannot reach {self.host}{said}"

    def _raise_if_hopeless(self, deadline: float) -> None:
        is_refused = needs_a_person(self._complaint)
        if not self._has_connected and (is_refused or self._failures >= _QUIET_TRIES):
            self._failures, self._next_try = 0, 0.0
            raise (ConfigError if is_refused else UnavailableError)(self._problem())
        if time.monotonic() >= deadline:
            raise Unreachable(self._problem())
