"""The files of a job. Each is one pickle of built-in types.

FUNCTION    a `Program`
CALLS       (the job's name, the path of its FUNCTION, [the pickled (args, kwargs) of each call])
RESULT      (the attempt's number, [the `StoredOutcome` of each call], the job's id)

The tries of a job share one RESULT, so a try that fails keeps a copy, at `kept_failure`.

Calls and outcomes are pickled one by one, so that a call which cannot travel fails alone. A result of
release 0.1 has no id. Paths in these files are relative to the folder that has `lib`.
"""

import os
import pickle
from typing import Any, TypedDict

from .settings import Settings

StoredOutcome = tuple[bool, bytes, str]
"""Whether the call returned, its pickled value or exception, and that one's traceback."""


class Program(TypedDict):
    """All that a job needs besides its arguments.

    Attributes:
        function: The pickled (args, kwargs) that a `functools.partial` binds, and right after it,
            from the same pickler, (function, initializer, initargs).
        values: The file with what the program has set on its own modules.
        definitions: The file with what the calls use of the script.
        spares: The file with each of the script's definitions, in case a call asks for another.
        sources: The folder with the user's own modules.
        search_first: Folders to search before the node's own `sys.path`.
        search_last: Those to search after it.
    """

    function: bytes
    values: str
    definitions: str
    spares: str
    sources: str
    search_first: list[str]
    search_last: list[str]
    settings: Settings


def kept_failure(result_path: str | os.PathLike[str], job_id: str) -> str:
    return f"{os.path.splitext(result_path)[0]}.{job_id}.failure"


def write(path: str, data: bytes) -> None:
    """No reader sees a part of it, though several may write it."""
    part = f"{path}.{os.urandom(8).hex()}.part"
    with open(part, "wb") as file:
        file.write(data)
    os.replace(part, path)


def load(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file:
        return pickle.load(file)
