"""Structured events on the standard `anybatch` logger. They cost nothing until it has a handler."""

import functools
import logging
from typing import Any

from anybatch._model.values import State, Status

_logger = logging.getLogger("anybatch")


@functools.cache
def _structured() -> Any:
    """The logger behind structlog, which writes an event as `key=value` pairs."""
    import structlog  # slow to import

    return structlog.wrap_logger(
        _logger,
        processors=[structlog.processors.KeyValueRenderer(key_order=["event"])],
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def enabled(level: int = logging.INFO) -> bool:
    """Whether an event of this level would reach a handler."""
    return _logger.isEnabledFor(level) and _logger.hasHandlers()


def event(name: str, /, level: int = logging.INFO, **details: object) -> None:
    """Log one event. Details must never hold the values of environment variables."""
    if enabled(level):
        _structured().log(level, name, **details)


@functools.cache
def unknown_state(word: str) -> Status:
    """The status for a state word that a backend does not know: still running. Logged once."""
    event("unknown_state", logging.WARNING, word=word)
    return Status(State.RUNNING, f"the scheduler says {word}")
