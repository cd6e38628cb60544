"""An error as a header, and back."""

import anybatch
from anybatch_remote._wire.frames import Header

_BUILT_IN: dict[str, type[Exception]] = {"TimeoutError": TimeoutError, "TypeError": TypeError}


def describe(error: Exception) -> Header:
    for kind in type(error).__mro__:
        if kind.__name__ in _BUILT_IN or (
            kind.__name__ in anybatch.__all__ and issubclass(kind, anybatch.AnybatchError)
        ):
            return {"error": kind.__name__, "message": str(error)}
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return {"error": "ConfigError", "message": f"on the remote, {place}{error.strerror or error}"}
    return {"error": "AnybatchError", "message": f"the remote stopped on an unexpected {error!r:.300}"}


def revive(header: Header) -> Exception:
    name, message = str(header["error"]), str(header["message"])
    kind = _BUILT_IN.get(name) or getattr(anybatch, name, None)
    is_error = isinstance(kind, type) and issubclass(kind, Exception)
    error: Exception = kind(message) if kind and is_error else anybatch.AnybatchError(message)
    return error
