"""What a person sees: a bar on a terminal, and `[i/n]` lines in a log."""

import contextlib
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TextIO

from anybatch import State
from anybatch.cli import safe_text
from anybatch_farm._graph.task import Task

if TYPE_CHECKING:  # rich is slow to import, so only a `Bar` does it
    from rich.text import Text

_LONGEST_COMMAND_SHOWN = 300
_WIDEST_BAR = 40
_COLOURS = {State.SUCCEEDED: "green", State.RUNNING: "cyan", State.SKIPPED: "yellow"}
_CLEAR_TO_END_OF_LINE = "\x1b[K"


def tally(counts: Mapping[State, int]) -> str:
    """Return a text such as `3 succeeded, 1 failed`."""
    return ", ".join(f"{counts[state]:,} {state}" for state in State if counts.get(state))


def _describe_end(task: Task, title: str, result: Mapping[str, Any]) -> str:
    """Return a line such as `qc.S17 failed in 2.0 s on n1 (line 3; exited with code 1): qc S17`."""
    if "error" in result:
        return f"invalid: {result['error']}"
    line = f"{title} {result['state']}" if task.is_row else result["state"]
    if result["seconds"] is not None:
        line += f" in {result['seconds']:.1f} s"
    if result["host"]:
        line += f" on {result['host']}"
    if result["status"] != "ok":
        reason = (result["reason"] or "").removesuffix(f" on {result['host']}")  # the line has said that
        details = "; ".join(part for part in (task.line and f"line {task.line}", reason) if part)
        line += f" ({details})" if details else ""
    return f"{line}: {_short_command(task)}"


def _short_command(task: Task) -> str:
    command = task.shown or task.own.get("command") or task.own.get("name") or ""
    text = shlex.join(map(str, command)) if isinstance(command, list | tuple) else str(command)
    if len(text) > _LONGEST_COMMAND_SHOWN:
        return f"{text[:_LONGEST_COMMAND_SHOWN]}..."
    return text


class Log:
    """Writes a line for each job that ends. A stream that has gone, such as a lost terminal, is no error."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def say(self, text: str) -> None:
        """Show a message."""
        self._write(f"{safe_text(text)}\n")

    def job_ended(self, number: int, total: int, task: Task, title: str, result: Mapping[str, Any]) -> None:
        """Show one job's end."""
        self.say(f"[{number}/{total}] {_describe_end(task, title, result)}")

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        """Keep out of the way of what the block writes to the same terminal."""
        yield

    def close(self) -> None:
        """Remove what is not meant to stay on the screen."""

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            print(text, end="", file=self._stream, flush=True)


class Bar(Log):
    """Draws a bar with counts by state. Only the jobs that went wrong get a line above it."""

    def __init__(self, stream: TextIO) -> None:
        from rich.console import Console

        super().__init__(stream)
        self._console = Console(file=stream, highlight=False)
        self._began = time.monotonic()
        self._line: Text | None = None
        self._on_screen = False

    def say(self, text: str) -> None:
        self._erase()
        super().say(text)

    def job_ended(self, number: int, total: int, task: Task, title: str, result: Mapping[str, Any]) -> None:
        if result["state"] not in (State.SUCCEEDED, State.SKIPPED, State.CANCELLED):
            super().job_ended(number, total, task, title, result)

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        self._erase()
        yield
        self._draw()

    def close(self) -> None:
        self._erase()
        self._line = None

    def update(self, counts: Counter[State]) -> None:
        """Draw the bar anew, for these counts of all jobs."""
        states = [state for state in State if counts[state]]
        states.sort(key=lambda state: (not state.ended, state is State.PENDING))  # ended first, pending last
        width = self._console.width - 1  # a character in the last column would wrap on some terminals
        caption = self._caption(counts, states)
        if len(caption) > width:  # each of those that went wrong has had its line
            caption = self._caption(counts, [state for state in states if not state.ended])
        bar_width = max(0, min(_WIDEST_BAR, width - len(caption)))
        self._line = self._blocks(counts, states, bar_width)
        self._line.append(caption)
        self._line.truncate(width)
        self._draw()

    def _caption(self, counts: Counter[State], states: list[State]) -> "Text":
        from rich.text import Text

        ended = sum(count for state, count in counts.items() if state.ended)
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        hours, minutes = divmod(minutes, 60)
        caption = Text(f" {ended:,}/{counts.total():,}  {hours}:{minutes:02}:{seconds:02}")
        for state in states:
            caption.append(f"  {counts[state]:,} {state}", _style(state))
        return caption

    def _blocks(self, counts: Counter[State], states: list[State], width: int) -> "Text":
        from rich.text import Text

        full, empty = ("█", "░") if self._console.encoding.startswith("utf") else ("#", "-")
        blocks = Text()
        jobs_so_far = 0
        for state in states:
            jobs_so_far += counts[state]
            end = width * jobs_so_far // counts.total()  # from the running sum, so no rounding adds up
            block = full if state.ended else empty
            blocks.append(block * (end - len(blocks)), _style(state))
        return blocks

    def _draw(self) -> None:
        if self._line is not None:
            with self._console.capture() as capture:
                self._console.print(self._line, end="", no_wrap=True)
            self._write(f"\r{capture.get()}{_CLEAR_TO_END_OF_LINE}")
            self._on_screen = True

    def _erase(self) -> None:
        if self._on_screen:
            self._write(f"\r{_CLEAR_TO_END_OF_LINE}")
            self._on_screen = False


def _style(state: State) -> str:
    if state in _COLOURS:
        return _COLOURS[state]
    return "red" if state.ended else "dim"
