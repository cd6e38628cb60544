"""Where the laptop keeps what it knows of remotes."""

import os
from pathlib import Path


def state_folder() -> Path:
    """Private, and made if it is missing."""
    state = os.environ.get("ANYBATCH_STATE_DIR") or Path(
        os.environ.get("XDG_STATE_HOME") or "~/.local/state", "anybatch"
    )
    root = Path(state).expanduser().resolve()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder := root / "remote").mkdir(mode=0o700, exist_ok=True)
    return folder


def labels_folder() -> Path:
    """Holds what `Client.folder` gives. A job can work in such a folder as in any of the laptop's."""
    return state_folder() / "labels"
