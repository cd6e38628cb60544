"""What a person sees: a bar on a terminal, and `[i/n]` lines in a log."""

import contextlib
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from anybatch import State
from anybatch.cli import safe_text
from anybatch_farm._tasks import Task

_COLOURS = {State.SUCCEEDED: "green", State.RUNNING: "cyan", State.SKIPPED: "yellow"}


def tally(counts: Mapping[State, int]) -> str:
    """Such as `3 succeeded, 1 failed`."""
    return ", ".join(f"{counts[state]:,} {state}" for state in State if counts.get(state))


def describe(task: Task, result: Mapping[str, Any]) -> str:
    """One line about a job's end."""
    if "error" in result:
        return f"invalid: {result['error']}"
    command = task.own.get("command") or task.own.get("name") or ""
    text = shlex.join(map(str, command)) if isinstance(command, list | tuple) else str(command)
    reason = (result["reason"] or "").removesuffix(f" on {result['host']}")
    parts = [
        result["state"],
        result["seconds"] is not None and f"in {result['seconds']:.1f} s",
        result["host"] and f"on {result['host']}",
        result["status"] != "ok" and f"({'; '.join(filter(None, [task.where, reason]))})",
    ]
    return f"{' '.join(part for part in parts if part)}: {text[:300]}{'...' * (len(text) > 300)}"


class Log:
    """A line for each end. Once the stream is gone, so is all that is said to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def say(self, text: str) -> None:
        """Show a message."""
        with contextlib.suppress(OSError):
            print(safe_text(text), file=self._stream, flush=True)

    def ended(self, number: int, total: int, task: Task, result: Mapping[str, Any]) -> None:
        """Show one job's end."""
        self.say(f"[{number}/{total}] {describe(task, result)}")

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Keep out of the way of other output."""
        yield

    def close(self) -> None:
        """Leave the stream as it was."""


class Bar(Log):
    """A bar with counts by state. Only the jobs that went wrong get a line above it."""

    def __init__(self, stream: TextIO) -> None:
        from rich.console import Console

        super().__init__(stream)
        self._console = Console(file=stream, highlight=False)
        self._began = time.monotonic()
        self._line: Any = None
        self._drawn = False

    def say(self, text: str) -> None:
        self._erase()
        super().say(text)

    def ended(self, number: int, total: int, task: Task, result: Mapping[str, Any]) -> None:
        if result["state"] not in (State.SUCCEEDED, State.SKIPPED, State.CANCELLED):
            super().ended(number, total, task, result)

    def update(self, counts: Counter[State]) -> None:
        """Draw it anew."""
        from rich.text import Text

        total = counts.total()
        done = sum(count for state, count in counts.items() if state.ended)
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        words = Text(f" {done:,}/{total:,}  {minutes // 60}:{minutes % 60:02}:{seconds:02}")
        states = sorted(
            filter(counts.get, State), key=lambda state: (not state.ended, state is State.PENDING)
        )
        styles = {state: _COLOURS.get(state, "red" if state.ended else "dim") for state in states}
        for state in states:
            words.append(f"  {counts[state]:,} {state}", styles[state])
        width = self._console.width - 1
        cells = max(0, min(40, width - len(words)))
        full, empty = "█░" if self._console.encoding.startswith("utf") else "#-"
        self._line, passed = Text(), 0
        for state in states:
            passed += counts[state]
            length = cells * passed // total - len(self._line)
            self._line.append((full if state.ended else empty) * length, styles[state])
        self._line.append(words)
        self._line.truncate(width)
        self._draw()

    def _draw(self) -> None:
        if self._line is not None:
            with self._console.capture() as capture:
                self._console.print(self._line, end="", no_wrap=True)
            self._write(f"\r{capture.get()}\x1b[K")
            self._drawn = True

    def _erase(self) -> None:
        if self._drawn:
            self._write("\r\x1b[K")
            self._drawn = False

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            print(text, end="", file=self._stream, flush=True)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        self._erase()
        yield
        self._draw()

    def close(self) -> None:
        self._erase()
        self._line = None
