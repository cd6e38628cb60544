"""The events from which a supervisor restores the queue. On disk, each is a JSON list on a line of its own.

["boot", FORMAT, boot_id]                   the boot in which the following events happened
["limits", Limits]                          the queue's settings changed
["count", number]                           no later batch may have this number or a lower one
["submit", number, first_mark, Submission]  a batch was accepted
["hold", token, indexes]                    waiting elements were held,
["release", token, indexes]                 or released,
["priority", token, indexes, value]         or given another priority,
["drop", token, indexes, Result]            or ended without a start
["gpus", token, index, devices]             an element is about to start, with these
["start", token, index, pid]                an element started: written by its own shell
["start", token, index, pid, start_time, started, started_monotonic]
                                            the same, written by the supervisor: see `Run`
["start", ..., started_monotonic, lane]     the same on a lane, written by both
["pause", token, index, suspended, ...]     it was suspended or resumed
["stop", token, index, cause, code]         its processes are being ended
["end", token, index, Result]               it has ended
"""

import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

FORMAT = 1

Event = Sequence[Any]

compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode_event(event: Event) -> bytes:
    """Return an event's line. Its first newline ends any line that a crash or a full disk cut short."""
    return f"\n{compact_json(event)}\n".encode()


def parse_events(lines: Iterable[bytes]) -> Iterator[Event]:
    """Yield the events among these lines, and skip the lines that are damaged."""
    for line in lines:
        if line.startswith(b"["):
            with contextlib.suppress(ValueError, RecursionError):
                yield json.loads(line)
