"""A group's folder. It keeps what its jobs inherit, which may hold secrets, out of the journal."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from anybatch._spool import files, layout
from anybatch._spool.process_state import ProcessState
from anybatch._spool.submitter import Submitter

_VARIABLES = "environment.json"


@dataclass(frozen=True)
class IndexRange:
    """The indices of a group's jobs. `step` is `None` unless they are evenly spaced."""

    first: int
    last: int
    step: int | None
    count: int

    @classmethod
    def of(cls, indices: Sequence[int]) -> "IndexRange":
        """The range of these indices, of which there is at least one."""
        ordered = sorted(indices)
        first, last = ordered[0], ordered[-1]
        step = ordered[1] - first if len(ordered) > 1 else 1
        is_even = step > 0 and all(index == first + step * number for number, index in enumerate(ordered))
        return cls(first, last, step if is_even else None, len(ordered))


@dataclass(frozen=True)
class Variables:
    """What a group's jobs start with.

    Attributes:
        inherited: The submitter's variables.
        own: Each different `env` among its jobs. A job's row has the position of its own.
        process: The submitter's other settings. Release 0.1.0 kept none.
        indices: Those of the array that its jobs belong to, if they are known.
        submit_folder: Where they were first submitted from, if that is known.
    """

    inherited: Mapping[str, str]
    own: Sequence[Mapping[str, str]]
    process: ProcessState | None = None
    indices: IndexRange | None = None
    submit_folder: str | None = None


def of_submitter(
    submitter: Submitter,
    own: Sequence[Mapping[str, str]],
    *,
    inherited: bool,
    indices: IndexRange | None = None,
    submit_folder: str | None = None,
) -> Variables:
    """What a new group starts with. With `inherited`, some job of it may want the submitter's variables."""
    process = submitter._process
    return Variables(
        submitter._variables if inherited else {}, own, process, indices, submit_folder or process.folder
    )


def create(root: Path, group: str, variables: Variables) -> bool:
    """Make a group's folder and keep its variables there. Returns False if the id is taken."""
    folder = Path(layout.group_folder(root, group))
    stored = {
        "inherited": dict(variables.inherited),
        "own": variables.own,
        "process": variables.process and dataclasses.asdict(variables.process),
        "indices": variables.indices and dataclasses.asdict(variables.indices),
        "submit_folder": variables.submit_folder,
    }
    with files.writing(root):
        files.make_top_folder(root, layout.GROUPS)
        try:
            _make_with_parent(folder)
        except FileExistsError:
            return False
        try:
            files.write(folder / _VARIABLES, json.dumps(stored))
        except OSError:
            files.remove(folder)
            raise
    return True


def _make_with_parent(folder: Path) -> None:
    """`remove` may take the parent away in between, though hardly twice."""
    for tries_left in (2, 1, 0):
        try:
            with contextlib.suppress(FileExistsError):
                folder.parent.mkdir(0o700)
            folder.mkdir(0o700)
            return
        except FileNotFoundError:
            if not tries_left:
                raise


def remove(root: Path | str, group: str) -> None:
    """Delete a group's folder, and the one around it if that is then empty."""
    folder = layout.group_folder(root, group)
    files.remove(folder)
    files.remove_if_empty(Path(folder).parent)


def read_variables(root: Path | str, group: str) -> Variables | None:
    """A group's variables, or `None` if the file is gone."""
    try:
        stored = json.loads(Path(layout.group_folder(root, group), _VARIABLES).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    process, indices = stored.get("process"), stored.get("indices")
    return Variables(
        stored["inherited"],
        stored["own"],
        ProcessState(**process) if process else None,
        IndexRange(**indices) if indices else None,
        stored.get("submit_folder"),
    )
