"""The checks of the conformance kit.

Each public coroutine of the modules below is a check. Its name, behind `test_hooks_`, `test_client_` or
`test_workers_`, is the test's name, and its docstring is the promise that a failure quotes.
docs/conformance.md lists both.
"""

import dataclasses
import inspect
from collections.abc import Awaitable, Callable, Iterator
from types import ModuleType
from typing import Any

from anybatch.testing._checks import client, hooks, workers
from anybatch.testing._context.check import CheckContext
from anybatch.testing._context.client import ClientContext
from anybatch.testing._context.hooks import HookContext
from anybatch.testing._context.workers import WorkerContext


@dataclasses.dataclass(frozen=True)
class Check:
    """One check, and the kind of context that it takes."""

    run: Callable[[Any], Awaitable[None]]
    context_class: type[CheckContext]


def _coroutines(modules: tuple[ModuleType, ...]) -> Iterator[Callable[[Any], Awaitable[None]]]:
    for module in modules:
        for name, value in vars(module).items():
            if inspect.iscoroutinefunction(value) and not name.startswith("_"):
                yield value


CHECKS = {
    **{f"test_hooks_{run.__name__}": Check(run, HookContext) for run in _coroutines(hooks.MODULES)},
    **{f"test_client_{run.__name__}": Check(run, ClientContext) for run in _coroutines(client.MODULES)},
    **{f"test_workers_{run.__name__}": Check(run, WorkerContext) for run in workers.REPEATED},
    **{f"test_workers_{run.__name__}": Check(run, ClientContext) for run in _coroutines((workers,))},
}
"""Every check by its test's name, in the order in which they run."""
