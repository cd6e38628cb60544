"""Writes a cell into bash as one word: as it runs, and as a person would have typed it."""

import re
import shlex
from dataclasses import dataclass

from anybatch import SpecError
from anybatch_farm._input.bash import Placeholder, Quoting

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
_NEEDS_NO_QUOTES = re.compile(r"[\w./:@+,%=-]+")
_CLOSE_AND_OPEN = {Quoting.DOUBLE: '""', Quoting.ANSI_C: "'$'"}


@dataclass(frozen=True, slots=True)
class Place:
    """The surroundings of a placeholder.

    Attributes:
        follows_name: The text before it ends in a variable's name or in an escape.
        precedes_redirection: A number here would be read as a descriptor.
        is_argument: It is in a word that cannot be taken for an assignment.
    """

    quoting: Quoting
    follows_name: bool
    precedes_redirection: bool
    is_argument: bool
    in_backticks: bool

    @classmethod
    def of(cls, placeholder: Placeholder, text_before: str, command: str) -> "Place":
        return cls(
            placeholder.quoting,
            follows_name=_ENDS_IN_NAME_OR_ESCAPE.search(text_before) is not None,
            precedes_redirection=command.startswith(("<", ">"), placeholder.end),
            is_argument=placeholder.word is not None and placeholder.word.can_repeat,
            in_backticks=placeholder.in_backticks,
        )

    def literal(self, cell: str) -> str | None:
        """Return the text that runs for a plain cell, and None for one that needs a variable."""
        if not _PLAIN_CELL.fullmatch(cell):
            return None
        if self.quoting is Quoting.NONE:
            return f"'{cell}'"  # or a cell such as `2` or `if` could be syntax
        return None if self.follows_name else cell

    def expansion(self, variable: str) -> str:
        """Return the text that runs for a cell that this variable holds."""
        return _EXPANSIONS[self.quoting] % variable

    def typed(self, cell: str) -> str:
        """Return the cell with no more quotes than it needs here. This is only ever shown."""
        quoted = self._quoted(cell)
        return re.sub(r"[\\`]", r"\\\g<0>", quoted) if self.in_backticks else quoted

    def _quoted(self, cell: str) -> str:
        if self.quoting is Quoting.SINGLE:
            return cell.replace("'", "'\\''")
        if self.quoting is Quoting.NONE:
            return self._quoted_if_needed(cell)
        special = r'[\\$`"]' if self.quoting is Quoting.DOUBLE else r"[\\']"
        escaped = re.sub(special, r"\\\g<0>", cell)
        return _CLOSE_AND_OPEN[self.quoting] + escaped if self.follows_name else escaped

    def _quoted_if_needed(self, cell: str) -> str:
        could_be_syntax = (
            self.follows_name
            or (self.precedes_redirection and cell.isdigit())
            or (not self.is_argument and "=" in cell)
        )
        if _NEEDS_NO_QUOTES.fullmatch(cell) and not could_be_syntax:
            return cell
        if "'" in cell and not re.search(r'[\\$`"!]', cell):
            return f'"{cell}"'
        return "'" + cell.replace("'", "'\\''") + "'"


def assignment(variable: str, cell: str) -> str:
    """Return what goes before a command that takes this cell from this variable."""
    return f"{variable}={shlex.quote(cell)}; "


def require_plain(name: str, cell: str) -> None:
    """Refuse a cell for code that a second shell reads, where no quoting of ours reaches."""
    if not _PLAIN_CELL.fullmatch(cell):
        raise SpecError(
            f"{{{name}}} stands in code for a second shell, where {cell!r:.60} would not stay one word: "
            f"pass it as an argument, as in bash -c 'wc \"$1\"' _ {{{name}}}"
        )
