"""Gathers files for their way to a node, and puts those that came back in their places."""

import os
import shutil


def _leads_back(entry: str, folder: str) -> bool:
    """Whether this is a link to the folder that it is in, or to one above that."""
    return os.path.islink(entry) and f"{os.path.realpath(folder)}/".startswith(f"{os.path.realpath(entry)}/")


def mirror(source: str, target: str) -> None:
    """Mirror a file or a folder as real folders and links to files. What is missing is left out."""
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
        for name in os.listdir(source):
            if not _leads_back(f"{source}/{name}", source):
                mirror(f"{source}/{name}", f"{target}/{name}")
    elif os.path.isfile(source) and not os.path.lexists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.symlink(source, target)


def move(source: str, target: str) -> None:
    """Move a file, or merge a folder into another, as if the command had written it there."""
    if not os.path.exists(source):  # not written, or delivered already
        return
    target = os.path.realpath(target)  # through a link, as the command itself would write
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
        for name in os.listdir(source):
            move(f"{source}/{name}", f"{target}/{name}")
    elif os.path.exists(target) and not os.path.isfile(target):  # such as /dev/null
        shutil.copyfile(source, target)
    else:
        shutil.move(source, target)
