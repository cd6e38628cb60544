"""Finds the ways in which Python would pass over a site's policy in silence. Each stops all submission."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from anybatch._plugins import discovery


class Hidden(NamedTuple):
    """A file or folder that may hold a policy which would not be applied."""

    path: str
    problem: str
    fix: str


def find() -> list[Hidden]:
    """All of them. What cannot be read is not looked into."""
    folders = discovery.policy_folders()
    return list(_unreadable(folders)) or [*_installed_twice(folders), *_not_installed(folders)]


def _unreadable(of_sites: Sequence[str]) -> Iterator[Hidden]:
    """Python takes such a package for one with no entry points.

    A folder counts if it is a site's, or holds some part of anybatch.
    """
    found = [folder for folder in of_sites if not os.access(folder, os.R_OK | os.X_OK)]
    for folder in dict.fromkeys([*sys.path, *of_sites]):
        with contextlib.suppress(OSError):  # it is absent, a zip file, or among those found
            packages = [name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info"))]
            if folder in of_sites or any(name.startswith("anybatch") for name in packages):
                paths = (os.path.join(folder, name) for name in sorted(packages))
                found += filter(_hides_entry_points, paths)
    for path in found:
        fix = "its owner must run `chmod -R a+rX` on all that was installed with it"
        yield Hidden(path, f"you may not read {path}, which may hold a policy", fix)


def _hides_entry_points(package: str) -> bool:
    try:
        with open(os.path.join(package, "entry_points.txt"), "rb"):
            return False
    except OSError as error:
        return isinstance(error, PermissionError)


def _installed_twice(folders: Sequence[str]) -> Iterator[Hidden]:
    """Python takes the first copy. `pip install --upgrade --target` leaves the old version's metadata."""
    from importlib import metadata  # slow to import, and not every command needs it

    of_sites = metadata.distributions(path=list(folders))
    names = {each.name for each in of_sites if each.entry_points.select(group=discovery.POLICIES)}
    for name in sorted(names):
        found = metadata.distributions(name=name, path=[*sys.path, *folders])
        copies = sorted({(os.path.realpath(str(each.locate_file(""))), each.version) for each in found})
        if len(copies) > 1:
            listed = " and ".join(f"{version} in {folder}" for folder, version in copies)
            fix = "keep one. If pip put both in a `policies` folder, install all policies into an empty one"
            yield Hidden(copies[0][0], f"{name} is installed more than once: {listed}", fix)


def _not_installed(folders: Sequence[str]) -> Iterator[Hidden]:
    """A module that was only put into the folder has no entry point."""
    modules = [path for folder in folders for path in sorted(Path(folder).glob("*.py"))]
    if not modules:  # as is usual, and then no metadata is read
        return
    points = discovery.entry_points(discovery.POLICIES).values()
    owned = {point.value.partition(":")[0].strip() + ".py" for point in points}
    owned |= {str(file) for point in points for file in point.dist.files or ()}
    for path in modules:
        if path.name not in owned and (not os.access(path, os.R_OK) or b"hookimpl" in path.read_bytes()):
            fix = "make it a distribution like examples/site-policy, and install that with `pip --target`"
            yield Hidden(str(path), f"{path} has no entry point, and so would not be applied", fix)
