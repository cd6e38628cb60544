"""Job ids: `12.server`, the array `12[].server`, and its element `12[3].server`."""

import re

_ID = re.compile(r"[0-9]+(\[[0-9]*\])?([.@][\w.@:-]+)?", re.ASCII)
_INDEX = re.compile(r"\[[0-9]*\]")


def printed(text: str) -> list[str]:
    """The lines that are an id and nothing else. Sites and login scripts print banners around them."""
    return [line for line in map(str.strip, text.splitlines()) if _ID.fullmatch(line)]


def key(job: str) -> str:
    """The id without its server, which commands print in full, in part or not at all."""
    return re.split("[.@]", job, maxsplit=1)[0]


def whole(job: str) -> str:
    """The array of an element. Any other id stays as it is."""
    return _INDEX.sub("[]", job, count=1)


def element(array: str, index: int) -> str:
    return _INDEX.sub(f"[{index}]", array, count=1)


def in_array(job: str) -> bool:
    """True for an array and for its elements."""
    return "[" in job
