"""The supervisor's socket and event loop."""

import contextlib
import json
import math
import os
import selectors
import signal
import socket
import time
from collections.abc import Callable

from anybatch_local._protocol import FAILED, OK, REFUSED, SOCKET_FILE, Refused
from anybatch_local._supervisor.mailbox import Mailbox
from anybatch_local._supervisor.supervisor import Supervisor

_IDLE_SECONDS = 3.0  # with no job and no client, before it exits
_STABLE_SECONDS = 6.0  # by then it has started and sampled jobs, and synced its queue to disk
_CLIENT_TIMEOUT_SECONDS = 120.0
_MAX_SLEEP_SECONDS = 60.0
_RECEIVE_BYTES = 64 * 1024
_WAKEUP_BYTES = 4096  # one for each signal


def ignore_signal(*_: object) -> None:
    """Do nothing. Jobs would inherit `SIG_IGN`, but get the default action in place of a handler."""


class Server:
    """Waits for clients, children and timers. A client that stalls holds up nobody."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._mailbox = Mailbox(supervisor)
        self._selector = supervisor.selector
        self._accepted_at: dict[socket.socket, float] = {}  # for each connected client

        self._listener = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(SOCKET_FILE)
        self._listener.bind(SOCKET_FILE)
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ)

        # Python writes to this pipe at each signal that has a handler, so a child's exit wakes the loop.
        self._wakeup_reader, wakeup_writer = os.pipe()
        os.set_blocking(wakeup_writer, False)
        signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, ignore_signal)
        self._selector.register(self._wakeup_reader, selectors.EVENT_READ)

    def serve(self, on_stable: Callable[[], None]) -> None:
        """Run until idle or replaced. Call `on_stable` once all has gone well for a while."""
        started = time.monotonic()
        stable_at = started + _STABLE_SECONDS
        exit_at = started + _IDLE_SECONDS
        while not self._supervisor.gives_way:
            self._mailbox.check_if_due()
            next_step_at = min(self._supervisor.step(), self._mailbox.check_at)
            now = time.monotonic()
            if now >= stable_at:
                on_stable()
                stable_at = math.inf
            self._close_stalled_clients(now)
            if self._accepted_at or self._supervisor.busy:
                exit_at = math.inf
            elif exit_at == math.inf:
                exit_at = now + _IDLE_SECONDS
            elif now >= exit_at:
                break
            wake_at = min(next_step_at, stable_at, exit_at, now + _MAX_SLEEP_SECONDS)
            self._handle_events(timeout=max(0, wake_at - now))
        self._supervisor.compact()
        with contextlib.suppress(OSError):
            os.unlink(SOCKET_FILE)
        on_stable()

    def _handle_events(self, timeout: float) -> None:
        events = self._selector.select(timeout)
        for key, _ in events:  # first, so that answers are up to date
            if key.fd == self._wakeup_reader:
                os.read(self._wakeup_reader, _WAKEUP_BYTES)
                self._supervisor.reap()
            elif callable(key.data):
                key.data()
        for key, mask in events:
            if key.fileobj is self._listener:
                self._accept()
            elif isinstance(key.data, bytearray) and isinstance(key.fileobj, socket.socket):
                self._serve_client(key.fileobj, key.data, mask)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            client, _ = self._listener.accept()
            client.setblocking(False)
            self._accepted_at[client] = time.monotonic()
            self._selector.register(client, selectors.EVENT_READ, bytearray())

    def _serve_client(self, client: socket.socket, buffer: bytearray, mask: int) -> None:
        """Read or write as far as is possible now. `buffer` holds the request, and later the reply."""
        try:
            if mask & selectors.EVENT_READ:
                while data := client.recv(_RECEIVE_BYTES):
                    buffer += data
                buffer[:] = json.dumps(self._reply_to(buffer), separators=(",", ":")).encode()
                # The reply leaves after the next step, so the client notices if its request is fatal.
                self._selector.modify(client, selectors.EVENT_WRITE, buffer)
                return
            while buffer:
                sent = client.send(buffer)
                del buffer[:sent]
        except BlockingIOError:
            return  # the selector says when to go on
        except OSError:
            pass  # the client has gone
        self._close(client)

    def _reply_to(self, request: bytearray) -> tuple[str, object]:
        try:
            operation, arguments = json.loads(request)
            handler = getattr(self._supervisor, f"on_{operation}")
            return OK, handler(**arguments)
        except Refused as error:
            return REFUSED, str(error)
        except OSError as error:
            return FAILED, error.strerror
        except Exception as error:  # one bad request must not take the queue down
            return FAILED, repr(error)

    def _close_stalled_clients(self, now: float) -> None:
        for client, accepted_at in list(self._accepted_at.items()):
            if now > accepted_at + _CLIENT_TIMEOUT_SECONDS:
                self._close(client)

    def _close(self, client: socket.socket) -> None:
        self._selector.unregister(client)
        del self._accepted_at[client]
        client.close()
