"""The errors that anybatch raises. Each message names the cause and, where there is one, the fix."""

from collections.abc import Iterable


class AnybatchError(Exception):
    """The base of every anybatch error."""


class SpecError(AnybatchError, ValueError):
    """A job is described wrongly, or asks for something that the backend cannot express."""


class ConfigError(AnybatchError):
    """The configuration, a plugin, or a folder that anybatch needs is at fault."""


class RejectedError(AnybatchError):
    """The scheduler or a site policy refused for good. The message is in their own words."""


class QueueFullError(AnybatchError):
    """A submit limit was reached and nothing was submitted. Fewer jobs may fit, now or later."""


class UnavailableError(AnybatchError):
    """The scheduler gave no answer, or one that cannot be read. The outcome is unknown."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them."""
    import difflib

    names = sorted(known)
    if close := difflib.get_close_matches(word, names, n=1):
        return f"; did you mean {close[0]!r}?"
    return f"; choose from {', '.join(names)}" if names else ""
