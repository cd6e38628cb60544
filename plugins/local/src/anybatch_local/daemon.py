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
import sys
import time

from anybatch_local.processes import this_system
from anybatch_local.protocol import SOCKET, Refused
from anybatch_local.supervisor import Supervisor

IDLE_SECONDS = 3.0
_CLIENT_SECONDS = 120.0
_LOG_BYTES = 1 << 20


def main() -> None:
    """Serve the working folder. The first process exits once the supervisor is ready, or cannot be."""
    ready, report = os.pipe()
    if os.fork():
        os.close(report)
        os._exit(0 if os.read(ready, 1) else 1)
    # The two pipe ends took descriptors 3 and 4, which jobs are given. Keeping them taken means that
    # nothing that we hand to a job is overwritten on the way.
    os.setsid()
    _drop_inheritance()
    try:
        lock = os.open("lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.write(report, b".")
            return
        with contextlib.suppress(OSError):  # the pid is there for people, and the disk may be full
            os.ftruncate(lock, os.pwrite(lock, b"%d\n" % os.getpid(), 0))
        system = this_system()
        system.set_mark(None)
        server = Server(Supervisor(system, lock))
        log = os.open("supervisor.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except (OSError, Refused) as error:
        sys.exit(str(error))
    if os.fstat(log).st_size > _LOG_BYTES:
        os.ftruncate(log, 0)
    os.dup2(log, 2)
    os.write(report, b".")
    server.serve()


def _drop_inheritance() -> None:
    """Undo what the client that happened to start us had set for itself."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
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

    def serve(self) -> None:
        active = time.monotonic()
        while True:
            due = self._supervisor.step()
            now = time.monotonic()
            for client in [
                client for client, since in self._clients.items() if now > since + _CLIENT_SECONDS
            ]:
                self._close(client)
            if self._clients or self._supervisor.busy:
                active = math.inf
            elif now >= (active := min(active, now)) + IDLE_SECONDS:
                break
            events = self._selector.select(max(0, min(due, active + IDLE_SECONDS, now + 60) - now))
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
                self._selector.modify(client, selectors.EVENT_WRITE, buffer)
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
