"""Goes through the files of a plan."""

import os
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

from anybatch import SpecError, decode_text
from anybatch_remote._files.plan import Plan
from anybatch_remote._wire.files import with_folders_above

PART_PREFIX = ".anybatch-part-"  # of a folder with a download that is not yet whole
MOST_FILES = 1_000_000

_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")

Ignores = Callable[[str, bool], bool]  # takes a path, and whether it is a folder


class Found(NamedTuple):
    """`path` is where it goes, and `source` where it is."""

    path: str
    source: str
    status: os.stat_result


def files_of(plan: Plan) -> list[Found]:
    """Files, folders and links. A path that is named is followed, and a link inside a folder stays one."""
    found: dict[str, Found] = {}

    def add(each: Found) -> None:
        found[each.path] = each
        if len(found) > MOST_FILES:
            raise SpecError(f"the inputs are more than {MOST_FILES:,} files: pack them, or name fewer")

    for path, source in plan.projects.items():
        for each in _walk(plan, path, source, _rules_above(source)):
            add(each)
    for path in sorted(plan.inputs | plan.scripts):
        if os.path.exists(path) and not plan.is_left_out(path):
            status = os.stat(path)
            if not (stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)):
                raise SpecError(f"{path} is no regular file, so it cannot be sent: save it as one")
            add(Found(path, path, status))
            for each in _walk(plan, path, path, None) if stat.S_ISDIR(status.st_mode) else ():
                add(each)
    above = {
        folder for path in plan.inputs | plan.scripts for folder in with_folders_above(os.path.dirname(path))
    }
    return [each for each in found.values() if not (stat.S_ISLNK(each.status.st_mode) and each.path in above)]


def _walk(plan: Plan, path: str, source: str, ignores: Ignores | None) -> Iterator[Found]:
    """With `ignores` it is part of a project."""
    if ignores:
        ignores = _with_rules_of(source, ignores)
    with os.scandir(source) as entries:
        listed = sorted(entries, key=lambda entry: entry.name)
    for entry in listed:
        target, is_folder = os.path.join(path, entry.name), entry.is_dir(follow_symlinks=False)
        if entry.name.startswith(PART_PREFIX) or plan.is_left_out(target):
            continue
        if ignores and (_is_no_source(entry.path) or ignores(entry.path, is_folder)):
            continue
        if is_folder or entry.is_file() or entry.is_symlink():
            yield Found(target, entry.path, entry.stat(follow_symlinks=False))
        if is_folder:
            yield from _walk(plan, target, entry.path, ignores)


def _is_no_source(path: str) -> bool:
    """Git's own files, and what Python has made for this machine."""
    return os.path.basename(path) in (".git", "__pycache__") or any(
        os.path.exists(os.path.join(path, sign)) for sign in _ENVIRONMENT_SIGNS
    )


def _rules_above(project: str) -> Ignores:
    """Those of the folders between it and the top of its repository, if it is in one."""

    def ignores(path: str, is_folder: bool) -> bool:
        return False

    folders = list(with_folders_above(project))
    top = next((at for at, folder in enumerate(folders) if os.path.exists(f"{folder}/.git")), 0)
    rules: Ignores = ignores
    rules = _with_rules_of(folders[top], rules, ".git/info/exclude")
    for folder in folders[top:0:-1]:
        rules = _with_rules_of(folder, rules)
    return rules


def _with_rules_of(folder: str, outer: Ignores, name: str = ".gitignore") -> Ignores:
    """The nearest `.gitignore` that says anything about a path decides."""
    if not os.path.isfile(file := os.path.join(folder, name)):
        return outer
    import pathspec

    with open(file, "rb") as opened:
        try:
            rules = pathspec.GitIgnoreSpec.from_lines(decode_text(opened.read()).splitlines())
        except ValueError as error:
            raise SpecError(f"{file}: {error}") from None

    def ignores(path: str, is_folder: bool) -> bool:
        verdict = rules.check_file(os.path.relpath(path, folder) + "/" * is_folder).include
        return outer(path, is_folder) if verdict is None else verdict

    return ignores
