"""What one far process knows."""

import functools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anybatch_remote._far.once import Request
from anybatch_remote._wire.frames import Channel, Header

if TYPE_CHECKING:
    from anybatch import Client, Watch
    from anybatch_remote._far.folders import Folders
    from anybatch_remote._far.store import Store

_LABEL = "anybatch-remote"  # no job has it, so `clean` leaves its folder to us
_POLL_SECONDS = 0.1


class State:
    """It makes a client only when one is needed. `settings` are the laptop's, still encoded."""

    def __init__(self, channel: Channel, cache: Path, backend: str | None, settings: Any) -> None:
        self.channel = channel
        self.requests = cache / "requests"
        self.settings = settings
        self.watches: dict[str, Watch] = {}
        self._backend = backend
        self._answered: Request | None = None

    @functools.cached_property
    def client(self) -> "Client":
        from anybatch import Client
        from anybatch_remote._wire.values import Decoder

        return Client(self._backend, config=Decoder(str).decode(self.settings))

    @functools.cached_property
    def folders(self) -> "Folders":
        from anybatch_remote._far.folders import Folders

        return Folders(self.client.folder(_LABEL).resolve())

    @functools.cached_property
    def store(self) -> "Store":
        from anybatch_remote._far.store import Store

        return Store(self.folders.root / "store")

    def once(self, ticket: Header, work: Callable[[], Header]) -> Header:
        """Do the work unless another process has begun it, and return its answer."""
        request = Request(self.requests, **ticket)
        stored = request.folder / "answer"
        try:
            is_ours = request.take()
        except OSError as error:
            return {"error": "ConfigError", "message": f"cannot write {self.requests}: {error.strerror}"}
        self.delivering(request)
        if is_ours:
            with request.at_work():
                answer = work()
                request.write(stored.name, json.dumps(answer).encode())
            return answer
        while not request.is_abandoned() and not stored.exists():
            time.sleep(_POLL_SECONDS)
        if stored.exists():
            return dict(json.loads(stored.read_bytes()))
        return {
            "error": "UnavailableError",
            "message": "the login node ended anybatch in the middle of this request, which was not repeated: "
            "`anybatch status` shows what came of it",
        }

    def delivering(self, request: Request) -> None:
        """The answer that goes out next is this request's."""
        self._answered = request

    def answer_has_arrived(self) -> None:
        """The laptop asks something new only after it has read the last answer."""
        if self._answered:
            self._answered.finish()
            self._answered = None
