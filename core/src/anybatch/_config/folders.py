"""Makes the folders that the configuration names, and those inside them."""

import errno
import os
from pathlib import Path


def make_private(folder: Path) -> None:
    """Make a folder that only its owner can enter, and refuse one that somebody else made."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if folder.stat().st_uid not in (os.getuid(), 0):
        raise PermissionError(errno.EACCES, "it belongs to another user")
