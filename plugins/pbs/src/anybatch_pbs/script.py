"""The lines that PBS needs at the top of a batch's script."""

import os
import re
from pathlib import Path

from anybatch import Batch

# The core's script exits below 64, so this code is ours alone.
NO_SPOOL = 73


def text(batch: Batch) -> str:
    """The script, with its own output sent to the batch's log.

    `qsub -o` would not do. It takes only some characters, Torque expands it as a shell would, and the
    file is copied by scp to the submit host, which a node often cannot reach.
    """
    first, _, rest = batch.script.partition("\n")
    return f"{first}\nexec >>{_quote(batch.folder / 'log')} 2>&1 || exit {NO_SPOOL}\n{rest}"


def _quote(path: Path) -> str:
    """One word for bash, in ASCII."""
    name = os.fsencode(path).decode("latin-1")
    return "$'" + re.sub(r"[^A-Za-z0-9/._-]", lambda match: f"\\x{ord(match[0]):02x}", name) + "'"
