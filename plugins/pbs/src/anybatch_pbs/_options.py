"""The keys of `[backends.pbs]`. The core has checked their types, and `PBS` says what they mean."""

import re
from dataclasses import dataclass
from typing import Literal

from anybatch import ConfigError

AccountFlag = Literal["-A", "-P", "-W group_list"]

# What can stand in a resource list without being read as more than one name or value.
PLAIN_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    gpu_resource: str
    gpu_type_resource: str | None
    disk_resource: str | None
    job_wide_resources: bool
    account_flag: AccountFlag

    def __post_init__(self) -> None:
        for key in ("gpu_resource", "gpu_type_resource", "disk_resource"):
            name = getattr(self, key)
            if name is not None and not PLAIN_NAME.fullmatch(name):
                raise ConfigError(f"[backends.pbs] {key} must name one PBS resource, not {name!r}")
