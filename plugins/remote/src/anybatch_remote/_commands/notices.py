"""What the laptop's side has to say itself."""

import contextlib
import sys

from anybatch.cli import safe_text


def say(message: str) -> None:
    """One line on stderr. A terminal that is gone stops nothing."""
    with contextlib.suppress(OSError):
        clear = "\r\x1b[K" if sys.stderr.isatty() else ""  # the far command may be drawing a bar
        print(f"{clear}anybatch: {safe_text(message)}", file=sys.stderr, flush=True)
