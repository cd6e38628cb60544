"""One source's settings as a layer, and the rules for laying one over another."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from anybatch._config.schema import Key, check_table
from anybatch._config.sources import read_toml
from anybatch._model import fields
from anybatch.errors import ConfigError, SpecError

_MADE_ABSOLUTE = ("state_dir", "spool_dir", "record")
_ADDITIVE_COMMAND_RULES = ("extra_flags", "forbidden_flags")

# The keys of [scheduler] that a user can only tighten, and how to pick the stricter of two values.
_STRICTER: dict[str, Callable[[Any, Any], Any]] = {
    "poll_interval": max,
    "max_queued": min,
    "submit_rate": min,
    "max_array_size": min,
    "keeper": min,  # False is less than True
}


@dataclasses.dataclass(frozen=True)
class Layer:
    """The checked settings of one file, variable or argument. `source` names it in messages.

    Attributes:
        file: Where it was read from.
        of_profile: The profile whose settings these are.
    """

    source: str
    values: Mapping[Key, Any]
    is_site: bool = False
    file: Path | None = None
    of_profile: str | None = None

    def profile_names(self) -> set[str]:
        """The profiles that it defines."""
        return {key[1] for key in self.values if key[0] == "profiles"}

    def without_profiles(self) -> "Layer":
        """What it says outside any profile."""
        values = {key: value for key, value in self.values.items() if key[0] != "profiles"}
        return Layer(self.source, values, self.is_site, self.file)

    def profile(self, name: str) -> "Layer":
        """What it says in one profile, with the keys that these settings have outside it."""
        prefix = ("profiles", name)
        values = {key[2:]: value for key, value in self.values.items() if key[:2] == prefix and key != prefix}
        return Layer(f"{self.source} (profile {name})", values, self.is_site, self.file, name)


def make_layer(table: Mapping[str, Any], source: str, *, base: Path = Path(), is_site: bool = False) -> Layer:
    """Check a table that is shaped like a file. Its own relative folders start at `base`."""
    try:
        values = dict(check_table(table))
    except SpecError as error:
        raise ConfigError(f"{source}: {error}") from None
    for key, value in values.items():
        if key[-1] in _MADE_ABSOLUTE and isinstance(value, Path):
            try:
                values[key] = Path(os.path.abspath(base / value))
            except OSError:
                problem = f"{key[-1]} is relative, and the current folder no longer exists"
                raise ConfigError(f"{source}: {problem}: change to another") from None
    return Layer(source, values, is_site)


def read_layer(file: Path, *, is_site: bool) -> Layer:
    """A file that does not exist gives an empty one."""
    layer = make_layer(read_toml(file), str(file), base=file.parent, is_site=is_site)
    return dataclasses.replace(layer, file=Path(os.path.abspath(file)))


def apply_profile(layers: Sequence[Layer], profile: str | None) -> list[Layer]:
    """The layers without their profiles, and over them what each says in the chosen one."""
    applied = [layer.without_profiles() for layer in layers]
    if profile is not None:
        applied += [layer.profile(profile) for layer in layers]
    return applied


class Merged:
    """Layers laid over one another, later over earlier.

    Attributes:
        values: Each setting's value.
        sources: The layer that each came from, or the layers if it adds up.
    """

    def __init__(self, layers: Iterable[Layer]) -> None:
        self.values: dict[Key, Any] = {}
        self.sources: dict[Key, str] = {}
        for layer in layers:
            for key, value in layer.values.items():
                if key in self.values and _adds_up(key):
                    self.values[key] = fields.add(self.values[key], value)
                    self.sources[key] += f", {layer.source}"
                else:
                    self.values[key] = value
                    self.sources[key] = layer.source

    def enforce(self, site: "Merged") -> None:
        """Put the site's value back wherever a later layer has loosened one of its limits."""
        for key, site_value in site.values.items():
            stricter = _stricter(key)
            if stricter and stricter(site_value, self.values[key]) != self.values[key]:
                self.values[key] = site_value
                self.sources[key] = site.sources[key]

    def get(self, *key: str) -> Any:
        """One setting, or `None`."""
        return self.values.get(key)

    def table(self, *at: str) -> dict[str, Any]:
        """The settings directly in a table."""
        return {key[-1]: value for key, value in self.values.items() if key[:-1] == at}

    def subtables(self, *at: str) -> dict[str, dict[str, Any]]:
        """The tables in a table that holds only tables, such as `[backends]`."""
        depth = len(at)
        names = dict.fromkeys(key[depth] for key in self.values if key[:depth] == at)
        return {name: self.table(*at, name) for name in names}


def _adds_up(key: Key) -> bool:
    if key[0] == "defaults":
        return fields.FIELDS[key[1]].additive
    return key[0] == "scheduler" and key[-1] in _ADDITIVE_COMMAND_RULES


def _stricter(key: Key) -> Callable[[Any, Any], Any] | None:
    """How to pick the stricter of two values, if this setting is a limit."""
    if key[0] in ("limits", "expire_after"):
        return min
    if key[0] == "scheduler":
        return _STRICTER.get(key[-1])
    return None
