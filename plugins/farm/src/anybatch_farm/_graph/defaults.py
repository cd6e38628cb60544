"""Lays a job's own fields over the defaults."""

from collections.abc import Mapping
from typing import Any

_ADDITIVE_FIELDS = ("env", "setup", "native")


def with_defaults(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the two. `own` wins, except that `env`, `setup` and `native` add up, as in the configuration."""
    fields = {**defaults, **own}
    for name in _ADDITIVE_FIELDS:
        if name in defaults and name in own:
            fields[name] = _add(_text_as_list(defaults[name]), _text_as_list(own[name]))
    return fields


def _text_as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _add(default: Any, own: Any) -> Any:
    """Merge tables key by key, and join lists. Any other value replaces the default."""
    if isinstance(default, Mapping) and isinstance(own, Mapping):
        merged = dict(default)
        for key, value in own.items():
            merged[key] = _add(default[key], value) if key in default else value
        return merged
    if isinstance(default, list | tuple) and isinstance(own, list | tuple):
        return [*default, *own]
    return own
