"""What a `{placeholder}` looks like, and which values hold one."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

PLACEHOLDER = re.compile(
    r"""
    \{ (?P<doubled>\{)?                            # {{name}} stands for the text {name}
    (?P<name> \w (?: [\w .()/%#-]* [\w.)%#] )? )   # as in a header: Sample ID, Size (MB), GC%
    \} (?(doubled)\})
    """,
    re.VERBOSE,
)


def follows_dollar(match: re.Match[str]) -> bool:
    """Return True for `${name}`, which is a shell's variable and no placeholder."""
    return match.string.endswith("$", 0, match.start())


def names_in(value: Any) -> list[str]:
    """Return the names of what may be placeholders, in all the text of a value, however it is nested."""
    if isinstance(value, str | PurePath):
        matches = PLACEHOLDER.finditer(str(value))
        return [match["name"] for match in matches if not match["doubled"] and not follows_dollar(match)]
    if isinstance(value, Mapping):
        value = list(value.values())
    names = []
    if isinstance(value, list | tuple):
        for item in value:
            names += names_in(item)
    return names


def split_fields(fields: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the fields that may have placeholders, and then the others."""
    varying = {name: value for name, value in fields.items() if names_in(value)}
    fixed = {name: value for name, value in fields.items() if name not in varying}
    return varying, fixed
