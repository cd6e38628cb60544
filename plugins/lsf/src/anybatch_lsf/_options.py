"""The keys of `[backends.lsf]`. The core has checked their types, and `LSF` says what they mean."""

import re
from dataclasses import dataclass

from anybatch import ConfigError
from anybatch_lsf._units import unit_bytes

_RESOURCE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_MAX_HISTORY_FILES = 100_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    memory_unit: str | None
    reserve_per_slot: bool | None
    limit_per_slot: bool
    gpu_resource: str | None
    gpus_per_slot: bool | None
    select_memory: bool
    history_files: int

    def __post_init__(self) -> None:
        if self.memory_unit is not None and not unit_bytes(self.memory_unit):
            raise self._error("memory_unit", '"KB", "MB", "GB" or "TB"')
        if self.gpu_resource is not None and not _RESOURCE_NAME.fullmatch(self.gpu_resource):
            raise self._error("gpu_resource", 'the name of a resource, such as "ngpus_excl_p"')
        if not 0 <= self.history_files <= _MAX_HISTORY_FILES:
            raise self._error("history_files", f"a number from 0 to {_MAX_HISTORY_FILES}")

    def _error(self, key: str, expected: str) -> ConfigError:
        return ConfigError(f"[backends.lsf] {key} must be {expected}, not {getattr(self, key)!r:.80}")
