"""The errors that anybatch raises. Each message names the cause and, where there is one, the fix."""

from collections.abc import Iterable


class AnybatchError(Exception):
    """The base of every anybatch error."""


class SpecError(AnybatchError, ValueError):
    """A job is described wrongly, or asks for something that the backend cannot express."""


class ConfigError(AnybatchError):
    """Something that a person must mend: the configuration, a plugin, a folder, or an expired login."""


class RejectedError(AnybatchError):
    """The scheduler or a site policy refused for good. The message is in their own words."""


class UnknownParentError(RejectedError):
    """The scheduler refused `Batch.after`, as when it has forgotten a parent. Nothing was submitted.

    The client then waits for the parents itself, and submits the jobs again without `after`.
    """


class QueueFullError(AnybatchError):
    """A submit limit was reached and nothing was submitted. Fewer jobs may fit, now or later."""


class QueueClosedError(QueueFullError):
    """No such job is taken for now, as in a drained partition. Nothing was submitted, and fewer won't do."""


class ArrayTooLargeError(QueueFullError):
    """The array is larger than its queue allows. Nothing was submitted, and smaller arrays will do."""


class UnavailableError(AnybatchError):
    """The scheduler gave no answer that can be used. The outcome is unknown."""


class UnreadableError(UnavailableError):
    """The scheduler answered, and the backend cannot read it. If that lasts, the backend is at fault."""


class BackendFault(AnybatchError):
    """A hook broke its contract, so the outcome is unknown. Only the core raises it, and it is not public."""


def suggest(word: str, known: Iterable[str], *, strict: bool = False) -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them.

    Pass `strict` where people bring other tools' words, and not only typing errors. A loose match
    would then mislead: `cores` is not `nodes`, `cmd` is not `cwd`, and `ls` is not `logs`.
    """
    import difflib

    names = sorted(known)
    similarity = 0.7 if strict else 0.6
    if close := difflib.get_close_matches(word, names, n=1, cutoff=similarity):
        return f"; did you mean {close[0]!r}?"
    return f"; choose from {', '.join(names)}" if names else ""
