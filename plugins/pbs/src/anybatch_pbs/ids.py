"""Job ids: `12.server`, the array `12[].server`, and its element `12[3].server`."""

import re

_ID = re.compile(r"[0-9]+(\[[0-9]*\])?([.@][\w.@:-]+)?", re.ASCII)
_INDEX = re.compile(r"\[[0-9]*\]")


def printed(text: str) -> list[str]:
    """The whole lines that are an id and nothing else. The start of an id is another job's."""
    return [line for line in map(str.strip, text.split("\n")[:-1]) if _ID.fullmatch(line)]


def names_server(job: str) -> bool:
    """False for what a login banner may print too: a number, a date, an address or a version."""
    return bool(re.match("[.@][A-Za-z]", job.removeprefix(key(job))))


def key(job: str) -> str:
    """The id without its server, which commands print in full, in part or not at all."""
    return re.split("[.@]", job, maxsplit=1)[0]


def number(job: str) -> str:
    """The id without its server and index."""
    return key(job).partition("[")[0]


def whole(job: str) -> str:
    """The array of an element. Any other id stays as it is."""
    return _INDEX.sub("[]", job, count=1)


def element(array: str, index: int) -> str:
    return _INDEX.sub(f"[{index}]", array, count=1)


def in_array(job: str) -> bool:
    """True for an array and for its elements."""
    return "[" in job
