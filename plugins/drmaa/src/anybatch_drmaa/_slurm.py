"""Where slurm-drmaa differs from the standard, as read in its source and seen with its release 1.1.6."""

import contextlib
import ctypes
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

from anybatch_drmaa._errors import Code, Failure

_STDERR = 2
_UNSPECIFIED = "slurm_submit_batch_job error (-1): Unspecified error"
# Values of errno. The controller passes on the -1 with which a site's plugin refuses a job.
_PLUGIN_REFUSED = -1
_FIRST_SLURM_ERRNO = 1000
_CONTROLLER_REFUSED = range(2000, 4000)
_MADE_UP_EXIT_STATUS = 255  # the status -1
# A time limit as H:M:S or in minutes. Two parts are hours and minutes to this library, and need no help.
_TIME_OPTION = re.compile(
    r"(?<!\S)(?P<option>--time=|--time_limit=|-t +)"
    r"(?:(?P<hours>[0-9]+):(?P<minutes>[0-9]+):(?P<seconds>[0-9]+)|(?P<only_minutes>[0-9]+))(?!\S)"
)
# Who the user is, bash's own, and what Slurm may give the job with the very value that the sender has.
_KEPT_VARIABLE = re.compile(
    r"HOME|USER|LOGNAME|PWD|BASH\w*|SLURMD?_\w+|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
)
_LOGGED_ERROR = re.compile(r"^\S+: error: (.*)$", re.MULTILINE)


def is_slurm(system: str) -> bool:
    """Return True if this is what slurm-drmaa gives as the scheduler's name and version."""
    return system.upper().startswith("SLURM")


def without_senders_variables(script: str) -> str:
    """Return the script with first lines that drop this process's variables, which the library passes on.

    The job's own come from the spool. One with another value than ours was set on the node, and stays.
    """
    shebang, _, body = script.partition("\n")
    lines = [shebang]
    for name, value in os.environ.items():
        if name.isascii() and name.isidentifier() and not _KEPT_VARIABLE.fullmatch(name):
            escaped = "".join(f"\\x{byte:02x}" for byte in os.fsencode(value))
            lines.append(f"[[ ${{{name}-}} != $'{escaped}' ]] || unset -v {name} 2>/dev/null")
        elif function := re.fullmatch(r"BASH_FUNC_([\w.:-]+)%%", name, re.ASCII):
            lines.append(f"unset -f -- {function[1]}")
    lines.append("export PATH=${PATH:-/usr/local/bin:/usr/bin:/bin}")
    return "\n".join([*lines, body])


def in_whole_minutes(specification: str) -> str:
    """Round each time limit up. The library drops seconds, so 20 s would be no limit, and it refuses `90`."""
    return _TIME_OPTION.sub(_rounded_time_option, specification)


def _rounded_time_option(match: re.Match[str]) -> str:
    if match["only_minutes"]:
        total_minutes = int(match["only_minutes"])
    else:
        seconds_as_minutes = (int(match["seconds"]) + 59) // 60
        total_minutes = int(match["hours"]) * 60 + int(match["minutes"]) + seconds_as_minutes
    hours, minutes = divmod(total_minutes, 60)
    return f"{match['option']}{hours:02}:{minutes:02}:00"


def is_made_up_end(info: Any) -> bool:
    """Return True for the end that the library makes up for a job that Slurm does not know."""
    return bool(info.wasAborted and info.hasSignal and info.exitStatus == _MADE_UP_EXIT_STATUS)


@contextlib.contextmanager
def recover_error_from_errno() -> Iterator[None]:
    """Give a submission that failed in the block the code and text of its real error.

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
        if not failure or failure.text != _UNSPECIFIED:
            raise
        if number == _PLUGIN_REFUSED or number in _CONTROLLER_REFUSED:
            text = f"slurm_submit_batch_job error: {_strerror(number)}"
            raise Failure(Code.DENIED_BY_DRM, text).exception() from None
        if number >= _FIRST_SLURM_ERRNO:
            text = f"slurm_submit_batch_job error ({number}): {_strerror(number)}"
            raise Failure(failure.code, text).exception() from None
        raise


def thread_errno() -> ctypes.c_int:
    """Return C's own errno. `ctypes.get_errno` is a copy, which the `drmaa` package does not ask for."""
    locate = ctypes.CDLL(None)["__errno_location"]
    locate.restype = ctypes.c_void_p
    return ctypes.c_int.from_address(locate())


def _strerror(number: int) -> str:
    """Return Slurm's text for an errno. The package loads the library globally, and Slurm's with it."""
    try:
        strerror = ctypes.CDLL(None)["slurm_strerror"]
    except AttributeError:
        return f"error {number}"
    strerror.restype = ctypes.c_char_p
    return str(strerror(number).decode(errors="replace"))


@contextlib.contextmanager
def capture_logged_errors() -> Iterator[list[str]]:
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
