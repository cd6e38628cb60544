"""What a cluster is and how it is set up, from `lsid`, `bparams` and `lsf.conf`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from anybatch import ConfigError, Reply
from anybatch_lsf import answers

Dialect = Literal["ibm", "volclava", "openlava"]

_SETTINGS = (
    "LSF_UNIT_FOR_LIMITS",
    "LSF_ENABLE_TMP_UNIT",
    "LSB_JOB_MEMLIMIT",
    "LSB_MEMLIMIT_ENFORCE",
    "LSB_RESOURCE_ENFORCE",
    "LSB_GPU_NEW_SYNTAX",
)
# A command, so that the file is read where the scheduler's commands run. grep exits with 2 without it.
READ_CONF = ("sh", "-c", f'grep -E "{"|".join(_SETTINGS)}" "${{LSF_ENVDIR:-/etc}}/lsf.conf"')

_PRODUCT = re.compile(
    r"^[^\n]{0,60}?\b(volclava|openlava|LSF)\b[A-Za-z ]{0,40}(\d{1,4}(?:\.\d{1,4})+)"
    r"(?P<date>[^\n,]*, [A-Z]{3} +\d+ \d{4})?",
    re.M | re.I,
)
_CLUSTER = re.compile(r"^My cluster name is (\S+)[ \r]*\n", re.M)
_SETTING = re.compile(r"""^[ \t]*(?:export[ \t]+)?([A-Z_]+)[ \t]*=[ \t]*(?:"([^"\n]*)"|([^\s#]*))""", re.M)


@dataclass(frozen=True, slots=True)
class Site:
    """One cluster. `conf` is `None` where `lsf.conf` cannot be read."""

    dialect: Dialect
    version: tuple[int, ...]
    cluster: str = ""
    params: Mapping[str, str] = field(default_factory=dict)
    conf: Mapping[str, str] | None = None

    def ibm_since(self, *version: int) -> bool:
        return self.dialect == "ibm" and self.version >= version

    def setting(self, name: str) -> str:
        """A value of `lsb.params` or `lsf.conf` in upper case, or `""`."""
        return (self.params.get(name) or (self.conf or {}).get(name, "")).upper()

    def number(self, name: str) -> int:
        return int(value) if re.fullmatch("[0-9]{1,10}", value := self.setting(name)) else 0

    def is_on(self, *names: str) -> bool:
        return any(self.setting(name) in ("Y", "YES") for name in names)

    @property
    def product(self) -> str:
        name = {"ibm": "IBM LSF", "volclava": "Volclava", "openlava": "OpenLava"}[self.dialect]
        return f"{name} {'.'.join(map(str, self.version))}"

    @property
    def max_array_size(self) -> int:
        return self.number("MAX_JOB_ARRAY_SIZE") or 1000

    @property
    def has_gpu_option(self) -> bool:
        default = "EXTEND" if self.ibm_since(10, 1, 0, 13) else "N"
        syntax = self.setting("LSB_GPU_NEW_SYNTAX") or default
        return self.ibm_since(10, 1, 0, 3) and syntax in ("Y", "EXTEND")

    @property
    def reserves_per_slot(self) -> bool:
        """Whether `rusage` counts for each slot. IBM's `lsb.resources` can overrule that for a resource."""
        return self.is_on("RESOURCE_RESERVE_PER_TASK", "RESOURCE_RESERVE_PER_SLOT")

    @property
    def takes_per_host(self) -> bool:
        """Whether `/host` after an amount overrules the site's way of counting."""
        return self.ibm_since(10, 1, 0, 9)

    @property
    def kills_for_memory(self) -> bool:
        if "MEMORY" in self.setting("LSB_RESOURCE_ENFORCE") and self.dialect == "ibm":
            return True
        return self.is_on("LSB_JOB_MEMLIMIT" if self.setting("LSB_JOB_MEMLIMIT") else "LSB_MEMLIMIT_ENFORCE")

    @property
    def named_limits(self) -> frozenset[str]:
        """The limits that it enforces and says so. Volclava shows a job's peak memory; OpenLava nothing."""
        named = {
            "time": self.dialect == "ibm",
            "memory": self.dialect != "openlava" and self.kills_for_memory,
        }
        return frozenset(limit for limit in named if named[limit])


def parse_lsid(reply: Reply) -> Site:
    """The product and the cluster's name. The dialect is never guessed: the others misread IBM's options."""
    if reply.returncode or not (cluster := _CLUSTER.search(reply.stdout)):
        raise answers.failure(reply)
    # A login banner may name a product too. lsid's own line has a date, and comes later.
    named = list(_PRODUCT.finditer(reply.stdout, 0, cluster.start()))
    if not (product := max(reversed(named), key=lambda match: bool(match["date"]), default=None)):
        first = reply.stdout.strip().splitlines()[0]
        raise ConfigError(f"lsid names neither IBM LSF, Volclava nor OpenLava: {first!r:.200}")
    dialects: dict[str, Dialect] = {"lsf": "ibm", "volclava": "volclava", "openlava": "openlava"}
    version = tuple(map(int, product[2].split(".")))
    return Site(dialects.get(product[1].lower(), "ibm"), version, cluster[1])


def parse_settings(text: str) -> dict[str, str]:
    """The `NAME = value` lines of `bparams` or `lsf.conf`. The last one wins."""
    return {
        name: (quoted or bare).strip("' ") for name, quoted, bare in _SETTING.findall(text.lstrip("\ufeff"))
    }
