"""Where slurm-drmaa differs from the standard, as read in its source and seen with its release 1.1.6."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

_STDERR = 2
# Two parts are hours and minutes to this library, and it reads them rightly.
_TIME = re.compile(r"(?<!\S)(--time=|--time_limit=|-t +)(?:([0-9]+):([0-9]+):([0-9]+)|([0-9]+))(?!\S)")
_LOGGED_ERROR = re.compile(r"^\S+: error: (.*)$", re.MULTILINE)


def in_whole_minutes(native: str) -> str:
    """Round each time limit up. The library drops seconds, so 20 s would be no limit, and it refuses `90`."""

    def rounded(match: re.Match[str]) -> str:
        hours, minutes, seconds, bare_minutes = (int(part or 0) for part in match.groups()[1:])
        total = hours * 60 + minutes + bare_minutes + -(-seconds // 60)
        return f"{match[1]}{total // 60:02}:{total % 60:02}:00"

    return _TIME.sub(rounded, native)


def is_unknown(info: Any) -> bool:
    """Whether this end is the status -1, which the library makes up for a job that Slurm does not know."""
    return bool(info.wasAborted and info.hasSignal and info.exitStatus == 255)


@contextlib.contextmanager
def logged_errors() -> Iterator[list[str]]:
    """Gather the errors that Slurm's own library prints meanwhile, and then pass all of stderr on.

    They hold the reason for a refusal, which slurm-drmaa leaves out. The list is filled at the end.
    """
    errors: list[str] = []
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # no stderr, or no room for a file: do without the reason
            original = stack.enter_context(open(os.dup(_STDERR), "wb", buffering=0))
            copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))

            def restore() -> None:
                os.dup2(original.fileno(), _STDERR)
                copy.seek(0)
                printed = copy.read()
                errors.extend(_LOGGED_ERROR.findall(printed.decode(errors="replace")))
                with contextlib.suppress(OSError):
                    original.write(printed)

            stack.callback(restore)
            os.dup2(copy.fileno(), _STDERR)
        yield errors
