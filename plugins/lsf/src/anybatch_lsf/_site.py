"""Which product a cluster runs and how it is set up, from `lsid`, `bparams` and `lsf.conf`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from anybatch import ConfigError, Reply, Shell
from anybatch_lsf import _errors

Dialect = Literal["ibm", "volclava", "openlava"]

_DIALECTS: dict[str, Dialect] = {"lsf": "ibm", "volclava": "volclava", "openlava": "openlava"}
_PRODUCT_NAMES = {"ibm": "IBM LSF", "volclava": "Volclava", "openlava": "OpenLava"}
_DEFAULT_MAX_ARRAY_SIZE = 1000

_CONF_SETTINGS = (
    "LSF_UNIT_FOR_LIMITS",
    "LSF_ENABLE_TMP_UNIT",
    "LSB_JOB_MEMLIMIT",
    "LSB_MEMLIMIT_ENFORCE",
    "LSB_RESOURCE_ENFORCE",
    "LSB_GPU_NEW_SYNTAX",
)
# A command, so that the file is read where the scheduler's commands run.
READ_CONF = ("sh", "-c", f'grep -E "{"|".join(_CONF_SETTINGS)}" "${{LSF_ENVDIR:-/etc}}/lsf.conf"')
_READ_MASTERS = ("sh", "-c", 'grep -E "LSF_MASTER_LIST|LSF_LIM_PORT" "${LSF_ENVDIR:-/etc}/lsf.conf"')
_GREP_CANNOT_READ = 2  # it exits with 0 if it found a line, and with 1 if not

_PRODUCT_LINE = re.compile(
    r"^[^\n]{0,60}?\b(?P<product>volclava|openlava|LSF)\b[A-Za-z ]{0,40}(?P<version>\d{1,4}(?:\.\d{1,4})+)"
    r"(?P<date>[^\n,]*, [A-Z]{3} +\d+ \d{4})?",
    re.MULTILINE | re.IGNORECASE,
)
_CLUSTER_LINE = re.compile(r"^My cluster name is (\S+)[ \r]*\n", re.MULTILINE)
_SETTING_LINE = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(?P<name>[A-Z_]+)[ \t]*=[ \t]*(?:"(?P<quoted>[^"\n]*)"|(?P<bare>[^\s#]*))""",
    re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class Site:
    """One cluster's product and settings.

    Attributes:
        dialect: The product.
        version: Its version, such as `(10, 1, 0, 14)`.
        cluster_name: As `lsid` gives it.
        params: The settings of `lsb.params`.
        conf: Those of `lsf.conf` that we use, or `None` where the file cannot be read.
    """

    dialect: Dialect
    version: tuple[int, ...]
    cluster_name: str = ""
    params: Mapping[str, str] = field(default_factory=dict)
    conf: Mapping[str, str] | None = None

    @property
    def is_ibm(self) -> bool:
        return self.dialect == "ibm"

    def ibm_since(self, *version: int) -> bool:
        """Return True for IBM LSF of this version or later."""
        return self.is_ibm and self.version >= version

    def setting(self, name: str) -> str:
        """Return a value of `lsb.params` or `lsf.conf` in upper case, or `""`."""
        conf = self.conf or {}
        return (self.params.get(name) or conf.get(name, "")).upper()

    def integer(self, name: str) -> int:
        """Return a setting as a number, or 0 if it is none."""
        value = self.setting(name)
        return int(value) if re.fullmatch("[0-9]{1,10}", value) else 0

    def is_on(self, name: str) -> bool:
        return self.setting(name) in ("Y", "YES")

    @property
    def product(self) -> str:
        """The product's name and version, for people."""
        version = ".".join(str(part) for part in self.version)
        return f"{_PRODUCT_NAMES[self.dialect]} {version}"

    @property
    def max_array_size(self) -> int:
        return self.integer("MAX_JOB_ARRAY_SIZE") or _DEFAULT_MAX_ARRAY_SIZE

    @property
    def has_gpu_option(self) -> bool:
        """Whether `bsub` takes `-gpu`."""
        default = "EXTEND" if self.ibm_since(10, 1, 0, 13) else "N"
        syntax = self.setting("LSB_GPU_NEW_SYNTAX") or default
        return self.ibm_since(10, 1, 0, 3) and syntax in ("Y", "EXTEND")

    @property
    def reserves_per_slot(self) -> bool:
        """Whether `rusage` counts for each slot. IBM's `lsb.resources` can overrule that for a resource."""
        return self.is_on("RESOURCE_RESERVE_PER_TASK") or self.is_on("RESOURCE_RESERVE_PER_SLOT")

    @property
    def has_per_host_suffix(self) -> bool:
        """Whether `/host` after an amount overrules the site's way of counting."""
        return self.ibm_since(10, 1, 0, 9)

    @property
    def enforces_memory(self) -> bool:
        """Whether a job that passes its `-M` is killed."""
        if self.is_ibm and "MEMORY" in self.setting("LSB_RESOURCE_ENFORCE"):
            return True
        if self.setting("LSB_JOB_MEMLIMIT"):
            return self.is_on("LSB_JOB_MEMLIMIT")
        return self.is_on("LSB_MEMLIMIT_ENFORCE")

    @property
    def reported_limits(self) -> frozenset[str]:
        """The limits that it enforces and says so. Volclava shows a job's peak memory; OpenLava nothing."""
        limits = set()
        if self.is_ibm:
            limits.add("time")
        if self.dialect != "openlava" and self.enforces_memory:
            limits.add("memory")
        return frozenset(limits)


def controller(shell: Shell) -> str | None:
    """Return the first master and its port, from `lsf.conf`: `lsid` names the acting one, which changes."""
    if shell.prefix:
        conf = parse_conf(shell.run(_READ_MASTERS, check=False)) or {}
    else:
        try:
            text = Path(os.environ.get("LSF_ENVDIR") or "/etc", "lsf.conf").read_text(errors="replace")
        except OSError:
            return None
        conf = parse_settings(text)
    masters = conf.get("LSF_MASTER_LIST", "").split()
    if not masters:
        return None
    port = conf.get("LSF_LIM_PORT")
    return f"{masters[0]}:{port}" if port else masters[0]


def parse_lsid(reply: Reply) -> Site:
    """Read the product and the cluster's name. We never guess: the other products misread IBM's options."""
    cluster = _CLUSTER_LINE.search(reply.stdout)
    if reply.returncode or not cluster:
        raise _errors.query_error(reply)
    lines = list(_PRODUCT_LINE.finditer(reply.stdout, 0, cluster.start()))
    if not lines:
        first_line = reply.stdout.strip().splitlines()[0]
        raise ConfigError(f"lsid names neither IBM LSF, Volclava nor OpenLava: {first_line!r:.200}")
    # A login banner may name a product too. lsid's own line has a date, and comes later.
    dated = [line for line in lines if line["date"]]
    line = dated[-1] if dated else lines[-1]
    version = tuple(int(part) for part in line["version"].split("."))
    return Site(_DIALECTS.get(line["product"].lower(), "ibm"), version, cluster[1])


def parse_bparams(reply: Reply) -> dict[str, str]:
    """Read the settings that `bparams` printed."""
    params = parse_settings(reply.stdout)
    if reply.returncode or not params or not reply.stdout.endswith("\n"):
        raise _errors.query_error(reply)
    return params


def parse_conf(reply: Reply) -> dict[str, str] | None:
    """Read the settings that `READ_CONF` printed. Return `None` if the file cannot be read."""
    if reply.returncode == _GREP_CANNOT_READ:
        return None
    # grep prints only whole lines. Half of one could name another unit of memory.
    cut_short = reply.returncode == 0 and not reply.stdout.endswith("\n")
    if cut_short or reply.returncode > _GREP_CANNOT_READ:
        raise _errors.query_error(reply)
    return parse_settings(reply.stdout)


def parse_settings(text: str) -> dict[str, str]:
    """Read `NAME = value` lines. Of two with one name, the last wins."""
    settings = {}
    for line in _SETTING_LINE.finditer(text.lstrip("\N{BYTE ORDER MARK}")):
        value = line["quoted"] or line["bare"] or ""
        settings[line["name"]] = value.strip("' ")
    return settings
