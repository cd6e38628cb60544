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
from anybatch_dask import _network, _restarts, _tls_errors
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
    ip: str, security: Security, options: Mapping[str, Any], cleanup: contextlib.AsyncExitStack
) -> Scheduler:
    """Start a scheduler, which `cleanup` will close."""
    encrypted = options["protocol"] == "tls"
    if encrypted:
        _tls_errors.isolate()
    try:
        scheduler = Scheduler(host=_network.bracketed(ip), security=security, **options)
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
        # Unpickling calls `eval` with these globals. `exec` defines the class in them and returns `None`, so
        # the value is what follows `or`. It has to be one expression, since a pickle can only make calls.
        names = {"__name__": self._module.__name__, "source": inspect.getsource(self._module)}
        return eval, (f"exec(source) or {self._class_name}()", names)


def dashboard_link(scheduler: Scheduler) -> str:
    """Return the dashboard's URL. One that listens everywhere is reached by the scheduler's address."""
    server: Any = scheduler.http_server
    host = scheduler.ip if server.address in ("0.0.0.0", "::") else server.address
    return str(format_dashboard_link(_network.bracketed(host), server.port))


class OnClose(SchedulerPlugin):
    """Calls back when the scheduler closes."""

    def __init__(self, callback: Callable[[], object]) -> None:
        self._callback = callback

    async def before_close(self) -> None:
        self._callback()
