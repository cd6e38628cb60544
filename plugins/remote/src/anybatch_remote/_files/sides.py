"""Which side a path is on, and what the cluster is told in its place.

A relative path is the laptop's. An absolute one, or one with `~`, is the cluster's, unless it leads into the
current folder. A script's may lead anywhere into the laptop's home.
"""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from anybatch import JobSpec, script_of
from anybatch_remote._places import labels_folder
from anybatch_remote._wire.files import is_among

STREAMS = ("stdin", "stdout", "stderr")
PROJECT_SUMMARY = ".project-files"
FILE_FIELDS = ("cwd", "inputs", "outputs", *STREAMS)


@dataclass(frozen=True)
class Cluster:
    """What paths there are made of. `mirror` stands for the laptop's `/`."""

    mirror: str
    home: str
    python: str


class Sides:
    """A farm's lines cannot be rewritten, so for a farm every absolute path is the cluster's."""

    def __init__(self, *, is_farm: bool = False) -> None:
        self._is_farm = is_farm
        self.here = os.getcwd()
        self.labels = str(labels_folder())
        self._own = {self.here, self.labels} - {"/"} if not is_farm else set()
        self._homes = self._own | {os.path.expanduser("~")} - {"/"} if not is_farm else set()

    def folder(self, cwd: str | os.PathLike[str] | None) -> str | None:
        """The laptop's folder that a job works in, or `None` if it names one on the cluster."""
        path = os.fspath(cwd or ".")
        if path.startswith("~") or (os.path.isabs(path) and not is_among(path, {self.labels})):
            return None
        return os.path.normpath(os.path.join(self.here, path))

    def file(self, path: str, folder: str) -> str | None:
        """The laptop's path for one of a job that works in `folder`."""
        if path.startswith("~"):
            return None
        whole = os.path.normpath(os.path.join(folder, path))
        return whole if not os.path.isabs(path) or is_among(whole, self._own) else None

    def script(self, spec: JobSpec) -> str | None:
        """The laptop's file that the job starts, unless that is an installed program."""
        if (path := script_of(spec)) is None or path.startswith("~"):
            return None
        if os.path.isabs(path):
            is_own = isinstance(spec.command, tuple) and is_among(os.path.normpath(path), self._homes)
            places = [path] if is_own and os.path.basename(os.path.dirname(path)) != "bin" else []
        else:
            places = [os.path.join(folder, path) for folder in (self.folder(spec.cwd), self.here) if folder]
        return next((os.path.normpath(place) for place in places if os.path.isfile(place)), None)

    def rewritten(self, spec: JobSpec, cluster: Cluster) -> dict[str, Any]:
        """The spec's command and file fields, as the cluster has to get them."""
        changes = self.rewritten_files(vars(spec), cluster)
        if isinstance(spec.command, tuple):
            words = {sys.executable: cluster.python}
            if script := self.script(spec):
                typed = script_of(spec) or ""
                if os.path.isabs(typed) or self.folder(spec.cwd) is None:
                    words[typed] = cluster.mirror + script
            changes["command"] = tuple(words.get(word, word) for word in spec.command)
        return changes

    def rewritten_files(self, fields: Mapping[str, Any], cluster: Cluster) -> dict[str, Any]:
        folder = self.folder(fields.get("cwd"))

        def far(path: str | os.PathLike[str]) -> str:
            path = os.fspath(path)
            if path == "~" or path.startswith("~/"):
                return cluster.home + path[1:]
            is_own = folder and os.path.isabs(path) and self.file(path, folder)
            return cluster.mirror + path if is_own else path

        changes: dict[str, Any] = {name: far(fields[name]) for name in ("cwd", *STREAMS) if name in fields}
        for name in fields.keys() & {"inputs", "outputs"}:
            project = folder if name == "inputs" else None
            paths = [path for path in fields[name] if not (project and self.file(path, project) == project)]
            if self._is_farm and len(paths) < len(fields[name]):
                paths.append(PROJECT_SUMMARY)
            changes[name] = tuple(map(far, paths))
        return changes
