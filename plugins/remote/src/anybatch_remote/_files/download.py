"""Receives files beside their places. None takes its place here, and a cut costs only the last chunk."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from anybatch import UnavailableError
from anybatch_remote._files.listing import PART_PREFIX
from anybatch_remote._ssh.connection import Connection, value_of
from anybatch_remote._ssh.link import FOREVER, Link
from anybatch_remote._wire.files import Output, with_folders_above


class Wanted(NamedTuple):
    """An output, and the path that it is to get."""

    output: Output
    target: str


@contextlib.contextmanager
def received(link: Link, files: Sequence[Wanted]) -> Iterator[list[str]]:
    """Gives a whole copy of each, on its target's file system. Those that the block leaves are removed."""
    with contextlib.ExitStack() as stack:
        scratches: dict[int, str] = {}
        parts = []
        for number, (output, target) in enumerate(files):
            nearest = next(filter(os.path.isdir, with_folders_above(os.path.dirname(target))))
            if (device := os.stat(nearest).st_dev) not in scratches:
                scratch = tempfile.TemporaryDirectory(prefix=PART_PREFIX, dir=nearest)
                scratches[device] = stack.enter_context(scratch)
            parts.append(f"{scratches[device]}/{number}")
            os.close(os.open(parts[-1], os.O_WRONLY | os.O_CREAT, 0o666 | output.mode & 0o111))
        if files:
            link.run(lambda connection: _receive(connection, [each.output for each in files], parts), FOREVER)
        yield parts


def _receive(connection: Connection, outputs: Sequence[Output], parts: Sequence[str]) -> None:
    sizes = [os.path.getsize(part) for part in parts]
    asked = [
        (each.folder, each.path, each.signature, size) for each, size in zip(outputs, sizes, strict=True)
    ]
    connection.channel.send({"op": "read", "files": asked})
    while "file" in (frame := connection.channel.receive())[0]:
        number, data = frame[0]["file"], frame[1]
        if number not in range(len(parts)):
            raise UnavailableError("the remote sent a file that was not asked for, so nothing was fetched")
        sizes[number] += len(data)
        if sizes[number] > (outputs[number].size or 0):
            break
        with open(parts[number], "ab") as file:
            file.write(data)
    else:
        value_of(frame[0])
    for output, size in zip(outputs, sizes, strict=True):
        if size != output.size:
            raise UnavailableError(
                f"{output.path} changed on the remote while it was fetched: fetch it again"
            )
