"""The `anybatch` program and `python -m anybatch`, which is also how the keeper is started."""

import contextlib
import gc
import sys
from collections.abc import Iterator, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anybatch._engine.loop import Loop


def _quiet_after_ctrl_c(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Python then ends by the signal itself. After a mere exit with 130, a shell's loop would carry on."""
    if not issubclass(kind, KeyboardInterrupt):
        sys.__excepthook__(kind, error, trace)


def _keepers_loop(backend: str, overrides: Mapping[str, Any]) -> "Loop":
    from anybatch._client.context import Context

    context = Context(backend, None, overrides)
    context.cluster()  # a backend that cannot be loaded fails the start, while somebody still listens
    return context.loop


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """What is imported stays for good, so the garbage collector need not look at it, now or at the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main() -> None:
    """Run a command, or the keeper."""
    sys.excepthook = _quiet_after_ctrl_c  # before the imports, which take most of a short command's time
    if sys.argv[1:2] == ["--exec"]:  # as `python -c`, for a remote client that knows only this program
        del sys.argv[:2]
        exec(sys.argv[0], {"__name__": "__main__"})
        return
    with _without_collecting():
        from anybatch._engine import keeper

    if sys.argv[1:] == keeper.ARGUMENTS:
        with _without_collecting():
            from anybatch._engine import keeper_process

        keeper_process.serve(_keepers_loop)
    else:
        with _without_collecting():
            from anybatch.cli._main import exit_or_interrupt

        exit_or_interrupt()


if __name__ == "__main__":
    main()
