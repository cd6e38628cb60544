"""How each field of a job is checked and normalised: one table for the API, the CLI and files."""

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

from anybatch._model.units import parse_duration, parse_size
from anybatch._model.values import Resources, State
from anybatch.errors import SpecError, suggest

MAX_COMMAND = 1024**2
MAX_WORD = 128 * 1024 - 1  # Linux's limit for one argument or variable
MAX_PATH = 4095
MAX_NAME = 1000

VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Bash refuses or ignores an assignment to these, and the job script keeps its own state in _ab_*.
RESERVED = re.compile(
    r"_|E?UID|PPID|GROUPS|S?RANDOM|SECONDS|LINENO|FUNCNAME|HISTCMD|DIRSTACK|PIPESTATUS|SHELLOPTS|BASHOPTS"
    r"|BASHPID|BASH_(VERSINFO|ARG.*|SOURCE|LINENO|COMMAND|SUBSHELL)|EPOCH(SECONDS|REALTIME)|_ab_.*"
)
WARN_SIGNALS = ("USR1", "USR2", "TERM", "INT", "HUP", "QUIT", "ALRM", "XCPU")
RETRY_ON = (State.FAILED, State.TIMEOUT, State.OUT_OF_MEMORY, State.NODE_FAILURE, State.PREEMPTED)

Check = Callable[[Any, str], Any]


def text(value: Any, field: str, most: int = MAX_WORD) -> str:
    """Text that the operating system can carry."""
    if not isinstance(value, str):
        if not isinstance(value, os.PathLike):
            raise SpecError(f"{field} must be text, not {type(value).__name__} ({value!r:.60})")
        value = os.fsdecode(value)
    try:
        size = len(value) if value.isascii() else len(os.fsencode(value))
    except UnicodeError:
        raise SpecError(f"{field} holds a character that cannot be encoded: {value!r:.60}") from None
    if size > most:
        raise SpecError(f"{field} has {size:,} bytes and the limit is {most:,}: put the long part in a file")
    if "\0" in value:
        raise SpecError(f"{field} holds a NUL character, which no program can be given")
    return str(value)


def _filled(most: int) -> Check:
    def check(value: Any, field: str) -> str:
        if not (found := text(value, field, most)):
            raise SpecError(f"{field} is empty: give a value or leave it out")
        return found

    return check


def _label(value: Any, field: str) -> str:
    """A name that the scheduler reads, where some characters would be syntax."""
    found = text(value, field, 255)
    if not re.fullmatch(r"[\w@*][\w.@:,+=/*-]*", found):
        raise SpecError(
            f"{field} {found!r} is no name for a scheduler: use letters, digits and . _ - + @ : ,"
        )
    return found


def _host(value: Any, field: str) -> str:
    found = text(value, field, 255)
    if not re.fullmatch(r"\w[\w.-]*", found, re.ASCII):
        raise SpecError(f"{field}: {found!r} is no host name; give several hosts as a list")
    return found


def _items(value: Any, field: str) -> list[Any]:
    if isinstance(value, Mapping | bytes):
        raise SpecError(f"{field} must be a list, not {type(value).__name__}")
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _many(check: Check) -> Check:
    return lambda value, field: tuple(check(item, field) for item in _items(value, field))


def _words(value: Any, field: str) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise SpecError(f"{field} must be a list of words, such as ['nice', '-n', '5'], not {value!r:.60}")
    words = tuple(
        str(word) if type(word) in (int, float) else text(word, f"a word of {field}") for word in value
    )
    if sum(map(len, words)) + len(words) > MAX_COMMAND:
        raise SpecError(f"{field} is longer than the limit of 1 MiB: put the long part in a file")
    if words and not words[0]:
        raise SpecError(f"{field} starts with an empty word, not a program")
    return words


def _command(value: Any, field: str) -> str | tuple[str, ...]:
    found = text(value, field, MAX_COMMAND) if isinstance(value, str) else None
    words = _words([value] if isinstance(value, os.PathLike) else value, field) if found is None else ()
    if not (words or (found and found.strip())):
        raise SpecError("the command is empty")
    return found or words


def whole(least: int, most: int) -> Check:
    """A check for a whole number in a range. Digits as text count too."""

    def check(value: Any, field: str) -> int:
        if isinstance(value, str) and re.fullmatch(r"[+-]?[0-9]{1,18}", value.strip()):
            value = int(value)
        if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
            raise SpecError(f"{field} must be a whole number from {least:,} to {most:,}, not {value!r:.60}")
        return int(value)

    return check


def flag(value: Any, field: str) -> bool:
    """True or false, and nothing that merely looks like it."""
    if not isinstance(value, bool):
        raise SpecError(f"{field} must be true or false, not {value!r:.60}")
    return value


def _env(value: Any, field: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise SpecError(f"{field} must map names to values, such as {{'OMP_NUM_THREADS': '4'}}")
    found = {}
    for name, item in value.items():
        if not isinstance(name, str) or not VARIABLE.fullmatch(name):
            raise SpecError(f"{field}: a name takes letters, digits and _, and starts with no digit")
        if RESERVED.fullmatch(name):
            raise SpecError(f"{field}: bash reserves the variable {name}; choose another name")
        try:
            found[name] = (
                str(item) if type(item) in (int, float) else text(item, "", MAX_WORD - len(name) - 1)
            )
        except SpecError:  # whose message would show the value
            raise SpecError(f"{field}: {name} must be text of less than 128 KiB, with no NUL") from None
    return found


def _seconds(value: Any, field: str) -> timedelta:
    return timedelta(seconds=math.ceil(parse_duration(value, field).total_seconds()))


def signal_name(value: Any, field: str = "signal") -> str:
    """`"USR1"`, from `"usr1"`, `"SIGUSR1"` or its number."""
    name = str(value).upper().removeprefix("SIG")
    try:
        return (signal.Signals(int(name)) if name.isdigit() else signal.Signals[f"SIG{name}"]).name[3:]
    except (KeyError, ValueError):
        raise SpecError(f"{field} {value!r:.60} is not a signal: write it like 'USR1'") from None


def _warn_signal(value: Any, field: str) -> str:
    if (name := signal_name(value, field)) not in WARN_SIGNALS:
        raise SpecError(f"{field} must be one of {', '.join(WARN_SIGNALS)}, not {name}")
    return name


def _retry_state(value: Any, field: str) -> State:
    if value not in (allowed := (*RETRY_ON, State.LOST)):
        raise SpecError(f"{field} cannot hold {str(value)!r:.60}{suggest(str(value), map(str, allowed))}")
    return State(value)


def _grow(value: Any, field: str) -> float:
    try:
        if not isinstance(value, bool) and 1 <= (factor := float(value)) <= 100:
            return factor
    except (TypeError, ValueError, OverflowError):
        pass
    raise SpecError(f"{field} must be a factor from 1 to 100, such as 2, not {value!r:.60}")


def _parent(value: Any, field: str) -> Any:
    if hasattr(value, "after_any"):  # a JobSpec of the same call
        return value
    found = getattr(value, "id", value)
    if not isinstance(found, str):
        raise SpecError(
            f"{field} takes jobs, job ids, or earlier JobSpecs of the same call, not {value!r:.60}"
        )
    return text(found, field, MAX_NAME)


def _native(value: Any, field: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise SpecError(f"{field} must be keyed by backend, such as {{'BACKEND': ['--flag']}}")
    try:
        encoded = json.dumps(dict(value), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise SpecError(f"{field} must hold only JSON values: {error}") from None
    if len(encoded) > MAX_WORD or "\\u0000" in encoded:
        raise SpecError(f"{field} must be less than 128 KiB, with no NUL")
    return dict(json.loads(encoded))


def _remembered(check: Check) -> Check:
    """The jobs of a campaign repeat a few texts, so read each once and share the result."""
    cached = functools.lru_cache(maxsize=256)(check)
    return lambda value, field: (cached if type(value) is str else check)(value, field)


_path = _filled(MAX_PATH)

CHECKS: dict[str, Check] = {
    "command": _command,
    "prefix": _words,
    "name": _filled(MAX_NAME),
    "cwd": _remembered(lambda value, field: Path(_path(value, field))),
    "env": _env,
    "inherit_env": flag,
    "setup": _many(lambda value, field: text(value, field, MAX_COMMAND)),
    "stdin": _path,
    "stdout": _path,
    "stderr": _path,
    "join_output": flag,
    "cpus": whole(1, 100_000),
    "memory": _remembered(parse_size),
    "disk": _remembered(parse_size),
    "gpus": whole(0, 10_000),
    "gpu_type": _label,
    "nodes": whole(1, 1_000_000),
    "ranks_per_node": whole(1, 100_000),
    "hosts": _many(_host),
    "time": _remembered(_seconds),
    "warn_before": _remembered(_seconds),
    "warn_signal": _warn_signal,
    "queue": _remembered(_label),
    "account": _remembered(_label),
    "priority": whole(-(2**31), 2**31 - 1),
    "after": _many(_parent),
    "after_any": _many(_parent),
    "retries": whole(0, 1000),
    "retry_on": _many(_retry_state),
    "grow": _grow,
    "restartable": flag,
    "inputs": _many(_path),
    "outputs": _many(_path),
    "native": _native,
}

RESOURCES = tuple(Resources.__dataclass_fields__)
"""The fields that a backend is given as `Resources`."""

REQUEST = (*RESOURCES, "native", "restartable", "inherit_env")
"""Jobs that agree in these fields can share a batch. The journal compares them as text, in this order."""


def normalise(given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that are set, each in its one form. `None` and empty lists count as not set."""
    found: dict[str, Any] = {}
    for name, value in given.items():
        if name not in CHECKS:
            raise SpecError(f"unknown field {name!r}{suggest(str(name), CHECKS, strict=True)}")
        if value is None:
            continue
        if name == "gpus" and isinstance(value, str) and ":" in value:
            kind, _, value = value.rpartition(":")
            found["gpu_type"] = _label(kind, "gpu_type")
        value = CHECKS[name](value, name)
        if value or not isinstance(value, tuple | dict):
            found[name] = value
    return found


def layer(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """`above` wins, except that `env`, `setup` and `native` add up."""
    found = {**below, **above}
    for name in ("env", "setup", "native"):
        if name in below and name in above:
            found[name] = _add(below[name], above[name])
    return found


def _add(below: Any, above: Any) -> Any:
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {
            key: _add(below[key], value) if key in below else value for key, value in above.items()
        }
    if isinstance(below, list | tuple) and isinstance(above, list | tuple):
        return type(below)([*below, *above])
    return above


def _plain(value: object) -> object:
    return int(value.total_seconds()) if isinstance(value, timedelta) else str(value)


encode: Callable[[Mapping[str, Any]], str] = json.JSONEncoder(default=_plain, separators=(",", ":")).encode
"""Normalised fields as the journal stores them."""


def decode(stored: str) -> dict[str, Any]:
    """The inverse of `encode`. It checks nothing, so a rule added later cannot lock out a stored job."""
    found: dict[str, Any] = json.loads(stored)
    for name, value in found.items():
        if type(value) is list:
            found[name] = tuple(map(State, value)) if name == "retry_on" else tuple(value)
        elif name in ("time", "warn_before"):
            found[name] = timedelta(seconds=value)
    return found
