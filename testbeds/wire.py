"""The network between a laptop and a login node: a relay on loopback that can be slow, cut or down."""

import contextlib
import queue
import socket
import threading
import time

_CHUNK_BYTES = 1 << 16
_CHUNKS_IN_FLIGHT = 256


class Wire:
    """Each connection to `port` leads to `target`.

    Attributes:
        port: Where it listens.
        target: The port that new connections lead to, or `None` while the network is down.
        sent: The bytes that have gone towards the cluster.
        received: Those that have come from it.
        cut_after: It cuts every connection once so many more bytes have passed.
    """

    def __init__(self, target, round_trip=0.0):
        self.target = target
        self.round_trip = round_trip
        self.sent = self.received = self.cuts = 0
        self.cut_after = None
        self._sockets = set()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
        self.cut()

    def cut(self):
        """End every connection. What is in flight is lost."""
        self.cuts += bool(self._sockets)
        for each in list(self._sockets):
            self._drop(each)

    def _drop(self, each):
        self._sockets.discard(each)
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self._server.accept()[0]:
                threading.Thread(target=self._connect, args=[near, self.target], daemon=True).start()

    def _connect(self, near, target):
        with near, contextlib.suppress(OSError):
            if target is None:
                return
            with socket.create_connection(("127.0.0.1", target)) as far:
                for each in (near, far):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.add(each)
                back = threading.Thread(target=self._carry, args=[far, near, "received"], daemon=True)
                back.start()
                self._carry(near, far, "sent")
                back.join()

    def _carry(self, source, target, counter):
        in_flight = queue.Queue(_CHUNKS_IN_FLIGHT)
        deliverer = threading.Thread(target=self._deliver, args=[in_flight, target], daemon=True)
        deliverer.start()
        with contextlib.suppress(OSError):
            while data := source.recv(_CHUNK_BYTES):
                setattr(self, counter, getattr(self, counter) + len(data))
                if (left := self.cut_after) is not None:
                    self.cut_after = left - len(data) if left > len(data) else None
                    if left <= len(data):
                        self.cut()
                in_flight.put((time.monotonic() + self.round_trip / 2, data))
        in_flight.put(None)
        deliverer.join()
        self._drop(source)
        self._drop(target)

    def _deliver(self, in_flight, target):
        for due, data in iter(in_flight.get, None):
            time.sleep(max(0, due - time.monotonic()))
            with contextlib.suppress(OSError):
                target.sendall(data)
