"""Keeps the error of one TLS connection from closing all the others of its thread.

OpenSSL has one queue of errors for each thread. When a peer has gone, new releases put the failed write's
EPIPE there, and Python leaves it in (python/cpython#148594). From then on, every connection that merely
has to wait for data reports that error, and Tornado closes it. `ssl.OP_IGNORE_UNEXPECTED_EOF` removes only
one of the ways to such a write.

Workers and nannies run the text of this file, so it must not import anybatch.
"""

import contextlib
import functools
import ssl
from collections.abc import Callable
from typing import Any

from distributed import NannyPlugin, WorkerPlugin
from tornado.iostream import SSLIOStream


def isolate() -> None:
    """Have this process's TLS streams believe a system error only if it recurs with the queue empty."""
    for name in ("read_from_fd", "write_to_fd"):
        method = getattr(SSLIOStream, name)
        if not hasattr(method, "anybatch_isolated"):
            setattr(SSLIOStream, name, _with_one_retry(method))


def _with_one_retry(method: Callable[[SSLIOStream, Any], Any]) -> Callable[[SSLIOStream, Any], Any]:
    @functools.wraps(method)
    def call(stream: SSLIOStream, buffer: Any) -> Any:
        try:
            return method(stream, buffer)
        except ssl.SSLError:  # an error of TLS itself, such as a bad certificate, is final
            raise
        except OSError:
            _clear_error_queue()
            return method(stream, buffer)
        finally:
            del buffer  # a traceback that held this view would keep Tornado from resizing its buffer

    call.anybatch_isolated = True  # type: ignore[attr-defined]
    return call


def _clear_error_queue() -> None:
    """Python has no call for this, but does it whenever it raises an `SSLError`."""
    with contextlib.suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no-such-cipher")


class ForWorkers(WorkerPlugin):
    """Calls `isolate` in a worker."""

    def setup(self, worker: object) -> None:
        isolate()


class ForNannies(NannyPlugin):
    """Calls `isolate` in a nanny."""

    def setup(self, nanny: object) -> None:
        isolate()
