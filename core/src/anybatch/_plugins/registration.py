"""Registers a plugin with pluggy, which checks its hooks against the specifications."""

from typing import Any

import pluggy

from anybatch import hookspecs
from anybatch._plugins import discovery


def new_manager() -> pluggy.PluginManager:
    """Return a manager that knows our hooks and has no plugin yet. Each loaded backend has its own."""
    manager = pluggy.PluginManager("anybatch")
    manager.add_hookspecs(hookspecs)
    return manager


def register(
    manager: pluggy.PluginManager, plugin: object, name: str, point: Any
) -> list[tuple[str, pluggy.HookImpl]]:
    """Register the plugin from this entry point, and return each of its hooks with its implementation.

    Raises:
        BrokenPlugin: A hook or an argument is not in the specifications.
    """
    try:
        manager.register(plugin, name)
        manager.check_pending()
    except (pluggy.PluginValidationError, ValueError) as error:
        manager.unregister(name=name)
        raise discovery.broken(point, " ".join(str(error).split())) from None
    return [
        (caller.name, implementation)
        for caller in manager.get_hookcallers(plugin) or []
        for implementation in caller.get_hookimpls()
        if implementation.plugin is plugin
    ]
