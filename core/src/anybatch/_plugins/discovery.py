"""Finds plugins through entry points, and imports each so that a broken one harms no other."""

import os
import sys
import threading
from dataclasses import dataclass
from typing import Any

from anybatch import _config
from anybatch.errors import ConfigError

# The entry point groups.
BACKENDS = "anybatch.backends"
POLICIES = "anybatch.policies"
COMMANDS = "anybatch.commands"
REMOTE = "anybatch.remote"

FALLBACK = "local"  # the backend to use where no scheduler is found

_load_lock = threading.RLock()  # guards stevedore's cache; a plugin may load another as it is imported


class BrokenPlugin(ConfigError):
    """An installed plugin cannot be used.

    Attributes:
        problem: The message without its advice, for a caller that gives its own.
    """

    def __init__(self, message: str, problem: str | None = None) -> None:
        super().__init__(message)
        self.problem = problem or message


@dataclass(frozen=True)
class _NameClash:
    """Stands in for an entry point whose name two distributions claim, so that neither wins unnoticed."""

    name: str
    group: str
    value: str
    dist: Any
    rival: Any


def entry_points(group: str) -> dict[str, Any]:
    """Return the installed entry points of a group, by name. Nothing is imported."""
    from importlib import metadata  # slow to import, and not every command needs it

    if group == POLICIES:  # last, so that a site's packages replace none of the user's
        sys.path += [folder for folder in policy_folders() if folder not in sys.path]
    found: dict[str, Any] = {}
    for point in metadata.entry_points(group=group):
        first = found.setdefault(point.name, point)
        if first.value != point.value:
            found[point.name] = _NameClash(point.name, group, first.value, first.dist, rival=point)
    return found


def policy_folders() -> list[str]:
    """Those of the sites that have one."""
    folders = (str(folder / "policies") for folder in _config.site_folders())
    return [folder for folder in folders if os.path.isdir(folder)]


def load(point: Any) -> Any:
    """Import and return the object that an entry point names.

    Raises:
        BrokenPlugin: The import failed, or two distributions claim the name.
    """
    from stevedore import ExtensionManager, NamedExtensionManager

    if isinstance(point, _NameClash):
        owners = f"{_distribution(point)} and {_distribution(point.rival)}"
        raise broken(point, f"both {owners} offer one of that name")
    failures: list[BaseException] = []
    with _load_lock:
        # Hand stevedore the entry point that we found: its own disk cache can hide a fresh install.
        ExtensionManager.ENTRY_POINT_CACHE[point.group] = [point]
        try:
            manager: Any = NamedExtensionManager(
                point.group,
                [point.name],
                on_load_failure_callback=lambda _manager, _point, error: failures.append(error),
            )
            if not failures:
                return manager[point.name].plugin
        except (AssertionError, SystemExit) as error:  # these escape the callback
            failures.append(error)
        finally:
            del ExtensionManager.ENTRY_POINT_CACHE[point.group]
    raise broken(point, failures[0]) from failures[0]


def broken(point: Any, cause: BaseException | str) -> BrokenPlugin:
    """Return the error for a plugin that cannot be used."""
    if not isinstance(cause, str):
        cause = f"{type(cause).__name__}: {cause}"
    problem = f"the plugin {point.name!r} ({point.group}) cannot be loaded: {cause}"
    return BrokenPlugin(f"{problem}. Repair or uninstall {_distribution(point)}", problem)


def _distribution(point: Any) -> str:
    return str(point.dist.name if point.dist else point.value)
