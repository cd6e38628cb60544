"""Turns the bytes of a file that a person wrote into text."""

import json

from anybatch.errors import SpecError


def decode_text(data: bytes, encoding: str | None = None) -> str:
    """The text of a file, without its byte order mark, and with a line feed as its only line end.

    UTF-8, UTF-16 and UTF-32 are recognised. Any other encoding must be named: a code page is never
    guessed, since a wrong guess would run other commands than the file's. A byte order mark
    overrides `encoding`. UTF-16 and UTF-32 with no mark are recognised only if they start with a Latin letter
    or another of Unicode's first 256 characters.

    Raises:
        SpecError: The bytes are not in the encoding, or no encoding has that name.
    """
    detected = json.detect_encoding(data)
    has_mark = "".encode(detected) != b""  # it names a codec that writes a mark only if it saw one
    if has_mark or not encoding:
        encoding = detected.removesuffix("-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        despite = ", though it starts with that byte order mark" if has_mark else ""
        raise SpecError(f"line {line}: this is not {encoding} text{despite}: save it as UTF-8") from None
    except UnicodeError as error:
        raise SpecError(f"this is not {encoding} text ({error}): save it as UTF-8") from None
    except LookupError:
        raise SpecError(f"unknown encoding {encoding!r}: try utf-8, cp1252 or shift_jis") from None
    return text.removeprefix("\N{BYTE ORDER MARK}").replace("\r\n", "\n").replace("\r", "\n")
