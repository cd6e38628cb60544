"""Reads the runner's files, and writes values as bash. A user's text meets a shell only through here."""

import functools
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

RUNNER = Path(__file__).with_name("runner")
_PREFIX = "_ab_"  # every name in the runner has it, and no variable of a job's may

_COMMENT = re.compile(r"(^|\s)#+(\s.*)?$")
_INCLUDE = re.compile(r"source \./(\S+)")
_OPENS_A_BLOCK = ("{", "do", "then", "else")
_UNSAFE_BYTE = re.compile(rb"[^A-Za-z0-9_./-]")


def _code_lines(name: str) -> list[str]:
    """A file's code, with the files that it includes, and without what every job would parse for nothing."""
    lines: list[str] = []
    for text in (RUNNER / name).read_text().splitlines():
        line = _COMMENT.sub("", text).strip()
        if include := _INCLUDE.fullmatch(line):
            lines += _code_lines(include[1])
        elif line and not line.startswith("declare "):  # a declaration only documents an input
            lines.append(line)
    return lines


@functools.cache
def load(name: str) -> str:
    """The code of one of the runner's files. A line `source ./OTHER` is replaced by that file's."""
    return "".join(f"{line}\n" for line in _code_lines(name))


@functools.cache
def load_as_one_line(name: str) -> str:
    """The same code with `;` for line breaks, and at its end."""
    return " ".join(line if line.endswith(_OPENS_A_BLOCK) else f"{line};" for line in _code_lines(name))


def ascii_quote(text: str) -> str:
    """One word on one line, in characters that no scheduler reads as a directive or a macro."""
    escaped = _UNSAFE_BYTE.sub(lambda match: b"\\x%02x" % match[0][0], os.fsencode(text))
    return f"$'{escaped.decode()}'"


def assignments(
    inputs: object, *, quote: Callable[[str], str] = shlex.quote, skip_empty: bool = False
) -> str:
    """One command that sets a variable for each field of one of the dataclasses in `inputs`."""
    words = []
    for name, value in vars(inputs).items():
        if isinstance(value, list | tuple):
            # One by one, since bash 3.2 garbles two control characters in NAME=(...).
            words += [f"{_PREFIX}{name}[{number}]={quote(item)}" for number, item in enumerate(value)]
        elif (text := _text(value)) or not skip_empty:
            words.append(f"{_PREFIX}{name}={quote(text)}")
    return " ".join(words)


def arguments(inputs: object) -> str:
    """The fields of such a dataclass, in their order, as the arguments of a call."""
    values = vars(inputs).values()
    return " ".join([str(value) if type(value) is int else _word(value) for value in values])


@functools.lru_cache(64)  # the jobs of a batch agree in most
def _word(value: str | bool | None) -> str:
    return shlex.quote(_text(value))


def _text(value: str | int | bool | None) -> str:
    if value is None or value is False:
        return ""
    return "1" if value is True else str(value)
