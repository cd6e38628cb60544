"""A group's folder. It keeps the values of variables, which may be secrets, out of the journal."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from anybatch._spool import files, layout

_VARIABLES = "environment.json"


@dataclass(frozen=True)
class Variables:
    """A group's environment.

    Attributes:
        inherited: The submitter's variables.
        own: Each different `env` among its jobs. A job's row has the position of its own.
    """

    inherited: Mapping[str, str]
    own: Sequence[Mapping[str, str]]


def of_this_process(own: Sequence[Mapping[str, str]], *, inherited: bool) -> Variables:
    """The variables of a new group. With `inherited`, some job of it may want this process's."""
    return Variables(os.environ if inherited else {}, own)


def create(root: Path, group: str, variables: Variables) -> bool:
    """Make a group's folder and keep its variables there. Returns False if the id is taken."""
    folder = Path(layout.group_folder(root, group))
    stored = {"inherited": dict(variables.inherited), "own": variables.own}
    with files.writing(root):
        files.make_top_folder(root, layout.GROUPS)
        folder.parent.mkdir(0o700, exist_ok=True)
        try:
            folder.mkdir(0o700)
        except FileExistsError:
            return False
        try:
            files.write(folder / _VARIABLES, json.dumps(stored))
        except OSError:
            files.remove(folder)
            raise
    return True


def read_variables(root: Path | str, group: str) -> Variables | None:
    """A group's variables, or `None` if the file is gone."""
    try:
        stored = json.loads(Path(layout.group_folder(root, group), _VARIABLES).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return Variables(stored["inherited"], stored["own"])
