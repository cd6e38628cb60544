"""Puts the cells of a row into a command, or into another field."""

import difflib
import re
import shlex
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from anybatch import SpecError
from anybatch_farm._input import bash
from anybatch_farm._input.bash import Hazard, Placeholder, Quoting
from anybatch_farm._input.placeholders import PLACEHOLDER, follows_dollar
from anybatch_farm._input.sheets import column_key

Columns = Mapping[str, int]
"""Each column's index, by its `column_key`."""

Filler = Callable[[Sequence[str]], Any]
"""Makes a value from a row's cells. Raises `SpecError` if that row cannot be run."""

# A plain cell is written into the command. Any other goes through a variable, whose value bash never
# reads as code: so even a mistake about the quotes around a placeholder cannot make a cell run.
_PLAIN_CELL = re.compile(r"[A-Za-z0-9_./:@+-]+")
_EXPANSIONS = {  # of the variable %s as one word, which leave the same quotes open as before
    Quoting.NONE: '"$%s"',
    Quoting.DOUBLE: "${%s}",
    Quoting.SINGLE: "'\"$%s\"'",
    Quoting.ANSI_C: "'\"$%s\"$'",
}
# After `"$x` or `$'\x4`, a plain cell would go on with the name or the escape.
_ENDS_IN_NAME_OR_ESCAPE = re.compile(r"[$\\]\w*\Z")

_AWK_STATEMENTS = {"print", "next", "nextfile", "exit", "getline", "break", "continue"}
_CORE_PLACEHOLDERS = {"id", "index", "name"}  # the core fills these in, in the paths of streams
_COLUMN_SIMILARITY = 0.75
_FIXES = {
    Hazard.ARITHMETIC: "Bash would run what a cell holds there: compare with [ ], or compute with expr",
    Hazard.HERE_DOCUMENT: "Set a variable first, as in x={0}, and use $x",
    Hazard.PARAMETER_EXPANSION: "Set a variable first, as in x={0}, and use $x",
    Hazard.ESCAPED_BACKTICKS: "Write $(...) instead",
}


@dataclass(frozen=True, slots=True)
class _BashSlot:
    """A place for a cell in a bash command.

    Attributes:
        text_before: The command's text since the slot before.
        variable: The shell variable that carries a cell which cannot be written in.
        needs_variable: Not even a plain cell can be written in here.
    """

    text_before: str
    column: int
    placeholder: Placeholder
    variable: str
    needs_variable: bool


@dataclass(frozen=True, slots=True)
class _TextSlot:
    """A place for a cell in a value that the job's shell does not read."""

    text_before: str
    column: int


class Templates:
    """Compiles the values of one step against a sheet's header.

    Attributes:
        used_columns: The columns that the values read, by index, each as its first placeholder spells it.
    """

    def __init__(self, columns: Columns, *, once: bool = False) -> None:
        self._columns = columns
        self._once = once
        self.used_columns: dict[int, str] = {}

    def compile(self, value: Any, *, shell: bool) -> Filler:
        """Return what makes this value for a row. With `shell`, its text is bash."""
        if isinstance(value, Mapping):
            by_key = {key: self.compile(item, shell=shell) for key, item in value.items()}
            return lambda cells: {key: fill(cells) for key, fill in by_key.items()}
        if isinstance(value, list | tuple):
            return self._compile_list(value, shell=shell)
        if not isinstance(value, str | PurePath) or "{" not in str(value):
            return lambda cells: value
        if shell:
            return self._compile_bash(str(value))
        return self._compile_text(str(value))

    def _compile_list(self, items: Sequence[Any], *, shell: bool) -> Filler:
        words = [str(item) for item in items]
        fillers = []
        for index, item in enumerate(items):
            is_template_word = not shell and isinstance(item, str) and "{" in item
            if is_template_word and bash.is_code_for_second_shell(words[:index], item):
                fillers.append(self._compile_text(item, in_second_shell=True))
            else:
                fillers.append(self.compile(item, shell=shell))
        return lambda cells: [fill(cells) for fill in fillers]

    def _compile_bash(self, command: str) -> Filler:
        """Compile a command in which each cell is to be one word."""
        slots: list[_BashSlot] = []
        variables: dict[int, str] = {}  # numbered by use, so that moving a column changes no command
        text, position = "", 0
        for placeholder in bash.find_placeholders(command):
            text += command[position : placeholder.start]
            position = placeholder.end
            written = command[placeholder.start : placeholder.end]
            is_column = column_key(placeholder.name) in self._columns
            if placeholder.doubled:
                is_escape = is_column or _looks_like_column(placeholder.name)
                text += written[1:-1] if is_escape else written
            elif not is_column:
                self._check_other_braces(placeholder, command)
                text += written
            elif hazard := placeholder.hazard:
                raise SpecError(f"{written} stands {hazard.value}. {_FIXES[hazard].format(written)}")
            else:
                column = self._use_column(placeholder.name)
                variable = variables.setdefault(column, f"_cell{len(variables) + 1}")
                is_quoted = placeholder.quoting is not Quoting.NONE
                needs_variable = is_quoted and _ENDS_IN_NAME_OR_ESCAPE.search(text) is not None
                slots.append(_BashSlot(text, column, placeholder, variable, needs_variable))
                text = ""
        tail = text + command[position:]
        return lambda cells: _fill_bash(slots, tail, cells)

    def _check_other_braces(self, placeholder: Placeholder, command: str) -> None:
        """Refuse braces that name no column and were surely meant to. Warn if they may have been."""
        name = placeholder.name
        if not _looks_like_column(name):
            return
        is_quoted = placeholder.quoting is not Quoting.NONE
        is_descriptor = command.startswith(("<", ">"), placeholder.end)  # exec {fd}>file
        if self._nearest_column(name) or not (is_quoted or is_descriptor):
            raise self._unknown_column(name)
        if is_quoted and len(name) > 1:  # one letter is more often a command of sed
            message = f"{{{name}}} is no column, so it stays as it is {_how_to_escape(name)}"
            warnings.warn(message, stacklevel=2)

    def _compile_text(self, value: str, *, in_second_shell: bool = False) -> Filler:
        """Compile a value that the job's shell does not read, though a second shell may."""
        slots: list[_TextSlot] = []
        text, position = "", 0
        for match in PLACEHOLDER.finditer(value):
            if not self._is_ours(match):
                continue
            text += value[position : match.start()]
            position = match.end()
            if match["doubled"]:
                text += match[0][1:-1]
            else:
                slots.append(_TextSlot(text, self._use_column(match["name"])))
                text = ""
        tail = text + value[position:]

        def fill(cells: Sequence[str]) -> str:
            parts = []
            for slot in slots:
                if in_second_shell:
                    _require_plain(self.used_columns[slot.column], cells[slot.column])
                parts += [slot.text_before, cells[slot.column]]
            return "".join(parts) + tail

        return fill

    def _is_ours(self, match: re.Match[str]) -> bool:
        """Return True if these braces, in a value that is not bash, are ours to replace.

        Raises `SpecError` if they were surely meant to name a column, and name none.
        """
        name = match["name"]
        if follows_dollar(match):
            return False
        is_column = column_key(name) in self._columns
        if name in _CORE_PLACEHOLDERS:
            return is_column and not self._once
        if is_column:
            return True
        if not _looks_like_column(name):
            return False
        if match["doubled"]:
            return True
        may_be_program_text = re.search(r"\s", match.string) is not None  # such as awk's, in a list of words
        if may_be_program_text and not self._nearest_column(name):
            return False
        raise self._unknown_column(name)

    def _use_column(self, name: str) -> int:
        if self._once:
            raise SpecError(_no_row(name))
        column = self._columns[column_key(name)]
        self.used_columns.setdefault(column, name)
        return column

    def _nearest_column(self, name: str) -> str | None:
        close = difflib.get_close_matches(column_key(name), self._columns, n=1, cutoff=_COLUMN_SIMILARITY)
        return close[0] if close else None

    def _unknown_column(self, name: str) -> SpecError:
        if not self._columns:
            return SpecError(f"{_no_row(name)} {_how_to_escape(name)}")
        if near := self._nearest_column(name):
            hint = f"did you mean {{{near}}}?"
        else:
            hint = f"the columns are {', '.join(self._columns):.300}"
        return SpecError(f"the sheet has no column for {{{name}}}; {hint} {_how_to_escape(name)}")


def _fill_bash(slots: list[_BashSlot], tail: str, cells: Sequence[str]) -> str:
    """Return the command for one row, after the assignments of the variables that it needs."""
    assignments = {}
    parts = []
    for slot in slots:
        cell, quoting = cells[slot.column], slot.placeholder.quoting
        if slot.placeholder.in_second_shell:
            _require_plain(slot.placeholder.name, cell)
        if slot.needs_variable or not _PLAIN_CELL.fullmatch(cell):
            assignments[slot.variable] = f"{slot.variable}={shlex.quote(cell)}; "
            word = _EXPANSIONS[quoting] % slot.variable
        elif quoting is Quoting.NONE:
            word = f"'{cell}'"  # or a cell such as `2` or `if` could be syntax
        else:
            word = cell
        parts += [slot.text_before, word]
    return "".join([*assignments.values(), *parts, tail])


def _require_plain(name: str, cell: str) -> None:
    """Refuse a cell for code that a second shell reads, where no quoting of ours reaches."""
    if not _PLAIN_CELL.fullmatch(cell):
        raise SpecError(
            f"{{{name}}} stands in code for a second shell, where {cell!r:.60} would not stay one word: "
            f"pass it as an argument, as in bash -c 'wc \"$1\"' _ {{{name}}}"
        )


def _looks_like_column(name: str) -> bool:
    """Return False for what other programs write in braces, such as `{1..5}`, `{3}` or `{print x}`."""
    return name.isidentifier() and name not in _AWK_STATEMENTS


def _no_row(name: str) -> str:
    return f"{{{name}}} has no value in a step that runs once"


def _how_to_escape(name: str) -> str:
    return "(for the braces themselves, write {{" + name + "}})"
