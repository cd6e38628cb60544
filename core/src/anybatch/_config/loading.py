"""Builds the configuration from the files, the environment and a caller's arguments."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from anybatch._config.layers import Layer, Merged, apply_profile, make_layer, read_layer
from anybatch._config.settings import Config, Scheduler
from anybatch._config.sources import files
from anybatch._model import fields
from anybatch._model.values import Command
from anybatch.errors import ConfigError, suggest

# The keys that a variable can set, such as ANYBATCH_STATE_DIR. A folder is passed as a `Path`, in
# which nothing is taken for a variable: the shell has expanded those already.
_FROM_ENVIRONMENT = {"backend": str, "profile": str, "state_dir": Path, "spool_dir": Path}


def load(
    backend: str | None = None,
    profile: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    use_default_profile: bool = True,
) -> Config:
    """Read the files, then the environment, then the arguments. `overrides` is shaped like a file.

    Without `use_default_profile`, only the argument `profile` can choose one.
    """
    from_files = _file_layers()
    from_caller = [
        *_environment_layers(),
        make_layer(overrides or {}, "an argument"),
        make_layer({"backend": backend, "profile": profile}, "an argument"),
    ]
    known_profiles = _profile_names(from_files + from_caller)
    if profile is not None:
        _require_profile(profile, known_profiles)
    elif use_default_profile:
        unresolved = Merged(from_files + from_caller)
        profile = unresolved.get("profile")
        if profile is not None:
            _require_profile(profile, known_profiles, source=unresolved.sources["profile",])

    layers = apply_profile(from_files, profile) + apply_profile(from_caller, profile)
    return from_layers(layers, profile)


def from_layers(layers: Sequence[Layer], profile: str | None) -> Config:
    """Merge layers whose profile is applied. The limits of the site's layers hold."""
    merged = Merged(layers)
    of_site = Merged(layer for layer in layers if layer.is_site)
    merged.enforce(of_site)
    return _to_config(merged, of_site, profile, layers)


def profiles() -> set[str]:
    """The names of the profiles in the files."""
    return _profile_names(_file_layers())


def _file_layers() -> list[Layer]:
    return [read_layer(file.path, is_site=file.is_site) for file in files()]


def _environment_layers() -> list[Layer]:
    layers = []
    for key, kind in _FROM_ENVIRONMENT.items():
        variable = f"ANYBATCH_{key.upper()}"
        if value := os.environ.get(variable):
            layers.append(make_layer({key: kind(value)}, variable))
    return layers


def _profile_names(layers: Iterable[Layer]) -> set[str]:
    return {name for layer in layers for name in layer.profile_names()}


def _require_profile(profile: str, known: set[str], source: str | None = None) -> None:
    """Refuse a profile that is not defined. The usual cause is `-p` for a partition, as with sbatch."""
    if profile in known:
        return
    message = f"unknown profile {profile!r}"
    message += suggest(profile, known) if known else "; none is configured"
    if not message.endswith("?"):
        message += "."
    if source:
        message = f"{source}: {message}"
    raise ConfigError(f"{message} To choose a queue or partition, write --queue {profile}")


def _default_state_dir() -> Path:
    home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    layer = make_layer({"state_dir": Path(home, "anybatch")}, "the default")
    return Path(layer.values["state_dir",])


def _to_config(merged: Merged, of_site: Merged, profile: str | None, layers: Sequence[Layer]) -> Config:
    commands = {}
    for name, rules in merged.subtables("scheduler", "commands").items():
        if "path" in rules:
            rules["path"] = str(rules["path"])
        if of_site.get("scheduler", "commands", name, "forbidden_flags"):
            sites_flags = of_site.get("scheduler", "commands", name, "extra_flags") or ()
            rules["users_flags"] = [word for word in rules.get("extra_flags", ()) if word not in sites_flags]
        commands[name] = Command(**rules)
    state_dir = merged.get("state_dir") or _default_state_dir()
    return Config(
        backend=merged.get("backend"),
        profile=profile,
        state_dir=state_dir,
        spool_dir=merged.get("spool_dir") or state_dir / "spool",
        defaults=fields.normalise(merged.table("defaults")),
        limits=merged.table("limits"),
        launchers=merged.table("launchers"),
        scheduler=Scheduler(**merged.table("scheduler"), commands=commands),
        backends=merged.subtables("backends"),
        values=merged.values,
        sources=merged.sources,
        expire_after=merged.get("expire_after"),
        layers=layers,
    )
