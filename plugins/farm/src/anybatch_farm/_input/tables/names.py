"""A list of names with no header, and the placeholders for it that GNU parallel has made familiar."""

import posixpath
import re

from anybatch_farm._input.tables.sheet import Row

PLACEHOLDERS = ("", ".", "/", "//", "/.")
"""The names in `{}`, `{.}` and so on, in the order of a row's cells."""
UNSUPPORTED = ("#", "%", *(f"{source}{part}" for source in "123" for part in PLACEHOLDERS))

_EXTENSION = re.compile(r"\.[^/.]*\Z")


def parse(text: str, most: int) -> list[Row]:
    """Return a row for each line that is not blank, up to `most`. Nothing in a line is syntax."""
    rows: list[Row] = []
    for line, name in enumerate(text.split("\n"), 1):
        if len(rows) == most:
            break
        if name.strip():
            base = posixpath.basename(name)
            folder = posixpath.dirname(name.rstrip("/") or name) or "."
            rows.append(Row(line, (name, _EXTENSION.sub("", name), base, folder, _EXTENSION.sub("", base))))
    return rows
