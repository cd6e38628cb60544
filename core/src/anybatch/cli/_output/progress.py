"""The bar that `wait` draws."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator

from anybatch._model.units import format_duration
from anybatch._model.values import State
from anybatch.cli._output.states import bar, tally

_WIDTH = 24


@contextlib.contextmanager
def progress_bar(*, wanted: bool) -> Iterator[Callable[[Counter[State]], None]]:
    """Gives a function that draws the bar for these counts, if stderr is a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda counts: None
        return
    from rich.console import Console  # slow to import
    from rich.live import Live
    from rich.text import Text

    began = time.monotonic()

    def draw(counts: Counter[State]) -> None:
        ended = sum(count for state, count in counts.items() if state.ended)
        elapsed = format_duration(int(time.monotonic() - began))
        line = f"{bar(counts, _WIDTH)} {ended:,}/{counts.total():,}  {elapsed}  {tally(counts)}"
        live.update(Text.from_ansi(line, no_wrap=True, overflow="ellipsis"), refresh=True)

    with Live(
        console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
    ) as live:
        yield draw
