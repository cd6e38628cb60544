"""Parses files with one job a line: JSON Lines, and plain commands."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from anybatch import SpecError
from anybatch_farm._errors import LineError
from anybatch_farm._input import directives

SHEET_SUFFIXES = (".csv", ".tsv")
IS_A_SHEET = "this is a sheet: say what to run for each row, with --cmd or --steps"

# A line that opens an object, also a badly written one. A shell's `{ a; b; }` does not match.
_OPENS_OBJECT = re.compile(
    r"""
    ^[ \t]*+ \[? [ \t]*+ \{
    (?: \s*+ ["'“] [^"'”\n]*+ ["'”] \s*+ :    # a key in any kind of quotes
      | [ \t]*+ \w++ :                        # a key with none
      | \}$                                   # an empty object
    )
    """,
    re.MULTILINE | re.VERBOSE,
)
_OPENS_LIST = re.compile(r"\[(?=\s*+[{\]])")
_BETWEEN_OBJECTS = re.compile(r"(?>(?:[\s,]++|(?:#|//).*+)*)")  # spaces, commas and comments
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*["'\\]?([A-Za-z_]\w*)""")


class _Line(NamedTuple):
    """A command or a comment, with the number and the offset of its first line."""

    number: int
    offset: int
    text: str


def parse(text: str, file_name: str = "") -> Iterator[tuple[int, Any]]:
    """Yield each job's line number and object. The file's name and its text decide the format."""
    file_name = file_name.lower()
    if file_name.endswith(SHEET_SUFFIXES):
        raise SpecError(IS_A_SHEET)
    if file_name.endswith(".toml"):
        raise SpecError("steps need a sheet: give that as FILE, and this file as --steps")
    if file_name.endswith((".yaml", ".yml")):
        raise SpecError('YAML is not read: write one command a line, or jobs like {"cmd": "make all"}')
    is_json = file_name.endswith((".json", ".jsonl", ".ndjson"))
    lines = list(_whole_lines(text))
    _refuse_here_documents(lines)
    for line in lines:
        directives.check(line.number, line.text, is_last=line is lines[-1])
    if is_json or any(_OPENS_OBJECT.match(text, line.offset) for line in lines):
        return _json_objects(text)
    if text.startswith("#!"):
        message = "each line of this script runs alone, in any order: for one job, use `anybatch submit`"
        warnings.warn(message, stacklevel=2)
    return ((line.number, {"cmd": line.text}) for line in lines if not line.text.startswith("#"))


def _whole_lines(text: str) -> Iterator[_Line]:
    """Yield each comment, and each command with the lines that continue it."""
    continued: list[str] = []  # the lines so far of a command that goes on
    start = end = 0
    lines = [*text.split("\n"), ""]  # the extra line ends a command whose last line has a backslash
    for number, line in enumerate(lines, 1):
        if not continued:
            start = end
        end += len(line) + 1
        trimmed = line.rstrip()
        if not continued and (not trimmed or trimmed.lstrip().startswith("#")):
            if trimmed:
                yield _Line(number, start, trimmed.lstrip())
            continue
        backslashes = len(trimmed) - len(trimmed.rstrip("\\"))
        ends_in_escape = backslashes % 2 == 1
        if ends_in_escape and trimmed == line:
            continued.append(line)
            continue
        last_line = line if ends_in_escape else trimmed  # an escaped space is part of the command
        yield _Line(number - len(continued), start, "\n".join([*continued, last_line]).lstrip())
        continued = []


def _refuse_here_documents(lines: list[_Line]) -> None:
    """The lines of a here-document would each run as a command."""
    opened_on: dict[str, int] = {}  # by delimiter
    for line in lines:
        if line.text in opened_on:
            raise LineError(
                f"line {opened_on[line.text]}: this here-document goes on to line {line.number}, "
                "but each line runs alone: put the command in a script"
            )
        if "<<" in line.text and not line.text.startswith("#"):
            opened_on.update(dict.fromkeys(_HERE_DOCUMENT.findall(line.text), line.number))


def _json_objects(text: str) -> Iterator[tuple[int, Any]]:
    """Read JSON Lines, and also objects that span lines, or one list of objects."""
    decoder = json.JSONDecoder(object_pairs_hook=_refuse_duplicate_keys)
    position, end = _next_object(text, 0), len(text)
    if _OPENS_LIST.match(text, position):
        end = len(text.rstrip()) - 1
        if text[end] != "]":
            last_line = text.count("\n", 0, end) + 1
            raise LineError(f"line {last_line}: the list of jobs does not end with ]")
        position = _next_object(text, position + 1)
    line, counted_up_to = 1, 0
    while position < end:
        line += text.count("\n", counted_up_to, position)
        counted_up_to = position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise _syntax_error(line, error) from None
        except RecursionError:
            raise LineError(f"line {line}: this is nested too deeply") from None
        except ValueError as error:
            raise LineError(f"line {line}: {error}") from None
        yield line, value
        position = _next_object(text, position)


def _next_object(text: str, position: int) -> int:
    gap = _BETWEEN_OBJECTS.match(text, position)
    return gap.end() if gap else position


def _refuse_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        commonest, _ = counts.most_common(1)[0]
        raise ValueError(f"the key {commonest!r} is there twice")
    return value


def _syntax_error(line: int, error: json.JSONDecodeError) -> SpecError:
    where = f"column {error.colno}"
    if error.lineno != line:
        where = f"line {error.lineno}, {where}"
    what = error.msg.removesuffix(" at")
    return LineError(
        f'line {line}: this is not JSON ({what} at {where}). Write a job like {{"cmd": "make all"}}'
    )
