"""The keys of `[backends.lsf]`."""

import re
from dataclasses import dataclass

from anybatch import ConfigError
from anybatch_lsf._units import unit_bytes


@dataclass(frozen=True, slots=True)
class Options:
    memory_unit: str | None = None
    reserve_per_slot: bool | None = None
    limit_per_slot: bool = False
    gpu_resource: str | None = None
    gpus_per_slot: bool | None = None
    select_memory: bool = False
    history_files: int = 10

    def __post_init__(self) -> None:
        unit, gpu, files = self.memory_unit, self.gpu_resource, self.history_files
        checks = {
            "memory_unit": (
                unit is None or (isinstance(unit, str) and unit_bytes(unit)),
                '"KB", "MB", "GB" or "TB"',
            ),
            "reserve_per_slot": (isinstance(self.reserve_per_slot, bool | None), "true or false"),
            "limit_per_slot": (isinstance(self.limit_per_slot, bool), "true or false"),
            "gpu_resource": (
                gpu is None or (isinstance(gpu, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", gpu)),
                'the name of a resource, such as "ngpus_excl_p"',
            ),
            "gpus_per_slot": (isinstance(self.gpus_per_slot, bool | None), "true or false"),
            "select_memory": (isinstance(self.select_memory, bool), "true or false"),
            "history_files": (type(files) is int and 0 <= files <= 100_000, "a number from 0 to 100000"),
        }
        for key, (valid, wanted) in checks.items():
            if not valid:
                raise ConfigError(f"[backends.lsf] {key} must be {wanted}, not {getattr(self, key)!r:.80}")
