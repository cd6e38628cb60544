"""Describes a field's command line flag, and reads what is typed after the flags that need more than text."""

import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from anybatch.errors import SpecError

_JOB_ID = r"[a-z][0-9][a-z0-9]{4}(?:\.[0-9]+)?"


@dataclass(frozen=True)
class CliFlag:
    """The flag of one field. It has the field's name, with dashes: `--gpu-type`.

    Attributes:
        metavar: What `--help` calls the value. `None` makes a switch: `--restartable/--no-restartable`.
        help: Its line in `--help`.
        aliases: Other spellings. A long one is also recognised in the message about an unknown field.
        repeatable: Whether it may be given several times. Its value is then a sequence.
        parse: Turns what was typed into what the field's check takes, if that is not the same.
        complete: What the shell offers on Tab.
    """

    metavar: str | None
    help: str
    _: KW_ONLY
    aliases: tuple[str, ...] = ()
    repeatable: bool = False
    parse: Callable[[Any], Any] | None = None
    complete: Literal["files", "folders", "ids"] | None = None


def parse_prefix(typed: str) -> list[str]:
    """The words of `--prefix`, split as a shell would."""
    try:
        return shlex.split(typed)
    except ValueError as error:
        raise SpecError(f"--prefix is split as a shell would: {str(error).lower()}") from None


def parse_commas(typed: Sequence[str]) -> list[str]:
    """The items of comma-separated lists."""
    return [item.strip() for value in typed for item in value.split(",")]


def parse_parents(typed: Sequence[str]) -> list[str]:
    """Ids and names of jobs. Commas separate ids, but in a name they are part of it."""
    parents = []
    for value in typed:
        if re.fullmatch(f"{_JOB_ID}(?:,{_JOB_ID})+", value):
            parents.extend(value.split(","))
        else:
            parents.append(value)
    return parents


def parse_variables(typed: Sequence[str]) -> dict[str, str]:
    """Variables from `NAME=VALUE`. A bare `NAME` takes its value from this process."""
    variables = {}
    for assignment in typed:
        name, equals, value = assignment.partition("=")
        if equals:
            variables[name] = value
        elif name in os.environ:
            variables[name] = os.environ[name]
        else:
            raise SpecError("--env takes NAME=VALUE, or the NAME of a variable that is set here")
    return variables


def parse_native(typed: Sequence[str]) -> Any:
    """A list of words, or one JSON array or object. The caller says which backend it is for."""
    if not any(value.startswith(("{", "[")) for value in typed):
        return list(typed)
    try:
        (document,) = typed
        return json.loads(document)
    except (ValueError, RecursionError):
        raise SpecError("--native takes one word each time, or else one valid JSON value") from None
