"""Sets up the Dask scheduler that runs in this process."""

# mypy: allow-untyped-calls

import contextlib
import inspect
import math
from collections.abc import Awaitable, Callable, Mapping
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from distributed import Scheduler, SchedulerPlugin, Security
from distributed.utils import format_dashboard_link

from anybatch import SpecError
from anybatch_dask import _http, _network, _node_plugins, _restarts, _tls_errors
from anybatch_dask._options import whole_number

_MAX_PORT = 65535
_SET_BY_CLUSTER = ("host", "interface", "port", "protocol", "security", "dashboard_address")


def arguments(port: int, dashboard_address: str | None, user_options: Mapping[str, Any]) -> dict[str, Any]:
    """Check and return the scheduler's arguments, as far as they are known before the start."""
    for key in user_options:
        if key in _SET_BY_CLUSTER:
            raise SpecError(f"scheduler_options cannot hold {key!r}: it is set by Cluster's own arguments")
        if key not in inspect.signature(Scheduler).parameters:
            raise SpecError(f"scheduler_options holds {key!r}, which distributed.Scheduler does not take")
    return {
        "port": whole_number(port, "port", minimum=0, maximum=_MAX_PORT),
        "dashboard": dashboard_address is not None,
        # Given no address, the scheduler would serve HTTP to the network even with no dashboard.
        "dashboard_address": dashboard_address or f"{_network.LOOPBACK}:0",
        **user_options,
    }


async def start(
    ip: str, security: Security, token: str, options: Mapping[str, Any], cleanup: contextlib.AsyncExitStack
) -> Scheduler:
    """Start a scheduler, which `cleanup` will close. Its HTTP server and the workers' ask for `token`."""
    encrypted = options["protocol"] == "tls"
    if encrypted:
        _tls_errors.isolate()
    try:
        scheduler = Scheduler(host=_network.bracketed(ip), security=security, **options)
        scheduler.idle_since = math.inf  # until `start_idle_clock`
        _http.require_token(scheduler.http_application, token)  # before the loop can serve a request
        cleanup.push_async_callback(scheduler.close)
        await scheduler
    except (OSError, RuntimeError) as error:
        cause = error.__cause__ or error
        raise SpecError(
            f"the Dask scheduler cannot start on {ip}, port {options['port']}: {cause}"
        ) from error
    if encrypted:
        await _send_to_nodes(scheduler, "anybatch-tls", _tls_errors)
    await _send_to_nodes(scheduler, "anybatch-restarts", _restarts)
    guard = _node_plugins.pickled(_http, "ForWorkers", token=token)
    await scheduler.register_worker_plugin(None, guard, "anybatch-http", idempotent=True)
    return scheduler


def start_idle_clock(scheduler: Scheduler) -> None:
    """Count `idle_timeout` from now. A slow first submit must not use it up before any work can be given."""
    scheduler.idle_since = None


async def _send_to_nodes(scheduler: Scheduler, name: str, module: ModuleType) -> None:
    """Have each worker and nanny that connects run the module's plugin, `ForWorkers` or `ForNannies`."""
    for_workers = _node_plugins.pickled(module, "ForWorkers")
    for_nannies = _node_plugins.pickled(module, "ForNannies")
    await scheduler.register_worker_plugin(None, for_workers, name, idempotent=True)
    await scheduler.register_nanny_plugin(None, for_nannies, name, idempotent=True)


def dashboard_link(scheduler: Scheduler, token: str) -> str:
    """Return the dashboard's URL. One that listens everywhere is reached by the scheduler's address."""
    server: Any = scheduler.http_server
    host = scheduler.ip if server.address in ("0.0.0.0", "::") else server.address
    link = urlsplit(str(format_dashboard_link(_network.bracketed(host), server.port)))
    query = f"{link.query}&token={token}" if link.query else f"token={token}"
    return link._replace(query=query).geturl()


class Callbacks(SchedulerPlugin):
    """Calls back when the scheduler closes, and when a client restarts the workers."""

    def __init__(self, on_close: Callable[[], Awaitable[None]], on_restart: Callable[[], object]) -> None:
        self._on_close = on_close
        self._on_restart = on_restart

    async def before_close(self) -> None:
        await self._on_close()

    def restart(self, scheduler: Scheduler) -> None:
        self._on_restart()
