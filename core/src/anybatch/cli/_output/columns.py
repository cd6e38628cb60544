"""Text measured in a terminal's cells, of which some characters take two."""

from collections.abc import Sequence

_ELLIPSIS = "..."


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # slow to import

    return cell_len(text)


def shorten(text: str, most: int) -> str:
    """The text, cut to so many cells."""
    if _width(text) <= most:
        return text
    text = text[:most]
    while _width(text) > most - len(_ELLIPSIS):
        text = text[:-1]
    return text + _ELLIPSIS


def pad(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """The rows, with each text padded so that the columns line up."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    return [
        [text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=True)] for row in rows
    ]
