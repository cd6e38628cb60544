"""The settings under which a group was submitted, so that any client sends its jobs as the submitter would.

They are kept as layers. The site's are read again whenever they are used, so its current rules apply. The
user's stay as they were, but for the pace, which an edit of the very same file can change.
"""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from anybatch._config import loading
from anybatch._config.layers import Layer, read_layer
from anybatch._config.schema import Key
from anybatch._config.settings import Config
from anybatch._model.secrets import is_secret_name
from anybatch.errors import ConfigError

_PACE = {("scheduler", name) for name in ("max_queued", "submit_rate", "max_array_size")}
_FOLDERS = {("state_dir",), ("spool_dir",)}
# `site` says where a client is, and `record` what its user wants to see.
_SENDERS_OWN = _FOLDERS | {("scheduler", "site"), ("scheduler", "record")}


@dataclass(frozen=True)
class Submitted:
    """What decides how a group's jobs are sent, beside their own fields.

    Attributes:
        unix_group: The id of the submitter's, which a scheduler may go by.
        installation: The submitter's `sys.prefix`.
        policies: The names of that installation's policies.
    """

    layers: Sequence[Layer]
    unix_group: int
    installation: str
    policies: Sequence[str]

    @classmethod
    def of(cls, config: Config, backend: str, installation: str, policies: Collection[str]) -> Self:
        """Those of this process."""
        layers = [_only(layer, _sending_keys(layer, backend)) for layer in config.layers]
        needed = [layer for layer in layers if layer.values or layer.file]
        return cls(needed, os.getegid(), installation, sorted(policies))

    @functools.cached_property
    def text(self) -> str:
        """Equal settings give equal text. It may hold secrets."""
        layers = [
            vars(layer) | {"values": sorted(layer.values.items(), key=lambda item: item[0])}
            for layer in self.layers
        ]
        stored = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return json.dumps(stored | {"layers": layers}, default=_to_json)

    @classmethod
    def from_text(cls, text: str) -> Self:
        stored = json.loads(text, object_hook=_from_json)
        layers = [Layer(**layer | {"values": _values(layer["values"])}) for layer in stored["layers"]]
        return cls(**stored | {"layers": layers})

    @functools.cached_property
    def name(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()[:16]

    def files(self) -> list[Path]:
        """Those that `config` reads."""
        return list(dict.fromkeys(layer.file for layer in self.layers if layer.file))

    def config(self, backend: str, sender: Config, *, senders_access: bool = False) -> Config:
        """The configuration under which to send now.

        Args:
            senders_access: The submitter's way to the scheduler no longer works, so take the sender's.
        """
        layers = []
        for layer in self.layers:
            now = _as_it_is_now(layer)
            if layer.is_site and now:
                layer = _only(now, _sending_keys(now, backend))
            elif now:
                layer = dataclasses.replace(layer, values={**layer.values, **_only(now, _PACE).values})
            layers.append(
                _only(layer, [key for key in layer.values if not (senders_access and _is_access(key))])
            )
        own = {key for key in sender.values if key in _SENDERS_OWN or (senders_access and _is_access(key))}
        values = {key: sender.values[key] for key in own} | {("state_dir",): sender.state_dir}
        layers.append(Layer("this client", values))
        return loading.from_layers(layers, sender.profile)


def _sending_keys(layer: Layer, backend: str) -> list[Key]:
    return [
        key
        for key in layer.values
        if (key[0] in ("limits", "scheduler") or key[:2] == ("backends", backend)) and key not in _SENDERS_OWN
    ]


def _is_access(key: Key) -> bool:
    """Whether a setting says how to reach the scheduler, and nothing about a job."""
    if key[0] == "backends":
        return is_secret_name(key[-1])
    return key[0] == "scheduler" and key[-1] in ("command_prefix", "command_timeout", "path")


def _only(layer: Layer, keys: Collection[Key]) -> Layer:
    return dataclasses.replace(layer, values={key: layer.values[key] for key in layer.values if key in keys})


def _as_it_is_now(layer: Layer) -> Layer | None:
    """`None` if its file or its profile is gone."""
    if layer.file is None or not os.path.exists(layer.file):
        return None
    try:
        now = read_layer(layer.file, is_site=layer.is_site)
    except ConfigError:
        if layer.is_site:
            raise
        return None  # it is being edited, for other work
    if layer.of_profile is None:
        return now.without_profiles()
    return now.profile(layer.of_profile) if layer.of_profile in now.profile_names() else None


def _to_json(value: object) -> object:
    if isinstance(value, timedelta):
        return {"$seconds": value.total_seconds()}
    if isinstance(value, os.PathLike):
        return {"$path": os.fspath(value)}
    return dict(value) if isinstance(value, Mapping) else str(value)


def _from_json(table: dict[str, Any]) -> object:
    if table.keys() == {"$seconds"}:
        return timedelta(seconds=table["$seconds"])
    return Path(table["$path"]) if table.keys() == {"$path"} else table


def _values(pairs: Sequence[tuple[list[str], Any]]) -> dict[Key, Any]:
    """The lists of `[scheduler]` are tuples."""
    return {
        tuple(key): tuple(value) if key[0] == "scheduler" and isinstance(value, list) else value
        for key, value in pairs
    }
