"""Whether jobs go to another host, and the settings that go with them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from anybatch._config.layers import Merged, apply_profile, make_layer
from anybatch._config.sources import files, read_toml

_STAY_HERE = ("remote", "remotes")


@dataclass(frozen=True, kw_only=True)
class Remote:
    """Another host that keeps the journal and submits the jobs.

    Attributes:
        host: As the user wrote it.
        python: Its interpreter, if the user has named one.
        setup: Lines for its login shell.
        settings: For the client there, as `Client` takes them in `config`. They are as they were written,
            so a `~` or a variable in a path is that host's.
    """

    host: str
    python: str | None
    setup: tuple[str, ...]
    settings: Mapping[str, Any]


def choose(host: str | None, profile: str | None, overrides: Mapping[str, Any]) -> Remote | None:
    """The remote that the arguments, the environment or the files name. An empty name means this host."""
    if host == "" or overrides.get("remote") == "":
        return None
    in_files = {str(file.path): read_toml(file.path) for file in files()}
    by_caller = {
        "ANYBATCH_PROFILE": {"profile": os.environ.get("ANYBATCH_PROFILE") or None},
        "ANYBATCH_REMOTE": {"remote": os.environ.get("ANYBATCH_REMOTE") or None},
        "an argument": _joined(overrides, {"remote": host, "profile": profile}),
    }
    from_files = [make_layer(_choices(table), source) for source, table in in_files.items()]
    from_caller = [make_layer(_choices(table), source) for source, table in by_caller.items()]
    profile = Merged(from_files + from_caller).get("profile")
    merged = Merged(apply_profile(from_files, profile) + apply_profile(from_caller, profile))
    if not (host := merged.get("remote")):
        return None
    settings = _joined(*(_travelling(table, profile) for table in in_files.values()))
    options = merged.table("remotes", host)
    return Remote(
        host=host,
        python=options.get("python"),
        setup=options.get("setup", ()),
        settings=_joined(settings, overrides, {"profile": profile}) | {"remote": "", "remotes": {}},
    )


def _choices(table: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a table that is read on this host. The rest is checked where it is used."""
    found = {key: table[key] for key in ("profile", *_STAY_HERE) if key in table}
    if isinstance(profiles := table.get("profiles"), Mapping):
        found["profiles"] = {
            name: _choices(each) for name, each in profiles.items() if isinstance(each, Mapping)
        }
    return found


def _travelling(table: Mapping[str, Any], profile: str | None) -> dict[str, Any]:
    """A file's other settings, such as its backend and its folders, are about this host."""
    found = {"defaults": table.get("defaults")}
    profiles = table.get("profiles")
    if isinstance(profiles, Mapping) and isinstance(chosen := profiles.get(profile), Mapping):
        found["profiles"] = {profile: {key: value for key, value in chosen.items() if key not in _STAY_HERE}}
    return found


def _joined(*tables: Mapping[str, Any]) -> dict[str, Any]:
    joined: dict[str, Any] = {}
    for table in tables:
        for key, value in table.items():
            if isinstance(value, Mapping) and isinstance(joined.get(key), Mapping):
                joined[key] = _joined(joined[key], value)
            elif value is not None:
                joined[key] = value
    return joined
