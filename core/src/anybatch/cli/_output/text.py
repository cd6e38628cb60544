"""Text on its way to a terminal."""

import contextlib
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TextIO

import click

# Controls, line separators, marks that reorder text, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPED_BYTES = 0xDC00  # plus the byte, as the error handler surrogateescape has it
_SLOW_SECONDS = 10.0


def safe_text(text: object, *, keep: str = "") -> str:
    r"""The text with its control codes made visible, as `\n` or `\x1b`. Those in `keep` stay.

    It does not escape rich's markup: give the result to rich as a `rich.text.Text`.
    """

    def visible(match: re.Match[str]) -> str:
        if (found := match[0]) in keep:
            return found
        if "\udc80" <= found <= "\udcff":
            return f"\\x{ord(found) - _ESCAPED_BYTES:02x}"
        return found.encode("unicode_escape").decode()

    return _UNSAFE.sub(visible, str(text))


def say(message: object) -> None:
    """One line on stderr. A terminal that is gone stops nothing."""
    with contextlib.suppress(OSError):
        print(f"anybatch: {safe_text(message)}", file=sys.stderr, flush=True)


def warn(message: object) -> None:
    """Say that something needs attention, though the command goes on."""
    say(f"warning: {message}")


def echo(lines: Iterable[str]) -> None:
    """Print lines. Their colours are dropped unless stdout is a terminal that wants them."""
    if text := "\n".join(lines):
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        click.echo(text, color=False if plain else None)


@contextlib.contextmanager
def saying_if_slow() -> Iterator[None]:
    """Tell a person at a terminal if the block takes long: one call to a full scheduler can take minutes."""
    timer = threading.Timer(_SLOW_SECONDS, say, ["still at work: the scheduler may be slow or full"])
    if sys.stderr.isatty():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def flush_or_drop(stream: TextIO) -> None:
    """Give up on a stream that fails, or Python would try again as it exits, and change the status."""
    try:
        stream.flush()
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def cause(error: object) -> str:
    """An error in words, without the system's number for it."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
