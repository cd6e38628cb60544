"""Files with one job a line: JSON Lines and plain commands."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

from anybatch import SpecError

# A line that opens an object, also a badly written one. A shell's `{ a; b; }` does not match.
_OBJECT = re.compile(r"""^[ \t]*+\[?[ \t]*+\{(?:\s*+["'“][^"'”\n]*+["'”]\s*+:|[ \t]*+\w++:|\}$)""", re.M)
_GAP = re.compile(r"(?:[\s,]++|(?:#|//).*+)*+")
_LIST = re.compile(r"\[(?=\s*+[{\]])")


def read(text: str, name: str = "") -> Iterator[tuple[int, Any]]:
    """Each job with its line number."""
    name = name.lower()
    if name.endswith((".csv", ".tsv")):
        raise SpecError("this is a sheet: say what to run for each row, with --cmd or --steps")
    if name.endswith(".toml"):
        raise SpecError("steps need a sheet: give that as FILE, and this file as --steps")
    if name.endswith((".yaml", ".yml")):
        raise SpecError('YAML is not read: write one command a line, or jobs like {"cmd": "make all"}')
    if name.endswith((".json", ".jsonl", ".ndjson")) or _OBJECT.search(text):
        return _objects(text)
    if text.startswith("#!"):
        message = "each line of this script runs alone, in any order: for one job, use `anybatch submit`"
        warnings.warn(message, stacklevel=2)
    return _commands(text)


def _commands(text: str) -> Iterator[tuple[int, Any]]:
    begun: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        if not begun and line.lstrip()[:1] in ("", "#"):
            continue
        bare = line.rstrip()
        escapes = (len(bare) - len(bare.rstrip("\\"))) % 2
        if escapes and bare == line:
            begun.append(line)
            continue
        yield number - len(begun), {"cmd": "\n".join([*begun, line if escapes else bare]).lstrip()}
        begun = []


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is there twice")
    return found


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _objects(text: str) -> Iterator[tuple[int, Any]]:
    """Also reads objects that span lines, and one list of them."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique)
    at, end = _skip(text, 0), len(text)
    if _LIST.match(text, at):
        at, end = at + 1, len(text.rstrip()) - 1
        if text[end] != "]":
            raise SpecError(f"line {text.count(chr(10), 0, end) + 1}: the list of jobs does not end with ]")
    line, counted = 1, 0
    while (at := _skip(text, at)) < end:
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, " * (error.lineno != line) + f"column {error.colno}"
            what = error.msg.removesuffix(" at")
            raise SpecError(
                f'line {line}: this is not JSON ({what} at {where}). Write a job like {{"cmd": "make all"}}'
            ) from None
        except RecursionError:
            raise SpecError(f"line {line}: this is nested too deeply") from None
        except ValueError as error:
            raise SpecError(f"line {line}: {error}") from None
        yield line, value
