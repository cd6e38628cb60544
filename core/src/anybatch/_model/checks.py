"""Checks for the values that people give. Each returns the value in its one form, or raises `SpecError`.

A check is called with the value, and the name of the field or key that its message should mention.
"""

import contextlib
import functools
import json
import math
import os
import re
import signal
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from anybatch._model.units import parse_duration
from anybatch._model.values import State
from anybatch.errors import SpecError, suggest

Check = Callable[[Any, str], Any]

MAX_COMMAND = 1024**2
MAX_WORD = 128 * 1024 - 1  # Linux's limit for one argument or variable
MAX_PATH = 4095
MAX_NAME = 1000
MAX_IDENTIFIER = 255  # a queue, an account or a host
MAX_GROWTH = 100

VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Bash refuses or ignores an assignment to these, and the job script keeps its own state in _ab_*.
RESERVED = re.compile(
    r"_|E?UID|PPID|GROUPS|S?RANDOM|SECONDS|LINENO|FUNCNAME|HISTCMD|DIRSTACK|PIPESTATUS|SHELLOPTS|BASHOPTS"
    r"|BASHPID|BASH_(VERSINFO|ARG.*|SOURCE|LINENO|COMMAND|SUBSHELL)|EPOCH(SECONDS|REALTIME)|_ab_.*"
)
WARN_SIGNALS = ("USR1", "USR2", "TERM", "INT", "HUP", "QUIT", "ALRM", "XCPU")

RETRY_ON = (State.FAILED, State.TIMEOUT, State.OUT_OF_MEMORY, State.NODE_FAILURE, State.PREEMPTED)
"""The default of `retry_on`. It leaves out `lost`, since a lost job may have run."""


def cached(check: Check) -> Check:
    """The same check, run once for each text. The jobs of a campaign repeat a few, and share the results."""
    check_once = functools.lru_cache(maxsize=256)(check)

    def cached_check(value: Any, field: str) -> Any:
        if type(value) is str:
            return check_once(value, field)
        return check(value, field)

    return cached_check


def each(check: Check) -> Check:
    """A check for a list of such values. A single value counts as a list of one."""

    def check_each(value: Any, field: str) -> tuple[Any, ...]:
        if isinstance(value, Mapping | bytes):
            raise SpecError(f"{field} must be a list, not {type(value).__name__}")
        if isinstance(value, str) or not isinstance(value, Iterable):
            value = [value]
        return tuple(check(item, field) for item in value)

    return check_each


def whole(least: int, most: int) -> Check:
    """A check for a whole number in a range. Digits as text count too."""

    def check(value: Any, field: str) -> int:
        if isinstance(value, str) and re.fullmatch(r"[+-]?[0-9]{1,18}", value.strip()):
            value = int(value)
        if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
            raise SpecError(f"{field} must be a whole number from {least:,} to {most:,}, not {value!r:.60}")
        return int(value)

    return check


def boolean(value: Any, field: str) -> bool:
    """True or false. `1` and `"yes"` are refused."""
    if not isinstance(value, bool):
        raise SpecError(f"{field} must be true or false, not {value!r:.60}")
    return value


def text(value: Any, field: str, max_bytes: int = MAX_WORD) -> str:
    """Text, or a path, that can be passed to a program."""
    if not isinstance(value, str):
        if not isinstance(value, os.PathLike):
            raise SpecError(f"{field} must be text, not {type(value).__name__} ({value!r:.60})")
        value = os.fsdecode(value)
    try:
        size = len(value) if value.isascii() else len(os.fsencode(value))
    except UnicodeError:
        raise SpecError(f"{field} holds a character that cannot be encoded: {value!r:.60}") from None
    if size > max_bytes:
        raise SpecError(
            f"{field} has {size:,} bytes and the limit is {max_bytes:,}: put the long part in a file"
        )
    if "\0" in value:
        raise SpecError(f"{field} holds a NUL character, which no program can be given")
    return str(value)


def _non_empty_text(value: Any, field: str, max_bytes: int) -> str:
    checked = text(value, field, max_bytes)
    if not checked:
        raise SpecError(f"{field} is empty: give a value or leave it out")
    return checked


def name(value: Any, field: str) -> str:
    """A name that only anybatch reads, so any character will do."""
    return _non_empty_text(value, field, MAX_NAME)


def path(value: Any, field: str) -> str:
    """A path, as text."""
    return _non_empty_text(value, field, MAX_PATH)


def folder(value: Any, field: str) -> Path:
    """A path, as a `Path`."""
    return Path(path(value, field))


def identifier(value: Any, field: str) -> str:
    """A name that the scheduler reads, where some characters would be syntax."""
    checked = text(value, field, MAX_IDENTIFIER)
    if not re.fullmatch(r"[\w@*][\w.@:,+=/*-]*", checked):
        raise SpecError(
            f"{field} {checked!r} is no name for a scheduler: use letters, digits and . _ - + @ : ,"
        )
    return checked


def host(value: Any, field: str) -> str:
    """The name of one host."""
    checked = text(value, field, MAX_IDENTIFIER)
    if not re.fullmatch(r"\w[\w.-]*", checked, re.ASCII):
        raise SpecError(f"{field}: {checked!r} is no host name; give several hosts as a list")
    return checked


def shell_code(value: Any, field: str) -> str:
    """Text for bash. It is written to a script, so it may be longer than one argument."""
    return text(value, field, MAX_COMMAND)


def arguments(value: Any, field: str) -> tuple[str, ...]:
    """The words of a command line. Numbers become text."""
    if not isinstance(value, (list, tuple)):
        raise SpecError(f"{field} must be a list of words, such as ['nice', '-n', '5'], not {value!r:.60}")
    label = f"a word of {field}"
    words = tuple(str(word) if type(word) in (int, float) else text(word, label) for word in value)
    length_with_separators = sum(map(len, words)) + len(words)
    if length_with_separators > MAX_COMMAND:
        raise SpecError(f"{field} is longer than the limit of 1 MiB: put the long part in a file")
    if words and not words[0]:
        raise SpecError(f"{field} starts with an empty word, not a program")
    return words


def command(value: Any, field: str) -> str | tuple[str, ...]:
    """Text for bash, the words of a command line, or the path of a program."""
    if isinstance(value, str):
        code = shell_code(value, field)
        if code.strip():
            return code
    else:
        words = arguments([value] if isinstance(value, os.PathLike) else value, field)
        if words:
            return words
    raise SpecError("the command is empty")


def launcher(value: Any, field: str) -> str | tuple[str, ...]:
    """A launcher's name, or the words of a template."""
    return name(value, field) if isinstance(value, str) else arguments(value, field)


def environment(value: Any, field: str) -> dict[str, str]:
    """Variables by name. No message shows a value, which may be a secret."""
    if not isinstance(value, Mapping):
        raise SpecError(f"{field} must map names to values, such as {{'OMP_NUM_THREADS': '4'}}")
    variables = {}
    for variable, content in value.items():
        if not isinstance(variable, str) or not VARIABLE.fullmatch(variable):
            raise SpecError(f"{field}: a name takes letters, digits and _, and starts with no digit")
        if RESERVED.fullmatch(variable):
            raise SpecError(f"{field}: bash reserves the variable {variable}; choose another name")
        if type(content) in (int, float):
            variables[variable] = str(content)
            continue
        try:
            variables[variable] = text(content, field, MAX_WORD - len(variable) - len("="))
        except SpecError:
            raise SpecError(f"{field}: {variable} must be text of less than 128 KiB, with no NUL") from None
    return variables


def whole_seconds(value: Any, field: str) -> timedelta:
    """A duration, rounded up to a second."""
    return timedelta(seconds=math.ceil(parse_duration(value, field).total_seconds()))


def signal_name(value: Any, field: str = "signal") -> str:
    """`"USR1"`, from `"usr1"`, `"SIGUSR1"` or its number."""
    given = str(value).upper().removeprefix("SIG")
    try:
        known = signal.Signals(int(given)) if given.isdigit() else signal.Signals[f"SIG{given}"]
    except (KeyError, ValueError):
        raise SpecError(f"{field} {value!r:.60} is not a signal: write it like 'USR1'") from None
    return known.name.removeprefix("SIG")


def warn_signal(value: Any, field: str) -> str:
    """A signal that the job script can pass on."""
    checked = signal_name(value, field)
    if checked not in WARN_SIGNALS:
        raise SpecError(f"{field} must be one of {', '.join(WARN_SIGNALS)}, not {checked}")
    return checked


def retry_state(value: Any, field: str) -> State:
    """An end after which a job may be tried again."""
    allowed = (*RETRY_ON, State.LOST)
    if value not in allowed:
        raise SpecError(f"{field} cannot hold {str(value)!r:.60}{suggest(str(value), map(str, allowed))}")
    return State(value)


def growth_factor(value: Any, field: str) -> float:
    """A number by which to multiply a resource."""
    if not isinstance(value, bool):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            factor = float(value)
            if 1 <= factor <= MAX_GROWTH:
                return factor
    raise SpecError(f"{field} must be a factor from 1 to {MAX_GROWTH}, such as 2, not {value!r:.60}")


def parent(value: Any, field: str) -> Any:
    """A job's id, from the id or the job. A `JobSpec` has none yet, and stays as it is."""
    if hasattr(value, "after_any"):  # a JobSpec, whose module imports this one
        return value
    job_id = getattr(value, "id", value)
    if not isinstance(job_id, str):
        raise SpecError(
            f"{field} takes jobs, job ids, or earlier JobSpecs of the same call, not {value!r:.60}"
        )
    return text(job_id, field, MAX_NAME)


def native(value: Any, field: str) -> dict[str, Any]:
    """JSON values by backend name, as they will come back from the journal."""
    if not isinstance(value, Mapping):
        raise SpecError(f"{field} must be keyed by backend, such as {{'BACKEND': ['--flag']}}")
    try:
        encoded = json.dumps(dict(value), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise SpecError(f"{field} must hold only JSON values: {error}") from None
    if len(encoded) > MAX_WORD or "\\u0000" in encoded:
        raise SpecError(f"{field} must be less than 128 KiB, with no NUL")
    return dict(json.loads(encoded))


def directives(value: Any, field: str) -> str | dict[str, Any]:
    """Which to read, or the record of a job whose script has been read."""
    if isinstance(value, Mapping) and isinstance(value.get("dialect"), str):
        return dict(value)
    if not isinstance(value, str) or not value:
        raise SpecError(f'{field} is "auto", "ignore" or the name of a backend, not {value!r:.60}')
    return value
