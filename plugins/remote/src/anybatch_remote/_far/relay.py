"""Starts a command unless that has been done, and passes its output to the laptop from where that has got to.

The command does not belong to the connection. So one that is cut costs nothing, and repeats nothing.
"""

import json
import time
from typing import Any

from anybatch_remote._far import session, transcript
from anybatch_remote._far.once import Request
from anybatch_remote._far.state import State
from anybatch_remote._wire.frames import Header

_SHORTEST_PAUSE = 0.005
_LONGEST_PAUSE = 0.1
_CHECK_SECONDS = 1.0


def command(state: State, ticket: Header, orders: Header, attention: Header, payload: bytes = b"") -> Any:
    """Returns its exit status, or `None` if it was ended on this side.

    Args:
        orders: What to run: see `session.Orders`.
        attention: The first of the laptop's messages to the session: see `session.Attention`.
        payload: The command's stdin.
    """
    request = Request(state.requests, **ticket)
    is_new = request.take()
    request.write(session.ATTENTION, json.dumps(attention).encode())
    if is_new:
        session.start(request, session.Orders(**orders, settings=state.settings), payload, state.channel)
    state.delivering(request)
    position, pause = tuple(attention["position"]), _SHORTEST_PAUSE
    next_check, is_abandoned = time.monotonic() + _CHECK_SECONDS, False
    while True:
        found = transcript.read(request.folder, position)
        for (header, data), position in found:
            if "status" in header:
                return header["status"]
            state.channel.send(header | {"position": position}, data)
        if is_abandoned and not found:
            return None
        if time.monotonic() > next_check and not found:
            next_check, is_abandoned = time.monotonic() + _CHECK_SECONDS, request.is_abandoned()
        pause = _SHORTEST_PAUSE if found else min(_LONGEST_PAUSE, pause * 1.02)
        if frame := state.channel.poll(0 if found else pause):
            request.write(session.ATTENTION, json.dumps(frame[0]["attention"]).encode())
