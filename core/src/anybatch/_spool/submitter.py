"""What jobs inherit from a process, as a value."""

from collections.abc import Mapping

from anybatch._spool import process_state
from anybatch._spool.process_state import ProcessState


class Submitter:
    """This process's variables, umask, limits and other settings, as they are when the object is made.

    A program that gathers jobs and submits them later gives it to `Client.submit_many`. Two are equal if jobs
    would inherit the same from them.
    """

    def __init__(self) -> None:
        self._variables: Mapping[str, str] = process_state.variables()
        self._process: ProcessState = process_state.current()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Submitter) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(frozenset(self._variables.items()))
