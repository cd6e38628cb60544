"""Tells from a command whether its input is a list of names, and checks its placeholders for one."""

import re
from collections.abc import Collection

from anybatch import SpecError
from anybatch_farm._input import bash
from anybatch_farm._input.columns import looks_like_column
from anybatch_farm._input.steps import Step
from anybatch_farm._input.tables import delimited, names, table
from anybatch_farm._input.templates import CORE_PLACEHOLDERS

_TAKES_BRACES = re.compile(r"\b(?:find|fd|xargs|parallel)\b")  # these give `{}` a meaning of their own


def is_list(text: str, named: list[str]) -> bool:
    """Return True if the command has `{}` or its like, and names no column: beside one, `{}` is find's."""
    if not any(name in names.PLACEHOLDERS for name in named):
        return False
    others = [name for name in named if name not in names.PLACEHOLDERS and not name.isdigit()]
    if any(looks_like_column(name) and len(name) > 1 and name not in CORE_PLACEHOLDERS for name in others):
        return False
    wanted = table.wanted_keys(others, None)
    try:
        return not (wanted and delimited.parse(text, wanted).count(wanted))
    except SpecError:
        return True


def refuse_without_list(steps: list[Step]) -> None:
    """With a grid and no file, a pipe is not read, so `{}` would silently stay as it is."""
    if place := _first_unquoted(steps, names.PLACEHOLDERS):
        raise SpecError(f"{place} needs a list of names: give it as FILE, or - for stdin")


def refuse_unsupported(steps: list[Step]) -> None:
    """Raise `SpecError` for a placeholder such as `{#}`, which would silently stay as it is."""
    if place := _first_unquoted(steps, names.UNSUPPORTED):
        raise SpecError(
            f"{place} of GNU parallel is not filled in: "
            "use $ANYBATCH_INDEX for a number, and a sheet or --grid for several values"
        )


def _first_unquoted(steps: list[Step], wanted: Collection[str]) -> str | None:
    """Name the first of these placeholders that stands outside quotes, and is not for another program."""
    for step in steps:
        command = step.fields["command"]
        if isinstance(command, str) and not _TAKES_BRACES.search(command):
            for each in bash.find_placeholders(command, wanted):
                if each.name in wanted and not each.doubled and each.quoting is bash.Quoting.NONE:
                    return f"{step.where}: {{{each.name}}}"
    return None
