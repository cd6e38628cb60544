"""A frame is a mark, two lengths, a JSON object and raw bytes. Nothing that is received is ever executed."""

import json
import os
import select
import struct
from typing import Any

VERSION = 1  # of all that the two sides say to each other
CHUNK_BYTES = 1 << 20  # of a file or of output, in one frame

Header = dict[str, Any]
Frame = tuple[Header, bytes]

_MARK = b"aB"
_START = struct.Struct("!2sII")
_LARGEST = 1 << 30


class Cut(Exception):
    """The connection has ended, or no longer carries frames."""


def pack(header: Header, payload: bytes = b"") -> bytes:
    text = json.dumps(header, separators=(",", ":")).encode()
    return b"".join([_START.pack(_MARK, len(text), len(payload)), text, payload])


def unpack(data: bytes | bytearray, start: int = 0) -> tuple[Frame, int] | None:
    """The frame that starts there and where it ends, or `None` if it is not all there."""
    if len(data) - start < _START.size:
        return None
    mark, text_size, payload_size = _START.unpack_from(data, start)
    if mark != _MARK or text_size + payload_size > _LARGEST:
        raise Cut("something else has written to the connection")
    middle = start + _START.size + text_size
    if len(data) < (end := middle + payload_size):
        return None
    try:
        header = json.loads(data[start + _START.size : middle])
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict):
        raise Cut("something else has written to the connection")
    return (header, bytes(data[middle:end])), end


class Channel:
    """Frames over a pair of file descriptors."""

    def __init__(self, source: int, target: int) -> None:
        self.source = source
        self.target = target
        self._received = bytearray()

    def send(self, header: Header, payload: bytes = b"") -> None:
        self.write(pack(header, payload))

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[os.write(self.target, rest) :]
        except OSError:
            raise Cut from None

    def receive(self) -> Frame:
        while (frame := self.poll(None)) is None:
            pass
        return frame

    def poll(self, timeout: float | None) -> Frame | None:
        """The next frame, or `None` if nothing comes for so many seconds."""
        while (found := unpack(self._received)) is None:
            if not is_readable(self.source, timeout):
                return None
            try:
                data = os.read(self.source, CHUNK_BYTES)
            except OSError:
                raise Cut from None
            if not data:
                raise Cut
            self._received += data
        frame, end = found
        del self._received[:end]
        return frame


def is_readable(descriptor: int, timeout: float | None) -> bool:
    poller = select.poll()  # a notebook may have more files open than `select` can take
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(None if timeout is None else timeout * 1000))
