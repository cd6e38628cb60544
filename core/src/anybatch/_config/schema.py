"""The keys that the configuration may hold, and the check for each.

The keys of `[defaults]` and `[limits]` follow from the fields of a job. A backend's own options pass
unchecked here, and are checked against its constructor when it is loaded.
"""

import contextlib
import getpass
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from anybatch._model import checks, launchers
from anybatch._model.declaration import Field
from anybatch._model.spec import FIELDS, normalise, suggest_field
from anybatch._model.units import parse_duration
from anybatch.errors import SpecError, suggest

Key = tuple[str, ...]
"""A setting's dotted name, split: `("scheduler", "poll_interval")`."""

ANY_KEY = "*"

_VARIABLE = re.compile(r"\$(?:(?P<bare>[A-Z_][A-Z0-9_]*)\b|\{(?P<braced>\w+)\})")
_RATE = re.compile(r"(?P<count>[0-9]{1,9}(?:\.[0-9]+)?)(?: ?/ ?(?P<unit>s|m|h|sec|min|hour))?")
_SECONDS_IN = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hour": 3600}


def _variable_value(variable: str, key: str) -> str:
    """The value of a variable that a path uses. `$USER` works also where it is not set, as under cron."""
    value = os.environ.get(variable)
    if not value and variable == "USER":
        with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
            value = getpass.getuser()
    if not value:
        raise SpecError(f"{key} uses ${variable}, which is not set: set it, or write the path out")
    return value


def _expand(value: Any, key: str) -> str:
    """A path, with `~` and variables replaced. In a `Path` object, a `$` is part of a name."""
    path = checks.path(value, key)
    if not isinstance(value, os.PathLike):
        path = _VARIABLE.sub(lambda match: _variable_value(match["bare"] or match["braced"], key), path)
    path = os.path.expanduser(path)
    if path.startswith("~"):
        home = path.partition("/")[0]
        raise SpecError(f"{key} starts with {home!r:.60}, and no such home is known: write the path out")
    return path


def _path(value: Any, key: str) -> Path:
    return Path(_expand(value, key))


def _rate(value: Any, key: str) -> float:
    """Submissions per second, from a number or from text like `"30/m"`."""
    match = _RATE.fullmatch(str(value))
    if not match or float(match["count"]) == 0:
        raise SpecError(f"{key} is submissions per second, or like '30/m', not {value!r}")
    return float(match["count"]) / _SECONDS_IN[match["unit"] or "s"]


def _remote(value: Any, key: str) -> str:
    """Empty for this host. It becomes a program's argument, so it must not look like an option."""
    if not isinstance(value, str) or not value.isprintable() or value.startswith("-") or " " in value:
        raise SpecError(f"{key} takes a host, such as me@login.example.org, not {value!r:.60}")
    return value


def _unchecked(value: Any, key: str) -> Any:
    return value


def _default_check(field: Field) -> checks.Check:
    """The check for a job's field under `[defaults]`."""
    if field.expanded:
        return lambda value, key: field.check(_expand(value, key), key)
    return field.check


_count = checks.whole(1, 10**9)
_DEFAULTS = {name: _default_check(field) for name, field in FIELDS.items() if field.configurable}
_LIMITS = {name: field.check for name, field in FIELDS.items() if field.limited}

PROFILE_SCHEMA: dict[str, Any] = {
    "backend": checks.name,
    "state_dir": _path,
    "spool_dir": _path,
    "defaults": _DEFAULTS,
    "limits": _LIMITS,
    "launchers": {ANY_KEY: launchers.check},
    "scheduler": {
        "poll_interval": parse_duration,
        "grace": parse_duration,
        "command_prefix": checks.arguments,
        "command_timeout": parse_duration,
        "commands": {
            ANY_KEY: {"path": _path, "extra_flags": checks.arguments, "forbidden_flags": checks.arguments},
        },
        "max_queued": _count,
        "submit_rate": _rate,
        "max_array_size": _count,
        "site": checks.name,
        "keeper": checks.boolean,
        "record": _path,
    },
    "backends": {ANY_KEY: {ANY_KEY: _unchecked}},
    "remote": _remote,
    "remotes": {ANY_KEY: {"python": checks.path, "setup": checks.each(checks.shell_code)}},
}
"""What a profile may set. A dict is a table, and a function is the check for a value."""

FILE_SCHEMA = {
    **PROFILE_SCHEMA,
    "expire_after": parse_duration,
    "profile": checks.name,
    "profiles": {ANY_KEY: PROFILE_SCHEMA},
}


def check_table(
    table: Any, schema: Mapping[str, Any] = FILE_SCHEMA, at: Key = ()
) -> Iterator[tuple[Key, Any]]:
    """Each setting in the table at `at` and in those below it, checked, with its full key.

    Each profile also gives the key `("profiles", NAME)`, so that an empty one exists too.
    """
    if not isinstance(table, Mapping):
        raise SpecError(f"{'.'.join(at)} must be a table: write [{'.'.join(at)}] above its keys")
    if schema is _DEFAULTS and isinstance(table.get("gpus"), str):
        table = {**table, **normalise({"gpus": table["gpus"]})}  # "a100:4" is two settings
    for name, value in table.items():
        key = (*at, str(name))
        dotted = ".".join(key)
        rule = schema.get(name, schema.get(ANY_KEY))
        if rule is None:
            raise SpecError(f"unknown key {dotted!r:.200}{_hint(str(name), schema, at)}")
        if key in (("backend",), ("profile",)) and isinstance(value, Mapping):
            raise SpecError(f"{name} takes a name. For a table of settings, write [{name}s.NAME]")
        if isinstance(rule, dict):
            if at == ("profiles",):
                yield key, None
                if isinstance(value, Mapping) and value.get("remote"):  # that host checks the rest
                    value = {"remote": value["remote"]}
            yield from check_table(value, rule, key)
        elif value is not None:
            yield key, rule(value, dotted)


def _hint(name: str, schema: Mapping[str, Any], at: Key) -> str:
    """The end of the message about an unknown key: where it belongs, or what was meant."""
    profile = at[:2] if at[:1] == ("profiles",) else ()
    for table, rules in PROFILE_SCHEMA.items():
        if isinstance(rules, dict) and name in rules:
            return f"; it belongs under [{'.'.join([*profile, table])}]"
    if name in FILE_SCHEMA:
        return "; it belongs at the top, above the first [table]"
    if schema is _DEFAULTS or schema is _LIMITS:
        return suggest_field(name, schema)
    return suggest(name, schema)
