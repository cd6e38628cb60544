"""The folders that stand in for the laptop's, one for each submit or farm.

NAME/home/me/project/…    what is /home/me/project/… on the laptop
NAME.json                 its `Record`
"""

import dataclasses
import json
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from anybatch import Job, SpecError

_NAME = "[0-9a-f]{12}"


@dataclass
class Record:
    """What is known of a folder.

    Attributes:
        created: By this host's clock.
        lasting: A farm resumes in it.
        in_use: When jobs were last about to be submitted in it, unless that is over.
        uploaded: The `content` of each file and link that came from the laptop, by path.
        placed: The `outline` that each of those had, which shows whether a job has changed it.
        borrowed: For each output of a parent, the name of the folder that has it.
    """

    created: float
    lasting: bool = False
    in_use: float | None = None
    uploaded: dict[str, str] = field(default_factory=dict)
    borrowed: dict[str, str] = field(default_factory=dict)
    placed: dict[str, str] = field(default_factory=dict)


def outline(path: str) -> str:
    status = os.lstat(path)
    return f"{status.st_size}:{status.st_mtime_ns}"


class Folders:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._within = re.compile(f"{re.escape(str(root))}/({_NAME})(?![^/])")

    def path(self, name: str, laptops: str = "") -> str:
        """The place here of a path of the laptop's."""
        if not re.fullmatch(_NAME, name):
            raise SpecError(f"{name!r:.60} is no folder's name")
        return f"{self.root}/{name}{laptops}"

    def locate(self, path: str | os.PathLike[str]) -> tuple[str, str] | None:
        """The folder's name and the laptop's path, if this is in a folder."""
        path = os.path.normpath(path)
        found = self._within.match(path)
        return (found[1], path[found.end() :] or "/") if found else None

    def of_jobs(self, jobs: Iterable[Job]) -> dict[Job, tuple[str, str]]:
        """For each that works in a folder, its name and the laptop's path for the job's `cwd`."""
        return {job: place for job in jobs if (place := self.locate(job.spec.cwd or ""))}

    def named_in(self, text: str) -> list[str]:
        return self._within.findall(text)

    def names(self) -> list[str]:
        return [path.stem for path in self.root.glob("*.json")]

    def record(self, name: str) -> Record | None:
        try:
            return Record(**json.loads(Path(f"{self.path(name)}.json").read_bytes()))
        except FileNotFoundError:
            return None

    def save(self, name: str, record: Record) -> None:
        draft = Path(f"{self.path(name)}.{os.urandom(8).hex()}")
        draft.write_text(json.dumps(dataclasses.asdict(record)))
        draft.replace(f"{self.path(name)}.json")

    def release(self, name: str, *, is_spent: bool) -> None:
        """No more jobs are about to be submitted in it. One that is spent never had any."""
        if is_spent:
            self.remove(name)
        elif record := self.record(name):
            self.save(name, dataclasses.replace(record, in_use=None))

    def remove(self, name: str) -> None:
        shutil.rmtree(self.path(name), ignore_errors=True)
        Path(f"{self.path(name)}.json").unlink(missing_ok=True)
