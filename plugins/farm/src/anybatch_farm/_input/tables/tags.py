"""Gives each row the short name by which a person knows it, such as `S17` in `align.S17`."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from anybatch_farm._errors import LineError
from anybatch_farm._input.columns import column_key
from anybatch_farm._input.tables.sheet import Row

MAX_LENGTH = 200
_DIGEST_BYTES = 4
# Headers, without their spaces and underscores. The earlier is the better name for a row.
_SAMPLE_HEADERS = ("sample", "sampleid", "samplename", "samples", "id", "name", "sourcename")
_IDENTIFIER_HEADER = re.compile(r"(?:.*_)?(?:id|name|accession)|run|subject|patient|library|specimen")
_PART_HEADER = re.compile(r"(?:lane|unit|run|rep|replicate|assay|subsample|library)(?:_?(?:id|name))?")
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_LONGEST_LABEL = 40


def by_default(header: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """Name the rows by their sample's column, or else by the columns that tell them apart."""
    keys = [column_key(name) for name in header]
    filled = [index for index in range(len(header)) if any(_cell(row, index) for row in rows)]
    compact = {keys[index].replace("_", ""): index for index in reversed(filled)}
    # A path or a remark tells rows apart too, but is the last thing that a person would call them.
    labels = [index for index in filled if all(_is_label(_cell(row, index)) for row in rows)]

    sample = next((compact[name] for name in _SAMPLE_HEADERS if name in compact), None)
    if sample is not None:
        parts = [index for index in labels if _PART_HEADER.fullmatch(keys[index])]
        others = [index for index in dict.fromkeys([*parts, *labels, *filled]) if index != sample]
        return unique(_extended_where_shared(rows, sample, others))

    identifiers = [index for index in labels if _IDENTIFIER_HEADER.fullmatch(keys[index])]
    for singles, leading in (([*identifiers, *labels], labels), (filled, filled)):
        for index in singles:
            values = {_cell(row, index) for row in rows}
            if len(values) == len(rows) and "" not in values:
                return unique(_cell(row, index) for row in rows)
        chosen, distinct = _fewest_leading(rows, leading)
        if distinct == len(rows):
            break
    return unique(joined(_cell(row, index) for index in chosen) for row in rows)


def by_columns(indices: Sequence[int], rows: Sequence[Row]) -> list[str]:
    """Name the rows by the columns of `--key`. Raises `SpecError` unless these tell all rows apart."""
    first_with: dict[tuple[str, ...], Row] = {}
    for row in rows:
        cells = tuple(_cell(row, index) for index in indices)
        where = f"line {row.line}" if row.line else "--grid"
        if not any(cells):
            raise LineError(f"{where}: the row's --key is empty: fill it in, or choose other columns")
        first = first_with.setdefault(cells, row)
        if first is not row:
            other = f"line {first.line}" if first.line != row.line else "another combination"
            raise LineError(
                f"{where}: {other} has the key {joined(cells)!r:.60} too: "
                "add a column that tells them apart, as in --key sample,lane"
            )
    return unique(map(joined, first_with))


def joined(cells: Iterable[str]) -> str:
    """Return `S17-L2` for these two cells."""
    return "-".join(cell for cell in cells if cell)


def unique(names: Iterable[str]) -> list[str]:
    """Make tags of these names: one line each, not empty, not too long, and `S17#2` for a second `S17`."""
    tags = [_tidy(name) for name in names]
    taken = set(tags)
    if len(taken) == len(tags):
        return tags
    seen: Counter[str] = Counter()
    for index, name in enumerate(tags):
        seen[name] += 1
        if seen[name] > 1:
            while (tag := _tidy(f"{name}#{seen[name]}")) in taken:
                seen[name] += 1
            taken.add(tag)
            tags[index] = tag
    return tags


def _tidy(name: str) -> str:
    tag = _UNPRINTABLE.sub(" ", name).strip() or "row"
    if len(tag) <= MAX_LENGTH:
        return tag
    digest = hashlib.blake2b(tag.encode(errors="replace"), digest_size=_DIGEST_BYTES).hexdigest()
    return f"{tag[: MAX_LENGTH - len(digest) - 1]}~{digest}"


def _cell(row: Row, index: int) -> str:
    return row.cells[index] if index < len(row.cells) else ""


def _is_label(cell: str) -> bool:
    return len(cell) <= _LONGEST_LABEL and "/" not in cell


def _extended_where_shared(rows: Sequence[Row], sample: int, others: Sequence[int]) -> list[str]:
    """Add cells only to the rows that share a sample, so that a new row renames no other sample's."""
    names = [_cell(row, sample) for row in rows]
    counts = Counter(names)
    shared = [place for place, name in enumerate(names) if counts[name] > 1 or not name]
    for index in others:
        parts = {place: _cell(rows[place], index).rpartition("/")[2] for place in shared}
        variety = Counter(name for name, _ in {(names[place], parts[place]) for place in shared})
        for place in shared:
            if variety[names[place]] > 1 or not names[place]:
                names[place] = joined([names[place], parts[place]])
        counts = Counter(names[place] for place in shared)
        shared = [place for place in shared if counts[names[place]] > 1 or not names[place]]
    return names


def _fewest_leading(rows: Sequence[Row], indices: Sequence[int]) -> tuple[list[int], int]:
    """Return the first of these columns and each that helps it, and how many rows they tell apart."""
    chosen: list[int] = []
    classes, distinct = [0] * len(rows), 0  # rows that agree in the chosen columns have one number
    for index in indices:
        numbers: dict[tuple[int, str], int] = {}
        pairs = zip(classes, (_cell(row, index) for row in rows), strict=True)
        classes = [numbers.setdefault(pair, len(numbers)) for pair in pairs]
        if len(numbers) > distinct:
            chosen.append(index)
            distinct = len(numbers)
        if distinct == len(rows):
            break
    return chosen, distinct
