"""Keeps the HTTP servers of the scheduler and the workers to whoever has the cluster's token.

Loopback is open to every user of a machine, and TLS guards only Dask's own protocol. The token comes in the
query. The answer sets it as a cookie, which the page's links, scripts and WebSocket then carry.

Workers run the text of this file, so it must not import anybatch.
"""

import hashlib
import hmac
from typing import Any

from distributed import WorkerPlugin
from tornado.web import RequestHandler

_REFUSAL = "This Dask cluster is private. Its owner opens cluster.dashboard_link, with the ?token= in it.\n"


def require_token(application: Any, token: str) -> None:
    """Refuse every request without the token, whatever its route, also for routes that are added later."""
    find_handler = application.find_handler
    # A browser shares cookies among the ports of a host, so each cluster needs a name of its own.
    cookie_name = f"dask-{hashlib.sha256(token.encode()).hexdigest()[:8]}"

    def is_token(given: bytes) -> bool:
        return hmac.compare_digest(given, token.encode())

    def find_guarded_handler(request: Any, **options: Any) -> Any:
        if any(is_token(given) for given in request.query_arguments.get("token", ())):
            _add_cookie(request.connection, f"{cookie_name}={token}; Path=/; HttpOnly; SameSite=Lax")
            return find_handler(request, **options)
        cookie = request.cookies.get(cookie_name)
        if cookie is not None and is_token(cookie.value.encode()):
            return find_handler(request, **options)
        return application.get_handler_delegate(request, _Refusal)

    application.find_handler = find_guarded_handler


def _add_cookie(connection: Any, cookie: str) -> None:
    """Set a cookie in this one answer. The handler that writes it is Dask's or Bokeh's."""
    write_headers = connection.write_headers

    def write_with_cookie(start_line: Any, headers: Any, chunk: bytes | None = None) -> Any:
        headers.add("Set-Cookie", cookie)
        return write_headers(start_line, headers, chunk)

    connection.write_headers = write_with_cookie


class _Refusal(RequestHandler):
    def prepare(self) -> None:
        self.set_status(403)
        self.set_header("Content-Type", "text/plain")
        self.finish(_REFUSAL)

    def _log(self) -> None:
        """Tornado would print a warning in the owner's terminal for each of a stranger's requests."""


class ForWorkers(WorkerPlugin):
    """Guards a worker's server, before its first task."""

    def __init__(self, token: str) -> None:
        self._token = token

    def setup(self, worker: Any) -> None:
        require_token(worker.http_application, self._token)
