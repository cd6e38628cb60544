"""The settings that a process hands to its children, and that they cannot take back."""

import os
import resource

Restrictions = dict[str, int]  # a higher number is stricter

_NO_LIMIT = 2**63
_LIMITS = sorted(name for name in dir(resource) if name.startswith("RLIMIT_"))


def of_this_process() -> Restrictions:
    """Return the niceness and the hard limits."""
    restrictions = {"nice": os.getpriority(os.PRIO_PROCESS, 0)}
    for name in _LIMITS:
        _soft, hard = resource.getrlimit(getattr(resource, name))
        restrictions[name] = -(_NO_LIMIT if hard == resource.RLIM_INFINITY else hard)
    return restrictions


def is_freer(first: Restrictions, second: Restrictions) -> bool:
    """Return True if `first` is stricter in nothing, and less strict in something."""
    gains = [second[name] - first[name] for name in first.keys() & second.keys()]
    return min(gains) >= 0 and max(gains) > 0
