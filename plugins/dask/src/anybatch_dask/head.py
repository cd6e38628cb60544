"""Sets up the Dask scheduler that runs in this process."""

# mypy: allow-untyped-calls

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from distributed import Scheduler, SchedulerPlugin, Security
from distributed.utils import format_dashboard_link

from anybatch import SpecError
from anybatch_dask import network
from anybatch_dask.recipe import whole

_OURS = ("host", "interface", "port", "protocol", "security", "dashboard_address")


def options(port: int, dashboard_address: str | None, further: Mapping[str, Any]) -> dict[str, Any]:
    """The scheduler's arguments, checked."""
    for key in further:
        if key in _OURS:
            raise SpecError(f"scheduler_options cannot hold {key!r}: it is set by Cluster's own arguments")
        if key not in inspect.signature(Scheduler).parameters:
            raise SpecError(f"scheduler_options holds {key!r}, which distributed.Scheduler does not take")
    return {
        "port": whole(port, "port", 0, 65535),
        "dashboard": dashboard_address is not None,
        # Given no address, the scheduler would serve HTTP to the network even with no dashboard.
        "dashboard_address": dashboard_address or f"{network.LOOPBACK}:0",
        **further,
    }


async def start(
    ip: str, security: Security, arguments: Mapping[str, Any], cleanup: contextlib.AsyncExitStack
) -> Scheduler:
    """A running scheduler, which `cleanup` closes."""
    try:
        scheduler = Scheduler(host=network.bracketed(ip), security=security, **arguments)
        cleanup.push_async_callback(scheduler.close)
        await scheduler
    except (OSError, RuntimeError) as error:
        cause = error.__cause__ or error
        raise SpecError(
            f"the Dask scheduler cannot start on {ip}, port {arguments['port']}: {cause}"
        ) from error
    return scheduler


def dashboard_link(scheduler: Scheduler) -> str:
    server: Any = scheduler.http_server
    host = scheduler.ip if server.address in ("0.0.0.0", "::") else server.address
    return str(format_dashboard_link(network.bracketed(host), server.port))


class Farewell(SchedulerPlugin):
    """Calls back when the scheduler closes."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    async def before_close(self) -> None:
        self._callback()
