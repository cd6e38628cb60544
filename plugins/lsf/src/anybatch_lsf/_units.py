"""LSF's units of memory."""

import re

KB = 1024
MB = 1024 * KB

_PREFIXES = "KMGTPEZ"


def unit_bytes(unit: str) -> int | None:
    """Return the size of `"MB"`, `"g"` and the like, or `None` if that is no unit."""
    match = re.fullmatch(f"([{_PREFIXES}])B?", unit.upper())
    if not match:
        return None
    return int(KB ** (_PREFIXES.index(match[1]) + 1))
