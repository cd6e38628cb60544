"""The keys of `[backends.pbs]`."""

import re
from dataclasses import dataclass

from anybatch import ConfigError

WORD = re.compile(r"\w[\w.-]*", re.ASCII)

_ACCOUNT_FLAGS = ("-A", "-P", "-W group_list")


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    gpu_resource: str
    gpu_type_resource: str | None
    disk_resource: str | None
    job_wide_resources: bool
    account_flag: str

    def __post_init__(self) -> None:
        for key in ("gpu_resource", "gpu_type_resource", "disk_resource"):
            name = getattr(self, key)
            if name is not None and not (isinstance(name, str) and WORD.fullmatch(name)):
                raise ConfigError(f"[backends.pbs] {key} must name one PBS resource, not {name!r}")
        if not isinstance(self.job_wide_resources, bool):
            given = self.job_wide_resources
            raise ConfigError(f"[backends.pbs] job_wide_resources must be true or false, not {given!r:.80}")
        if self.account_flag not in _ACCOUNT_FLAGS:
            raise ConfigError(
                f"[backends.pbs] account_flag must be one of {', '.join(map(repr, _ACCOUNT_FLAGS))}, "
                f"not {self.account_flag!r:.80}"
            )
