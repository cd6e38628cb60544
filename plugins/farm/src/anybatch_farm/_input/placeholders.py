"""What a `{placeholder}` looks like, and which values hold one."""

import re
from collections.abc import Container, Iterator, Mapping
from pathlib import PurePath
from typing import Any

# These braces may be a placeholder whatever the columns are.
_USUAL = re.compile(
    r"""
    \{ (?P<doubled>\{)?                            # {{name}} stands for the text {name}
    (?P<name> \w (?: [\w .()/%#-]* [\w.)%#] )? )   # as in a header: Sample ID, Size (MB), GC%
    \} (?(doubled)\})
    """,
    re.VERBOSE,
)
# These are one only if they name a column, since a header can hold any character, and so can a command.
_ANY = re.compile(
    r"""
    \{ (?P<doubled>\{)?
    (?!\s) (?P<name> (?> (?: [^{}] | \{[^{}]{0,200}+\} ){0,1000} ) ) (?<!\s)
    \} (?(doubled)\})
    """,
    re.VERBOSE,
)
_BRACE = re.compile(r"\{")


def match_at(text: str, position: int, columns: Container[str]) -> re.Match[str] | None:
    """Return the placeholder that starts here, with the groups `name` and `doubled`."""
    if not text.startswith("{", position):
        return None
    if usual := _USUAL.match(text, position):
        return usual
    match = _ANY.match(text, position)
    return match if match and match["name"] in columns else None


def find_all(text: str, columns: Container[str]) -> Iterator[re.Match[str]]:
    """Yield each placeholder of a text that is not bash. `${name}` is a shell's variable, and none."""
    position = 0
    while brace := _BRACE.search(text, position):
        match = match_at(text, brace.start(), columns)
        position = match.end() if match else brace.end()
        if match and not text.endswith("$", 0, match.start()):
            yield match


def names_in(value: Any, columns: Container[str]) -> list[str]:
    """Return the names of the placeholders in all the text of a value, however it is nested."""
    matches = (match for text in _texts(value) for match in find_all(text, columns))
    return [match["name"] for match in matches if not match["doubled"]]


def possible_names(value: Any) -> list[str]:
    """Return all that stands in braces in a value, for use before the columns are known."""
    names = []
    for text in _texts(value):
        for brace in _BRACE.finditer(text):
            match = _ANY.match(text, brace.start())
            if not match or match["doubled"] or text.endswith("$", 0, match.start()):
                continue
            is_doubled = text.endswith("{", 0, match.start()) and text.startswith("}", match.end())
            if not is_doubled:
                names.append(match["name"])
    return names


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | PurePath):
        yield str(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
