"""The farm's own errors."""

from anybatch import SpecError


class LineError(SpecError):
    """A fault in a file, whose message starts with its place, as in `line 3: ...`."""
