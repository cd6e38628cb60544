"""Sends files to the laptop, each from the offset that it has got to."""

import os
from typing import BinaryIO

from anybatch import UnavailableError
from anybatch_remote._far.state import State
from anybatch_remote._wire.files import signature
from anybatch_remote._wire.frames import CHUNK_BYTES


def read(state: State, files: list[tuple[str, str, str, int]]) -> None:
    """Each is a folder's name, the laptop's path, the signature that it was listed with, and an offset."""
    for number, (name, path, listed, offset) in enumerate(files):
        with open(state.folders.path(name, path), "rb") as file:
            file.seek(offset)
            _send(state, number, file)
            if signature(os.fstat(file.fileno())) != listed:
                raise UnavailableError(f"{file.name} changed while it was fetched: fetch it again")


def read_stream(state: State, id: str, stream: str) -> bool:
    """A job's stdout or stderr. Returns whether it exists."""
    job = state.client.get(id)
    path = job.stdout if stream == "stdout" else job.stderr
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        _send(state, 0, file)
    return True


def _send(state: State, number: int, file: BinaryIO) -> None:
    while data := file.read(CHUNK_BYTES):
        state.channel.send({"file": number}, data)
