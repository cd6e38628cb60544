"""One command of the laptop's, in a process that outlives the connection, much as under tmux.

Its output goes to a transcript. The laptop's signals and the size of its terminal come through a file, so
the laptop can return through any login node.

It holds at most 16 MB that has not been read. Beyond that the command waits, and the keeper is started for
its jobs. It ends with its command, or after a week with no laptop.
"""

import contextlib
import fcntl
import json
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import threading
import time
import tty
from dataclasses import dataclass, field
from typing import Any

from anybatch_remote._far import transcript
from anybatch_remote._far.once import Request
from anybatch_remote._wire.frames import CHUNK_BYTES, Channel

ATTENTION = "attention"

_LOOK_SECONDS = 0.1
_AWAY_SECONDS = 30.0
_GONE_SECONDS = 7 * 86_400

# `python -c THIS LIBRARY WORK DESCRIPTOR`. The last is that of a file with the settings.
_PROGRAM = """import json, sys
sys.excepthook = lambda kind, *rest: kind is KeyboardInterrupt or sys.__excepthook__(kind, *rest)
sys.path.insert(0, sys.argv[1])
from anybatch_remote._wire.values import Decoder
from anybatch import Client, cli
config = Decoder(str).decode(json.load(open(int(sys.argv[3]))))
cli.main(config.pop("args"), config=config) if sys.argv[2] == "command" else Client(config=config).detach()
"""


@dataclass(frozen=True)
class Orders:
    """What to run.

    Attributes:
        terminals: Those of stdout and stderr, by number, that are a terminal on the laptop.
        variables: The few that describe that terminal.
    """

    args: list[str]
    cwd: str | None
    terminals: list[int]
    variables: dict[str, str]
    settings: Any


@dataclass(frozen=True)
class Attention:
    """What the laptop says every few seconds. Each repeats all before it, so any may be lost.

    Attributes:
        position: How much of the transcript it has.
        signals: The names of all that it has got.
        size: Its terminal's lines and columns.
        count: Differs from one to the next.
    """

    position: transcript.Position = (0, 0)
    signals: list[str] = field(default_factory=list)
    size: tuple[int, int] = (24, 80)
    count: int = 0


def start(request: Request, orders: Orders, stdin: bytes, channel: Channel) -> None:
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            os.close(channel.source)
            os.close(channel.target)
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            with request.at_work():
                _Session(request, orders, stdin).run()
    finally:
        os._exit(0)  # the server's journal and files are not this process's to close


class _Session:
    def __init__(self, request: Request, orders: Orders, stdin: bytes) -> None:
        self._request = request
        self._orders = orders
        self._transcript = transcript.Writer(request.folder)
        self._attention = Attention()
        self._heard_at = time.monotonic()
        self._signals_sent = 0
        self._has_handed_over = self._has_hung_up = False
        self._streams: dict[int, int] = {}  # by the descriptor that we read, the laptop's number for it
        self._terminal: int | None = None
        targets = self._open_streams()
        self._attention = self._read_attention()
        self._resize()
        self._process = self._spawn("command", stdin=subprocess.PIPE, stdout=targets[1], stderr=targets[2])
        for descriptor in set(targets.values()):
            os.close(descriptor)
        threading.Thread(target=self._feed, args=[stdin], daemon=True).start()

    def _open_streams(self) -> dict[int, int]:
        """The command's ends. Those on the laptop's terminal share one here, and so keep their order."""
        targets = {}
        if self._orders.terminals:
            self._terminal, commands_end = os.openpty()
            tty.setraw(commands_end)
            self._streams[self._terminal] = self._orders.terminals[0]
            targets = dict.fromkeys(self._orders.terminals, commands_end)
        for number in {1, 2} - targets.keys():
            ours, targets[number] = os.pipe()
            self._streams[ours] = number
        return targets

    def _spawn(self, work: str, **streams: Any) -> "subprocess.Popen[bytes]":
        """The settings go through no argument, which other users could read."""
        orders, folder = self._orders, self._orders.cwd or os.getcwd()
        settings = orders.settings["dict"] + ([["args", orders.args]] if work == "command" else [])
        with open(os.memfd_create("settings"), "w+") as file:
            json.dump({"dict": settings}, file)
            file.seek(0)
            return subprocess.Popen(
                [sys.executable, "-X", "utf8", "-P", "-c", _PROGRAM, sys.path[0], work, str(file.fileno())],
                cwd=folder,
                env=os.environ | orders.variables | {"PWD": folder},
                pass_fds=[file.fileno()],
                **streams,
            )

    def _feed(self, data: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            pipe.write(data)

    def run(self) -> None:
        next_look = 0.0
        while True:
            has_ended = self._process.poll() is not None
            is_held_up = self._transcript.is_full and not self._has_hung_up
            if is_held_up:
                time.sleep(_LOOK_SECONDS)
            elif not self._copy(0 if has_ended else _LOOK_SECONDS) and has_ended:
                break
            if time.monotonic() >= next_look:
                next_look = time.monotonic() + _LOOK_SECONDS
                self._attend(is_held_up)
        status = self._process.returncode
        was_ended_here = status < 0 or status in (128 + signal.SIGHUP, 128 + signal.SIGTERM)
        if was_ended_here and not self._attention.signals:
            self._transcript.append({"status": None})
        else:
            self._transcript.append({"status": 128 - status if status < 0 else status})

    def _copy(self, timeout: float) -> bool:
        """Returns whether there was anything."""
        if not self._streams:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout)
            return False
        ready, _, _ = select.select(list(self._streams), [], [], timeout)
        for descriptor in ready:
            try:
                data = os.read(descriptor, CHUNK_BYTES)
            except OSError:  # which is how a terminal ends
                data = b""
            if not data:
                del self._streams[descriptor]
            elif not self._has_hung_up:
                self._transcript.append({"stream": self._streams[descriptor]}, data)
        return bool(ready)

    def _read_attention(self) -> Attention:
        try:
            return Attention(**json.loads((self._request.folder / ATTENTION).read_bytes()))
        except OSError:
            return self._attention

    def _attend(self, is_held_up: bool) -> None:
        before, self._attention = self._attention, self._read_attention()
        if self._attention != before:
            self._heard_at = time.monotonic()
            self._transcript.drop_before(self._attention.position)
            self._resize()
        for name in self._attention.signals[self._signals_sent :]:
            self._signals_sent += 1
            if name == "SIGINT":
                self._process.send_signal(signal.SIGINT)
            else:
                self._hang_up()
        silence = time.monotonic() - self._heard_at
        if is_held_up and silence > _AWAY_SECONDS and not self._has_handed_over:
            self._has_handed_over = True  # the command cannot look after its jobs while it waits to print
            self._spawn("detach").wait()
        if silence > _GONE_SECONDS:
            self._hang_up()

    def _hang_up(self) -> None:
        """Each command then leaves its jobs to the keeper."""
        if not self._has_hung_up:
            self._has_hung_up = True
            self._process.send_signal(signal.SIGTERM)

    def _resize(self) -> None:
        if self._terminal is not None:
            fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("4H", *self._attention.size, 0, 0))
