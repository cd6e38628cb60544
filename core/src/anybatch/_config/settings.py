"""The configuration as the rest of the core sees it: checked, merged and typed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from anybatch._config.layers import Layer
from anybatch._config.schema import Key
from anybatch._model.values import Command


@dataclass(frozen=True, kw_only=True)
class Scheduler:
    """The `[scheduler]` table. `schema.py` has the check for each key."""

    poll_interval: timedelta | None = None
    grace: timedelta | None = None
    command_prefix: tuple[str, ...] = ()
    command_timeout: timedelta = timedelta(seconds=60)
    commands: Mapping[str, Command] = field(default_factory=dict)
    max_queued: int | None = None
    submit_rate: float | None = None  # per second
    max_array_size: int | None = None
    site: str | None = None
    keeper: bool = True
    record: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings in force. `values` has each by its key, and `sources` where it came from."""

    backend: str | None
    profile: str | None
    state_dir: Path
    spool_dir: Path
    defaults: Mapping[str, Any]
    limits: Mapping[str, Any]
    launchers: Mapping[str, str | tuple[str, ...]]
    scheduler: Scheduler
    backends: Mapping[str, Mapping[str, Any]]
    values: Mapping[Key, Any]
    sources: Mapping[Key, str]
    expire_after: timedelta | None = None
    layers: Sequence[Layer] = field(default=(), repr=False)
