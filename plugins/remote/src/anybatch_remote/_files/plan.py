"""Which of the laptop's files some jobs need, and which they may bring back."""

import dataclasses
import fnmatch
import glob
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from anybatch import JobSpec, SpecError
from anybatch_remote._files.sides import Sides
from anybatch_remote._wire.files import is_among, with_folders_above

_PLACEHOLDER = re.compile(r"\{(?:id|index|name)\}")


@dataclass
class Plan:
    """All paths are absolute.

    Attributes:
        lasting: It is a farm's, whose folder is used again by each start.
        folders: To be made, with nothing in them.
        cluster_folders: Those that are the cluster's, as they were written.
        inputs: Files and folders to be sent whole, if they exist.
        scripts: Files that even a dry run reads.
        read: Those of them that the command itself reads.
        projects: For a folder, the one that is sent to it without what git ignores.
        outputs: Files and folders that may come back.
        patterns: Globs for the named streams that may come back.
        updated: Inputs that their own job also has as outputs.
        parents: The ids of earlier jobs, whose outputs these can read.
    """

    lasting: bool = False
    folders: set[str] = field(default_factory=set)
    cluster_folders: set[str] = field(default_factory=set)
    inputs: set[str] = field(default_factory=set)
    scripts: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    projects: dict[str, str] = field(default_factory=dict)
    outputs: set[str] = field(default_factory=set)
    patterns: set[str] = field(default_factory=set)
    updated: set[str] = field(default_factory=set)
    parents: set[str] = field(default_factory=set)

    def to_text(self) -> str:
        return json.dumps(dataclasses.asdict(self), default=sorted)

    @classmethod
    def from_text(cls, text: str) -> Self:
        stored: dict[str, Any] = json.loads(text)
        fields: dict[str, Any] = {
            name: set(value) if isinstance(value, list) else value for name, value in stored.items()
        }
        return cls(**fields)

    @property
    def brings_back(self) -> bool:
        return bool(self.outputs or self.patterns)

    def declaration_of(self, path: str) -> str | None:
        """The output that this is, or is in. Nothing else is ever written on the laptop."""
        if around := [each for each in with_folders_above(path) if each in self.outputs]:
            return around[-1]
        depth = path.count("/")
        is_stream = any(
            each.count("/") == depth and fnmatch.fnmatchcase(path, each) for each in self.patterns
        )
        return path if is_stream else None

    def is_left_out(self, path: str) -> bool:
        """An old copy of what a job is to write must not pass for its work."""
        return self.declaration_of(path) is not None and not is_among(path, self.updated)

    def add(self, spec: JobSpec, sides: Sides) -> None:
        parents = (*spec.after, *spec.after_any)
        self.parents.update(parent for parent in parents if isinstance(parent, str))
        needed = set(filter(None, [sides.script(spec)]))
        self.scripts |= needed
        if spec.command is None:
            return
        if (folder := sides.folder(spec.cwd)) is None:
            if "." in spec.inputs:
                raise SpecError(
                    f"{spec.cwd} is the cluster's folder, so the project cannot be sent to it: leave out one"
                )
            if not (parents or self.lasting):  # or else it may yet be made
                self.cluster_folders.add(str(spec.cwd))
            return
        for field_name in () if self.lasting else ("inputs", "outputs"):
            _require_inside(folder, field_name, getattr(spec, field_name), sides)
        if folder not in self.folders and os.path.isdir(folder):
            self.folders.add(folder)
        for path in filter(None, (sides.file(path, folder) for path in spec.inputs)):
            if path == folder:
                self.projects[folder] = sides.here if is_among(folder, {sides.labels}) else folder
            elif parents or self.lasting or os.path.exists(path):  # a farm's other lines still run
                needed.add(path)
            else:
                raise SpecError(f"the input {path} does not exist")
        if spec.stdin and (stdin := sides.file(spec.stdin, folder)):
            needed.update(glob.glob(_as_glob(stdin)))
        outputs = set(_inside(folder, (sides.file(path, folder) for path in spec.outputs)))
        for path in filter(None, (sides.file(path, folder) for path in (spec.stdout, spec.stderr) if path)):
            if _PLACEHOLDER.search(path):
                self.patterns.add(_as_glob(path))
            else:
                self.outputs.add(path)
        self.inputs |= needed
        self.outputs |= outputs
        self.updated.update(path for path in needed if is_among(path, outputs))


def _require_inside(folder: str, name: str, paths: Iterable[str], sides: Sides) -> None:
    """The core would say so too, but of the cluster's folder."""
    for path in paths:
        found = sides.file(path, folder)
        if not (_inside(folder, [found]) or (found == folder and name == "inputs")):
            raise SpecError(
                f"{name}: {path!r} is not inside the working folder {folder}; move it or link to it there"
            )


def _inside(folder: str, paths: Iterable[str | None]) -> list[str]:
    """The core refuses the others."""
    return [path for path in paths if path and is_among(os.path.dirname(path), {folder})]


def _as_glob(path: str) -> str:
    return "*".join(map(glob.escape, _PLACEHOLDER.split(path)))
