"""Job ids: `12.server`, the array `12[].server`, and its element `12[3].server`."""

import re
from collections.abc import Iterable

_ID = re.compile(r"[0-9]+(\[[0-9]*\])?([.@][\w.@:-]+)?", re.ASCII)
_INDEX = re.compile(r"\[[0-9]*\]")


def in_output(text: str) -> list[str]:
    """Return the lines that are an id and nothing else. One that is cut short could be another job's."""
    whole_lines = [line.strip() for line in text.split("\n")[:-1]]
    return [line for line in whole_lines if _ID.fullmatch(line)]


def names_server(job_id: str) -> bool:
    """Return False for what a login banner may print too: a number, a date, an address or a version."""
    suffix = job_id.removeprefix(without_server(job_id))
    return bool(re.match("[.@][A-Za-z]", suffix))


def without_server(job_id: str) -> str:
    """Return the part by which ids are compared. Commands print the server in full, in part or not at all."""
    return re.split("[.@]", job_id, maxsplit=1)[0]


def number_of(job_id: str) -> str:
    """Return the id without its server and index."""
    return without_server(job_id).partition("[")[0]


def whole_job(job_id: str) -> str:
    """Return the id of an element's array. Any other id stays as it is."""
    return _INDEX.sub("[]", job_id, count=1)


def whole_jobs(job_ids: Iterable[str]) -> list[str]:
    """Return the ids in order and without repeats, with each array in place of its elements."""
    return list(dict.fromkeys(whole_job(job_id) for job_id in job_ids))


def element(array_id: str, index: int) -> str:
    """Return the id of an array's element. A plain job's id stays as it is."""
    return _INDEX.sub(f"[{index}]", array_id, count=1)


def is_array(job_id: str) -> bool:
    return "[]" in job_id


def is_element(job_id: str) -> bool:
    return whole_job(job_id) != job_id


def is_plain_job(job_id: str) -> bool:
    return "[" not in job_id
