"""Parses `--grid NAME=VALUES`."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal

from anybatch import SpecError
from anybatch_farm._input.fields import MAX_JOBS

_NUMBER = r"-?[0-9]{1,18}(?:\.[0-9]{1,9})?"
_RANGE = re.compile(rf"(?P<first>{_NUMBER})\.\.(?P<last>{_NUMBER})(?:\.\.(?P<step>{_NUMBER}))?")
_MEANT_AS_RANGE = re.compile(r"\{?(?:[-+.]?[0-9][^/]*|[A-Za-z]|\w*[0-9])\.\.[^/]*")
_VALUE = re.compile(r'\s*(?:"(?P<quoted>(?:[^"]|"")*)"\s*|(?P<bare>[^,]*))(?P<comma>,|\Z)')
_ARRAY_RANGE = re.compile(r"[0-9]+-[0-9]+")  # as --array spells one
_ZERO_PADDED = re.compile(r"-?0[0-9]+")
_EXAMPLES = "write it like lr=0.1,0.01 or seed=1..5"


def parse(options: Sequence[str]) -> dict[str, list[str]]:
    """Return the values of each name. They stay text, as they were typed."""
    grid: dict[str, list[str]] = {}
    for option in options:
        name, equals, text = option.partition("=")
        name = name.strip()
        try:
            if not (name and equals) or "{" in name or "}" in name:
                raise SpecError(_EXAMPLES)
            if name in grid:
                raise SpecError(f"{name} is given twice: list its values once, with commas between")
            grid[name] = _values(text)
        except SpecError as error:
            raise SpecError(f"--grid {option:.60}: {error}") from None
        if size(grid) > MAX_JOBS:
            raise SpecError(f"--grid: there are more than {MAX_JOBS:,} combinations: split the grid")
    return grid


def size(grid: dict[str, list[str]]) -> int:
    """Return the number of combinations."""
    return math.prod(map(len, grid.values()))


def _values(text: str) -> list[str]:
    values: list[str] = []
    for match in _VALUE.finditer(text):
        bare = (match["bare"] or "").strip()
        if match["quoted"] is not None:
            values.append(match["quoted"].replace('""', '"'))
        elif not bare:
            raise SpecError('a value is empty: remove its comma, or write "" if that is meant')
        elif span := _RANGE.fullmatch(bare):
            values += _range(span, room=MAX_JOBS - len(values))
        elif _MEANT_AS_RANGE.fullmatch(bare):
            raise SpecError(
                f"{bare:.60} is no range: write one like 1..5, 01..10 or 0..1..0.25, "
                "or put text in double quotes"
            )
        else:
            values.append(bare)
            if _ARRAY_RANGE.fullmatch(text.strip()):
                message = f"--grid: {bare} is one value. For a range, write {bare.replace('-', '..')}"
                warnings.warn(message, stacklevel=2)
        if not match["comma"]:
            break
    value, count = Counter(values).most_common(1)[0]
    if count > 1:
        raise SpecError(f"{value!r:.60} is there twice: leave one out")
    return values


def _range(span: re.Match[str], room: int) -> Iterator[str]:
    """Yield `FIRST..LAST..STEP` as bash does: with both ends, in either direction, and padded as they are."""
    ends = (span["first"], span["last"])
    if span["step"] is None and "." in "".join(ends):
        raise SpecError(f"a range of fractions needs a step, as in {span[0]}..0.1")
    first, last = map(Decimal, ends)
    step = abs(Decimal(span["step"] or 1))
    if not step:
        raise SpecError("a range's step cannot be 0")
    count = int(abs(last - first) // step) + 1
    if count > room:
        raise SpecError(f"there are more than {MAX_JOBS:,} values: split the grid")
    width = max(map(len, ends)) if any(_ZERO_PADDED.fullmatch(end) for end in ends) else 0
    for index in range(count):
        value = first + index * step if first <= last else first - index * step
        yield f"{value:f}".zfill(width)
