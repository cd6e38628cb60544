"""Where slurm-drmaa differs from the standard, as read in its source and seen with its release 1.1.6."""

import contextlib
import ctypes
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

from anybatch_drmaa._errors import DENIED, Failure

_STDERR = 2
_UNSPECIFIED = "slurm_submit_batch_job error (-1): Unspecified error"
# Values of errno. The controller passes on the -1 with which a site's plugin refuses a job.
_PLUGIN_REFUSED = -1
_FIRST_OF_SLURM = 1000
_CONTROLLER_REFUSED = range(2000, 4000)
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
def naming_the_error() -> Iterator[None]:
    """Give a submission that failed in the block the code and words of its real error.

    From Slurm 24.11 on, the library takes the -1 that Slurm returns for the error, and so a closed partition,
    a wrong account and a dead controller all look alike. The error is still in this thread's errno. Nothing
    else may call the system inside the block.
    """
    errno = thread_errno()
    errno.value = 0
    try:
        yield
    except Exception as error:
        number = errno.value
        failure = Failure.of(error)
        if not failure or failure.words != _UNSPECIFIED:
            raise
        if number == _PLUGIN_REFUSED or number in _CONTROLLER_REFUSED:
            raise Exception(f"code {DENIED}: slurm_submit_batch_job error: {_strerror(number)}") from None
        if number >= _FIRST_OF_SLURM:
            words = f"slurm_submit_batch_job error ({number}): {_strerror(number)}"
            raise Exception(f"code {failure.code}: {words}") from None
        raise


def thread_errno() -> ctypes.c_int:
    """C's own variable. `ctypes.get_errno` is only a copy, which the `drmaa` package does not ask for."""
    locate = ctypes.CDLL(None)["__errno_location"]
    locate.restype = ctypes.c_void_p
    return ctypes.c_int.from_address(locate())


def _strerror(number: int) -> str:
    """The package loads the library globally, so Slurm's functions are in reach."""
    try:
        strerror = ctypes.CDLL(None)["slurm_strerror"]
    except AttributeError:
        return f"error {number}"
    strerror.restype = ctypes.c_char_p
    return str(strerror(number).decode(errors="replace"))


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
