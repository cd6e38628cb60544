"""The state of the caller's interpreter that a worker of a process pool would have too."""

import logging
import pickle
import re
import sys
import warnings
from typing import Any, TypedDict

_Handler = tuple[bool, int, str | None, str | None, str]  # to stdout, level, format, date format, style
_Filter = tuple[Any, str, str, str, str, int]  # action, message, the category's module and name, module, line
_STYLES = {logging.StrFormatStyle: "{", logging.StringTemplateStyle: "$"}


class Settings(TypedDict):
    """Built-in types alone.

    Attributes:
        script: The script's `__file__`. A notebook has none.
        package: Its `__package__`, under `python -m`.
        loggers: By name: the level, whether it propagates, and its handlers for streams and files.
        decimal_context: That of the thread that submits, pickled.
    """

    script: str | None
    package: str | None
    argv: list[str]
    recursion_limit: int
    start_method: str | None
    loggers: dict[str, tuple[int, bool, list[_Handler]]]
    warning_filters: list[_Filter]
    decimal_context: bytes | None


def capture(start_method: str | None) -> Settings:
    """Those of this process."""
    main = vars(sys.modules["__main__"])
    if start_method is None and "multiprocessing" in sys.modules:
        start_method = sys.modules["multiprocessing"].get_start_method(allow_none=True)
    loggers = {}
    for name, logger in {"": logging.root, **logging.root.manager.loggerDict}.items():
        if isinstance(logger, logging.Logger):
            handlers = [
                _describe(each) for each in logger.handlers if isinstance(each, logging.StreamHandler)
            ]
            if handlers or logger.level:
                loggers[name] = (int(logger.level), bool(logger.propagate), handlers)
    return Settings(
        script=main.get("__file__"),
        package=main.get("__package__"),
        argv=[str(word) for word in sys.argv],
        recursion_limit=sys.getrecursionlimit(),
        start_method=start_method,
        loggers=loggers,
        warning_filters=[
            (action, _pattern(message), category.__module__, category.__name__, _pattern(module), line)
            for action, message, category, module, line in warnings.filters
            if isinstance(category, type)
        ],
        decimal_context=_decimal_context(),
    )


def _decimal_context() -> bytes | None:
    """Without its flags, which any arithmetic changes."""
    if (decimal := sys.modules.get("decimal")) is None:
        return None
    context = decimal.getcontext().copy()
    context.clear_flags()
    return pickle.dumps(context)


def _pattern(matcher: re.Pattern[str] | str | None) -> str:
    """Python's own filters have plain text in the place of a pattern."""
    if isinstance(matcher, str):
        return f"{re.escape(matcher)}$"
    return matcher.pattern if matcher else ""


def _describe(handler: logging.Handler) -> _Handler:
    to_stdout = getattr(handler, "stream", None) is sys.stdout
    formatter = handler.formatter
    if type(formatter) is not logging.Formatter:  # the format of a subclass may need that subclass
        return to_stdout, int(handler.level), None, None, "%"
    style = _STYLES.get(type(formatter._style), "%")
    return to_stdout, int(handler.level), formatter._fmt, formatter.datefmt, style


def apply_before_imports(settings: Settings) -> None:
    sys.argv = settings["argv"]
    sys.setrecursionlimit(settings["recursion_limit"])


def apply_after_imports(settings: Settings) -> None:
    """What a module sets up as it is imported is not set up twice."""
    for name, (level, propagate, handlers) in settings["loggers"].items():
        logger = logging.getLogger(name)
        logger.setLevel(level)
        logger.propagate = propagate
        if not any(isinstance(each, logging.StreamHandler) for each in logger.handlers):
            _add_handlers(logger, handlers)
    for action, message, home, name, module, line in reversed(settings["warning_filters"]):
        if category := getattr(sys.modules.get(home), name, None):  # no package is imported for its filter
            warnings.filterwarnings(action, message, category, module, line)
    if settings["decimal_context"]:
        import decimal

        decimal.setcontext(pickle.loads(settings["decimal_context"]))
    if settings["start_method"]:
        import multiprocessing

        multiprocessing.set_start_method(settings["start_method"], force=True)


def _add_handlers(logger: logging.Logger, handlers: list[_Handler]) -> None:
    """Records for a file go to stderr, since many nodes that append to one file would lose some."""
    most_verbose_last = sorted(handlers, key=lambda handler: -handler[1])
    one_for_each_stream = {handler[0]: handler for handler in most_verbose_last}
    for to_stdout, level, text, date_format, style in one_for_each_stream.values():
        handler = logging.StreamHandler(sys.stdout if to_stdout else sys.stderr)
        handler.setLevel(level)
        handler.setFormatter(logging.Formatter(text, date_format, style, validate=False))  # type: ignore[arg-type]
        logger.addHandler(handler)
