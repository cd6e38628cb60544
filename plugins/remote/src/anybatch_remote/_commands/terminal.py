"""Shows a far command's output here, and passes on this terminal's signals and size."""

import contextlib
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from anybatch_remote._ssh.connection import Connection, Ticket, value_of
from anybatch_remote._wire.frames import Header

_ATTEND_SECONDS = 10.0
_LOOK_SECONDS = 0.1
_PARTING_SECONDS = 3.0  # for the far command to hear of a TERM
_LAST_INTERRUPT = 3  # a command heeds two, so the third is for a connection that hangs
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Attendance:
    """One run of a command, over as many connections as it takes."""

    def __init__(self, args: list[str], cwd: str | None, stdin: bytes) -> None:
        self._streams = {1: sys.stdout, 2: sys.stderr}
        terminals = [number for number, stream in self._streams.items() if stream.isatty()]
        names = ("TERM", "NO_COLOR") if terminals else ()
        variables = {name: os.environ[name] for name in names if name in os.environ}
        self._orders = {"args": args, "cwd": cwd, "terminals": terminals, "variables": variables}
        self._stdin = stdin
        self._ticket = Ticket()
        self._position = [0, 0]
        self._count = 0
        self.signals: list[signal.Signals] = []
        self.has_begun = False

    def attend(self, connection: Connection) -> int | None:
        """Returns the exit status, or `None` if something on the login node has ended the command."""
        channel, told, told_at, parting = connection.channel, self._facts(), time.monotonic(), None
        request = {"op": "command", "ticket": self._ticket.now(), "orders": self._orders}
        with self._noting_signals():
            self.has_begun = True
            channel.send(request | {"attention": self._attention()}, self._stdin)
            while True:
                if frame := channel.poll(_LOOK_SECONDS):
                    if "position" not in frame[0]:
                        status: int | None = value_of(frame[0])
                        return status
                    self._show(*frame)
                now = time.monotonic()
                if self._facts() != told or now > told_at + _ATTEND_SECONDS:
                    told, told_at = self._facts(), now
                    channel.send({"op": "attend", "attention": self._attention()})
                if farewells := [number for number in self.signals if number != signal.SIGINT]:
                    parting = parting or now + _PARTING_SECONDS
                    if now > parting:
                        raise SystemExit(128 + farewells[0])

    def _show(self, header: Header, data: bytes) -> None:
        if data:
            stream = self._streams[header["stream"]]
            try:
                stream.buffer.write(data)
                stream.buffer.flush()
            except OSError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
                if stream is sys.stdout:
                    self.signals.append(signal.SIGPIPE)
        self._position = header["position"]

    def _facts(self) -> tuple[Any, ...]:
        """What the far side must hear of at once."""
        return self._position[0], len(self.signals), shutil.get_terminal_size()

    def _attention(self) -> Header:
        self._count += 1
        columns, lines = shutil.get_terminal_size()
        signals = [number.name for number in self.signals]
        return {
            "position": self._position,
            "signals": signals,
            "size": [lines, columns],
            "count": self._count,
        }

    @contextlib.contextmanager
    def _noting_signals(self) -> Iterator[None]:
        def note(number: int, _: object) -> None:
            self.signals.append(signal.Signals(number))
            if self.signals.count(signal.SIGINT) >= _LAST_INTERRUPT:
                raise KeyboardInterrupt

        heeded = [each for each in _SIGNALS if signal.getsignal(each) is not signal.SIG_IGN]
        is_main = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, note) for number in heeded if is_main}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
