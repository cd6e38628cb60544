"""Sets up the Dask scheduler that runs in this process."""

# mypy: allow-untyped-calls

import contextlib
import inspect
import pickle
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from distributed import Scheduler, SchedulerPlugin, Security
from distributed.utils import format_dashboard_link

from anybatch import SpecError
from anybatch_dask import network, restarts, tls_errors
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
    encrypted = arguments["protocol"] == "tls"
    if encrypted:
        tls_errors.isolate()
    try:
        scheduler = Scheduler(host=network.bracketed(ip), security=security, **arguments)
        cleanup.push_async_callback(scheduler.close)
        await scheduler
    except (OSError, RuntimeError) as error:
        cause = error.__cause__ or error
        raise SpecError(
            f"the Dask scheduler cannot start on {ip}, port {arguments['port']}: {cause}"
        ) from error
    if encrypted:
        await _send_to_nodes(scheduler, "anybatch-tls", tls_errors)
    await _send_to_nodes(scheduler, "anybatch-restarts", restarts)
    return scheduler


async def _send_to_nodes(scheduler: Scheduler, name: str, module: ModuleType) -> None:
    """Have each worker and nanny that connects run the module's plugin, `ForWorkers` or `ForNannies`."""
    for_workers = pickle.dumps(_AsSource(module, "ForWorkers"))
    for_nannies = pickle.dumps(_AsSource(module, "ForNannies"))
    await scheduler.register_worker_plugin(None, for_workers, name, idempotent=True)
    await scheduler.register_nanny_plugin(None, for_nannies, name, idempotent=True)


class _AsSource:
    """Unpickles as a new instance of a class, from the text of its module.

    Nodes need not have anybatch, and pickled code would tie them to this version of Python.
    """

    def __init__(self, module: ModuleType, class_name: str) -> None:
        self._module, self._class_name = module, class_name

    def __reduce__(self) -> tuple[Any, ...]:
        names = {"__name__": self._module.__name__, "source": inspect.getsource(self._module)}
        return eval, (f"exec(source) or {self._class_name}()", names)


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
