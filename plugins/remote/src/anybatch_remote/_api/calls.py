"""Calls the far client's methods, and its jobs'."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from anybatch import Job
from anybatch_remote._ssh.connection import Connection, Ticket
from anybatch_remote._ssh.link import FOREVER, PATIENCE, Link
from anybatch_remote._wire.values import Decoder, encode

# A second call of these would do more, or answer otherwise. So the far side does each once, and the laptop
# does not rest until it knows the outcome.
_ONCE = ("submit", "submit_many", "submit_script", "retry", "update", "cancel_unstarted", "clean", "signal")


class Calls:
    def __init__(self, link: Link, make_job: Callable[[str], Job]) -> None:
        self.link = link
        self._make_job = make_job

    def decode(self, data: Any) -> Any:
        return Decoder(self._make_job).decode(data)

    def read(self, name: str, job: str | None = None) -> Any:
        """An attribute."""
        return self._ask(name, job, None, None)

    def call(
        self,
        name: str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        job: str | None = None,
        cwd: str | None = None,
    ) -> Any:
        return self._ask(name, job, cwd, encode([args, kwargs or {}]))

    def _ask(self, name: str, job: str | None, cwd: str | None, call: Any) -> Any:
        ticket = Ticket() if name in _ONCE else None

        def work(connection: Connection) -> Any:
            return connection.call(
                "method", name=name, job=job, cwd=cwd, call=call, once=ticket and ticket.now()
            )

        return self.decode(self.link.run(work, FOREVER if ticket else PATIENCE))
