"""The files of a job. Each is one pickle of built-in types.

FUNCTION    a `Program`
CALLS       (the job's name, the path of its FUNCTION, [the pickled (args, kwargs) of each call])
RESULT      (the attempt's number, [the `StoredOutcome` of each call], the job's id)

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
        function: The pickled (function, initializer, initargs).
        definitions: The file with what the calls use of the script.
        spares: The file with each of the script's definitions, in case a call asks for another.
        sources: The folder with the user's own modules.
        search_first: Folders to search before the node's own `sys.path`.
        search_last: Those to search after it.
    """

    function: bytes
    definitions: str
    spares: str
    sources: str
    search_first: list[str]
    search_last: list[str]
    settings: Settings


def load(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file:
        return pickle.load(file)
