"""The other farms that were started in this folder. Their jobs may have written the same files."""

import contextlib
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from anybatch import Client
from anybatch_farm._resume.earlier import Earlier
from anybatch_farm._resume.keys import digest


def _folder(client: Client) -> Path:
    return client.folder(f"farms in {os.getcwd()}", lasting=True)


def note_start(client: Client, label: str) -> None:
    with contextlib.suppress(OSError):
        (_folder(client) / digest(label, 10)).write_bytes(os.fsencode(label))


def tries_since(client: Client, label: str, moment: datetime) -> Iterator[Earlier]:
    """The jobs of the farms, other than this one, that have had a start since then."""
    for path in _folder(client).iterdir():
        if path.name != digest(label, 10) and path.stat().st_mtime >= moment.timestamp():
            yield from client.receipts(label=os.fsdecode(path.read_bytes()))
