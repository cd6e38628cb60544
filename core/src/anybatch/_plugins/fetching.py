"""Makes the files that a backend fetches appear whole, and once, however many clients ask."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from anybatch._model.values import Handle
from anybatch.errors import ConfigError


def bring_back(handle: Handle, fetch: Callable[..., object]) -> None:
    """`fetch` is the hook, which takes `into`."""
    target = handle.folder / f"out.{handle.element}"
    if target.exists() or not handle.folder.is_dir():
        return
    try:
        with tempfile.TemporaryDirectory(prefix="fetch.", dir=handle.folder) as draft:
            (into := Path(draft, target.name)).mkdir()
            fetch(into=into)
            if os.listdir(into):
                into.rename(target)
    except OSError as error:
        if not target.exists():  # or else another client was quicker
            raise ConfigError(
                f"cannot write {target}: {error.strerror}. Mend that, or set spool_dir"
            ) from None
