"""The far process: it answers one connection's requests, one after the other, until that ends."""

import contextlib
import importlib
import json
import os
import shutil
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from anybatch_remote._far.state import State
from anybatch_remote._wire import frames
from anybatch_remote._wire.frames import Channel, Cut, Header

# Each request is the function of its name in this module. They are imported late, so that a command which
# needs no client here starts quickly.
_MODULES = {
    "command": "relay",
    "method": "api",
    "watch": "api",
    "pin": "api",
    "stage": "staging",
    "outputs": "outputs",
    "read": "reading",
    "read_stream": "reading",
    "orphans": "sweeping",
    "sweep": "sweeping",
}
_PYTHONS = [f"3.{minor}" for minor in range(11, 20)]


def main() -> None:
    _, _, mark, cache, python = sys.argv
    channel = Channel(os.dup(0), os.dup(1))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # so that nothing that prints can damage a frame
    pythons = {version: path for version in _PYTHONS if (path := shutil.which(f"python{version}"))}
    pythons["{}.{}".format(*sys.version_info)] = python
    facts = {"version": frames.VERSION, "home": os.path.expanduser("~"), "python": python, "pythons": pythons}
    with contextlib.suppress(Cut):
        channel.write(f"\n{mark} ready {json.dumps(facts)}\n".encode())
        opening, _ = channel.receive()
        state = State(channel, Path(cache), opening["backend"], opening["settings"])
        while True:
            _serve(state, *channel.receive())


def _serve(state: State, request: Header, payload: bytes) -> None:
    op = request.pop("op")
    if op == "attend":  # to a command that has ended meanwhile
        return
    state.answer_has_arrived()
    # The first three have no answer, and so cost no round trip.
    if op == "put":
        state.store.put(payload, **request)
    elif op == "unwatch":
        state.watches.pop(request["key"], None)
    elif op == "thanks":
        if request["folder"]:
            state.folders.release(request["folder"], is_spent=request["is_spent"])
    else:
        if payload:
            request["payload"] = payload
        handler = getattr(importlib.import_module(f"anybatch_remote._far.{_MODULES[op]}"), op)
        if ticket := request.pop("once", None):
            state.channel.send(state.once(ticket, lambda: _answer(handler, state, request)))
        else:
            state.channel.send(_answer(handler, state, request))


def _answer(handler: Callable[..., object], state: State, arguments: Header) -> Header:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            answer: Header = {"value": handler(state, **arguments)}
        except Cut:
            raise
        except Exception as error:
            from anybatch_remote._wire import errors

            answer = errors.describe(error)
    return answer | {"warnings": [str(warning.message) for warning in caught]}
