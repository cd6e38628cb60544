"""The supervisor's process: one for each folder, detached, and gone when there is nothing to do."""

import contextlib
import fcntl
import json
import math
import os
import resource
import selectors
import signal
import socket
import time
from collections.abc import Callable

from anybatch_local import launch
from anybatch_local.processes import this_system
from anybatch_local.protocol import LOG, SOCKET, WATCH_VARIABLE, Refused
from anybatch_local.supervisor import Supervisor

IDLE_SECONDS = 3.0
_SETTLED_SECONDS = 6.0  # by then it has started and watched jobs, and synced its ledger
_CLIENT_SECONDS = 120.0
_LOG_BYTES = 1 << 20


def main() -> None:
    """Serve the working folder. The first process exits once the supervisor is ready, or cannot be."""
    launcher = launch.detach(watch=WATCH_VARIABLE in os.environ)
    try:
        _supervise(launcher)
    except Refused as error:
        launcher.crashed(str(error))
    except Exception as error:
        launcher.crashed(f"{type(error).__name__}: {error}")
        raise


def _supervise(launcher: launch.Launcher) -> None:
    _drop_inheritance()
    lock = os.open("lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        launcher.lock_is_taken()
        return
    with contextlib.suppress(OSError):  # the pid is there for people, and the disk may be full
        os.ftruncate(lock, os.pwrite(lock, b"%d\n" % os.getpid(), 0))
    log = os.open(LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    if os.fstat(log).st_size > _LOG_BYTES:
        os.ftruncate(log, 0)
    os.dup2(log, 2)
    system = this_system()
    system.set_mark(None)
    server = Server(Supervisor(system, lock))
    launcher.ready()
    server.serve(launcher.settled)


def _drop_inheritance() -> None:
    """Undo what the client that happened to start us had set for itself."""
    # Jobs would inherit an ignored signal. One that has a handler gets its default action back in them.
    for number in signal.valid_signals():
        if number == signal.SIGHUP or signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for limit in (resource.RLIMIT_CPU, resource.RLIMIT_FSIZE):
        resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
    os.umask(0o077)


class Server:
    """Waits for clients, children and timers. A client that stalls holds up nobody."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._selector = selectors.DefaultSelector()
        self._clients: dict[socket.socket, float] = {}
        self._listener = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(SOCKET)
        self._listener.bind(SOCKET)
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._bell, ring = os.pipe()
        os.set_blocking(ring, False)
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector.register(self._bell, selectors.EVENT_READ)

    def serve(self, settled: Callable[[], None]) -> None:
        """Run until there is nothing to do. `settled` is called once all has gone well for a while."""
        active = time.monotonic()
        settled_at = active + _SETTLED_SECONDS
        while True:
            due = self._supervisor.step()
            now = time.monotonic()
            if now >= settled_at:
                settled()
                settled_at = math.inf
            for client in [
                client for client, since in self._clients.items() if now > since + _CLIENT_SECONDS
            ]:
                self._close(client)
            if self._clients or self._supervisor.busy:
                active = math.inf
            elif now >= (active := min(active, now)) + IDLE_SECONDS:
                break
            events = self._selector.select(
                max(0, min(due, settled_at, active + IDLE_SECONDS, now + 60) - now)
            )
            if any(key.fd == self._bell for key, _ in events):
                os.read(self._bell, 4096)
                self._supervisor.reap()
            for key, mask in events:
                if key.fileobj is self._listener:
                    self._accept()
                elif isinstance(key.fileobj, socket.socket):
                    self._talk(key.fileobj, key.data, mask)
        self._supervisor.compact()
        with contextlib.suppress(OSError):
            os.unlink(SOCKET)
        settled()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            client, _ = self._listener.accept()
            client.setblocking(False)
            self._clients[client] = time.monotonic()
            self._selector.register(client, selectors.EVENT_READ, bytearray())

    def _talk(self, client: socket.socket, buffer: bytearray, mask: int) -> None:
        try:
            if mask & selectors.EVENT_READ:
                while data := client.recv(1 << 16):
                    buffer += data
                buffer[:] = json.dumps(self._answer(buffer), separators=(",", ":")).encode()
                # The answer leaves after the next step, so the client notices if its request is fatal.
                self._selector.modify(client, selectors.EVENT_WRITE, buffer)
                return
            while buffer:
                del buffer[: client.send(buffer)]
        except BlockingIOError:
            return
        except OSError:
            pass
        self._close(client)

    def _answer(self, request: bytearray) -> tuple[str, object]:
        try:
            operation, arguments = json.loads(request)
            return "ok", getattr(self._supervisor, f"on_{operation}")(**arguments)
        except Refused as error:
            return "refused", str(error)
        except OSError as error:
            return "failed", error.strerror
        except Exception as error:  # one bad request must not take the queue down
            return "failed", repr(error)

    def _close(self, client: socket.socket) -> None:
        self._selector.unregister(client)
        del self._clients[client]
        client.close()
