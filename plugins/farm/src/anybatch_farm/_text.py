"""From the bytes of a file, as any editor saves them, to text."""

import codecs
import re
import warnings
from typing import BinaryIO

from anybatch import SpecError

MAX_BYTES = 256 * 1024**2
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # starts with the next one
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_PACKED = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a workbook or an archive: save it as CSV",
    (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed: unpack it, or pipe it in through zcat",
}
_PASTED = re.compile(r"^(?![ \t]*+#).*?(\xa0|[“”]|(?<!\S)[\u2013\u2014](?=[A-Za-z]))", re.MULTILINE)


def _guess(data: bytes) -> str:
    start = data[:400]
    if start[1::2].count(0) > len(start) // 4 and not start[::2].count(0):
        return "utf-16-le"
    if start[::2].count(0) > len(start) // 4 and not start[1::2].count(0):
        return "utf-16-be"
    return "utf-8"


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text, with no byte order mark or code fence, and with `\\n` as its only line end."""
    for starts, what in _PACKED.items():
        if data.startswith(starts):
            raise SpecError(f"the file is {what}")
    marked = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    encoding = marked or encoding or _guess(data)
    try:
        text = data.decode(encoding)
    except LookupError:
        raise SpecError(f"unknown encoding {encoding!r}: try utf-8, cp1252 or shift_jis") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise SpecError(
            f"line {line}: this is not {encoding}. Save the file as UTF-8, or name its encoding, "
            "as in --encoding cp1252"
        ) from None
    text = re.sub("\r+\n|\r", "\n", text).removesuffix("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise SpecError(f"line {line}: this holds a NUL byte, so it is no text file")
    text = re.sub("(?m)^\ufeff+", "", text)  # `cat` leaves each file's mark in place
    fenced = re.fullmatch(r"(\s*+)```\w*+(\n.*\n)```\s*+", text, re.DOTALL)  # copied from Markdown
    return fenced[1] + fenced[2] if fenced else text


def read(file: BinaryIO, encoding: str | None = None) -> str:
    """All of a file, up to the limit."""
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise SpecError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB: split it")
    return decode(data, encoding)


def warn_of_pasted(code: str, name: str) -> None:
    """Word processors and web pages swap spaces, quotes and dashes for others that bash does not know."""
    if match := _PASTED.search(code):
        line = code.count("\n", 0, match.start()) + 1
        what = {"\xa0": "a no-break space", "“": "a curly quote", "”": "a curly quote"}
        found = what.get(match[1], "a long dash")
        warnings.warn(f"{name}, line {line} holds {found}: retype it, unless it is data", stacklevel=2)
