"""Reads a file as text, and warns of characters that a word processor put into it."""

import re
import warnings
from pathlib import PurePath
from typing import BinaryIO

from anybatch import SpecError, decode_text
from anybatch_farm._errors import LineError

_MIB = 1024**2
MAX_BYTES = 256 * _MIB

_BINARY_FILE_FIX = "Save a workbook as CSV, and unpack a compressed file"
_UTF_16_FIX = "name its encoding, as in --encoding utf-16-le or utf-16-be"
_SWAPPED_LINE_FEED = "\u0a00"  # no character, but what UTF-16 in the wrong byte order makes of a line's end
_KIND_BY_SUFFIX = {
    ".gz": "compressed: unpack it, or pipe it in through zcat",
    ".bz2": "compressed: unpack it, or pipe it in through bzcat",
    ".xz": "compressed: unpack it, or pipe it in through xzcat",
    ".zst": "compressed: unpack it, or pipe it in through zstdcat",
    ".zip": "an archive: unpack it with unzip",
    ".xlsx": "a workbook: save it as CSV",  # one that is damaged, or has a password
    ".xls": "a workbook of the old format: save it as .xlsx or CSV",
    ".ods": "an OpenDocument workbook: save it as .xlsx or CSV",
}
_TYPOGRAPHY = re.compile(
    r"""
    ^(?![ \t]*+\#) .*?                                  # in a line that is no comment
    (?P<character> \xa0 | [“”]
      | (?<!\S) [\u2013\u2014] (?=[A-Za-z])             # a dash only where it starts a flag
    )
    """,
    re.MULTILINE | re.VERBOSE,
)
_CHARACTER_NAMES = {
    "\xa0": "a no-break space",
    "“": "a curly quote",
    "”": "a curly quote",
    "\u2013": "a long dash",
    "\u2014": "a long dash",
}


def read_bytes(file: BinaryIO) -> bytes:
    """Read all of a file, up to the limit."""
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise SpecError(f"the file is larger than the limit of {MAX_BYTES // _MIB} MiB: split it")
    return data


def decode(data: bytes, encoding: str | None = None, file_name: str = "") -> str:
    """Raises `SpecError` if this is no text in that encoding. If the file's name tells why, it says that."""
    try:
        return _decode(data, encoding)
    except SpecError:
        if kind := _KIND_BY_SUFFIX.get(PurePath(file_name).suffix.lower()):
            raise SpecError(f"by its name, the file is {kind}") from None
        raise


def _decode(data: bytes, encoding: str | None) -> str:
    try:
        text = decode_text(data, encoding)
    except SpecError as error:
        if encoding:
            raise
        raise LineError(
            f"{error}, or name its encoding, as in --encoding cp1252 or --encoding utf-16-le. "
            f"{_BINARY_FILE_FIX}"
        ) from None
    if "\0" in text:  # no command can hold one, and the rest of a binary file must not run
        line = _line_at(text, text.index("\0"))
        raise LineError(
            f"line {line}: this holds a NUL byte. If it is text, {_UTF_16_FIX}. "
            f"If it is a list from find -print0, use -print. {_BINARY_FILE_FIX}"
        )
    if _SWAPPED_LINE_FEED in text and "\n" not in text:
        raise SpecError(f"this is UTF-16 in the other byte order: {_UTF_16_FIX}")
    # In files that were joined with `cat`, a byte order mark would hide a comment or a repeated header.
    return text.replace("\n\N{BYTE ORDER MARK}", "\n")


def warn_of_typography(code: str, file_name: str) -> None:
    """Word processors and web pages swap spaces, quotes and dashes for others that bash does not know."""
    if match := _TYPOGRAPHY.search(code):
        line, what = _line_at(code, match.start()), _CHARACTER_NAMES[match["character"]]
        warnings.warn(f"{file_name}, line {line} holds {what}: retype it, unless it is data", stacklevel=2)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
