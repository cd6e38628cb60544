"""Puts the cells of a row into a command, or into another field."""

import difflib
import re
import shlex
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from anybatch import SpecError
from anybatch_farm._sheets import fold
from anybatch_farm._shell import PLACEHOLDER, Spot, is_reread, spots

Columns = Mapping[str, int]
"""Each column's place, by its folded name."""

Filler = Callable[[Sequence[str]], Any]
"""Makes a value from a row's cells. Raises `SpecError` if that row cannot be run."""

# A plain cell is written into the command. Any other goes through a variable, whose value bash never
# reads as code: so even a mistake about the quotes around a placeholder cannot make a cell run.
_PLAIN = re.compile(r"[A-Za-z0-9_./:@+-]+")
_VARIABLE = {"": '"${}"', '"': "${{{}}}", "'": "'\"${}\"'", "$'": "'\"${}\"$'"}
_AWK = {"print", "next", "nextfile", "exit", "getline", "break", "continue"}
_PATH_NAMES = {"id", "index", "name"}  # the core fills these in
_FIXES = {
    "in arithmetic": "Bash would run what a cell holds there: compare with [ ], or compute with expr",
    "in a here-document": "Set a variable first, as in x={0}, and use $x",
    "inside ${...}": "Set a variable first, as in x={0}, and use $x",
    "between backticks, beside a backslash": "Write $(...) instead",
}


def names(value: Any) -> list[str]:
    """What may be placeholders, in any of the text of a value."""
    if isinstance(value, str | PurePath):
        found = PLACEHOLDER.finditer(text := str(value))
        return [match[2] for match in found if not match[1] and text[: match.start()][-1:] != "$"]
    if isinstance(value, Mapping):
        value = list(value.values())
    return [name for item in value for name in names(item)] if isinstance(value, list | tuple) else []


def split(fields: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields that may have placeholders, and the others."""
    varying = {name: value for name, value in fields.items() if names(value)}
    return varying, {name: value for name, value in fields.items() if name not in varying}


def _near(name: str, columns: Columns) -> list[str]:
    return difflib.get_close_matches(fold(name), columns, n=1, cutoff=0.75)


def _unknown(name: str, columns: Columns) -> str:
    if not columns:
        return f"{{{name}}} has no value in a step that runs once"
    near = _near(name, columns)
    hint = f"did you mean {{{near[0]}}}?" if near else f"the columns are {', '.join(columns):.300}"
    return f"the sheet has no column for {{{name}}}; {hint}"


def _is_name(name: str) -> bool:
    """Not `{1..5}`, `{3}` or `{print x}`."""
    return name.isidentifier() and name not in _AWK


def _mistaken(spot: Spot, text: str, columns: Columns) -> bool:
    """Whether braces that name no column were surely meant to."""
    if not _is_name(spot.name):
        return False
    descriptor = text[spot.end : spot.end + 1] in ("<", ">")  # exec {fd}>file
    return bool(_near(spot.name, columns)) or not (spot.quoting or descriptor)


def _check_plain(name: str, cell: str) -> None:
    """For code that a second shell reads, where no quoting of ours reaches."""
    if not _PLAIN.fullmatch(cell):
        raise SpecError(
            f"{{{name}}} stands in code for a second shell, where {cell!r:.60} would not stay one word: "
            f"pass it as an argument, as in bash -c 'wc \"$1\"' _ {{{name}}}"
        )


class Templates:
    """Compiles values against a sheet's header, and notes the columns that they use."""

    def __init__(self, columns: Columns, *, once: bool = False) -> None:
        self._columns = columns
        self._once = once
        self.used: dict[int, str] = {}

    def _place(self, name: str) -> int:
        if self._once:
            raise SpecError(_unknown(name, {}))
        self.used.setdefault(place := self._columns[fold(name)], name)
        return place

    def compile(self, value: Any, *, shell: bool) -> Filler:
        """What makes this value for a row. With `shell`, its text is bash."""
        if isinstance(value, Mapping):
            by_key = {key: self.compile(item, shell=shell) for key, item in value.items()}
            return lambda cells: {key: fill(cells) for key, fill in by_key.items()}
        if isinstance(value, list | tuple):
            words = list(map(str, value))
            fillers = [
                self._text(item, reread=True)
                if not shell and isinstance(item, str) and "{" in item and is_reread(words[:place], item)
                else self.compile(item, shell=shell)
                for place, item in enumerate(value)
            ]
            return lambda cells: [fill(cells) for fill in fillers]
        if not isinstance(value, str | PurePath) or "{" not in str(value):
            return lambda cells: value
        return self._command(str(value)) if shell else self._text(str(value))

    def _command(self, text: str) -> Filler:
        """For bash, where each cell is one word."""
        pieces: list[tuple[str, int, Spot]] = []
        literal, at = "", 0
        for spot in spots(text):
            known, written = fold(spot.name) in self._columns, text[spot.start : spot.end]
            literal, at = literal + text[at : spot.start], spot.end
            if spot.doubled:
                literal += written[1:-1] if known or _is_name(spot.name) else written
            elif known and spot.hazard:
                raise SpecError(f"{written} stands {spot.hazard}. {_FIXES[spot.hazard].format(written)}")
            elif known:
                pieces.append((literal, self._place(spot.name), spot))
                literal = ""
            else:
                advice = f"(for the braces themselves, write {{{written}}})"
                if _mistaken(spot, text, self._columns):
                    raise SpecError(f"{_unknown(spot.name, self._columns)} {advice}")
                if spot.quoting and _is_name(spot.name) and len(spot.name) > 1:
                    warnings.warn(f"{written} is no column, so it stays as it is {advice}", stacklevel=2)
                literal += written
        tail = literal + text[at:]
        # Variables are numbered by use, so that moving a column changes no command.
        variables = {place: f"_cell{n}" for n, place in enumerate(dict.fromkeys(p for _, p, _ in pieces), 1)}
        # After `"$x` or `$'\x4`, a plain cell would go on with the name or the escape.
        joins = [bool(spot.quoting and re.search(r"[$\\]\w*\Z", before)) for before, _, spot in pieces]

        def fill(cells: Sequence[str]) -> str:
            settings, parts = {}, []
            for (before, place, spot), join in zip(pieces, joins, strict=True):
                cell = cells[place]
                if spot.reread:
                    _check_plain(spot.name, cell)
                if _PLAIN.fullmatch(cell) and not join:
                    parts += [before, cell if spot.quoting else f"'{cell}'"]
                else:
                    settings[place] = f"{variables[place]}={shlex.quote(cell)}; "
                    parts += [before, _VARIABLE[spot.quoting].format(variables[place])]
            return "".join([*settings.values(), *parts, tail])

        return fill

    def _text(self, value: str, *, reread: bool = False) -> Filler:
        """For a field that the job's shell does not read. With `reread`, another shell does."""
        parts: list[str | int] = []
        at = 0
        for match in PLACEHOLDER.finditer(value):
            name = match[2]
            known = fold(name) in self._columns and not (self._once and name in _PATH_NAMES)
            meant = known or (_is_name(name) and name not in _PATH_NAMES)
            if meant and value[: match.start()][-1:] != "$":
                if not known and not match[1]:
                    if re.search(r"\s", value) and not _near(name, self._columns):
                        continue  # a program's text, in a list of words
                    advice = f"(for the braces themselves, write {{{match[0]}}})"
                    raise SpecError(f"{_unknown(name, self._columns)} {advice}")
                parts += [value[at : match.start()], match[0][1:-1] if match[1] else self._place(name)]
                at = match.end()
        parts.append(value[at:])
        checked = [part for part in parts if reread and isinstance(part, int)]

        def fill(cells: Sequence[str]) -> str:
            for place in checked:
                _check_plain(self.used[place], cells[place])
            return "".join([part if isinstance(part, str) else cells[part] for part in parts])

        return fill
