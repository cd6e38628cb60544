"""The few settings of a cluster that a client needs, from slurm.conf or `scontrol show config`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

# Where packages and source builds put the file, then the cache of a configless node.
FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf")
SETTING = re.compile(r'(?<!\S)(\w+)[ \t]*=[ \t]*"?([^\s"]+)')


def parse(text: str) -> dict[str, str]:
    """Slurm ignores the case of keys and of the cluster's name. The last value wins."""
    return dict(SETTING.findall(text.lower()))


def read() -> dict[str, str]:
    """The settings in this host's slurm.conf, or none if any part of it cannot be read."""
    named = os.environ.get("SLURM_CONF")
    for path in [Path(named)] if named else [Path(folder, "slurm.conf") for folder in FOLDERS]:
        if os.path.exists(path):
            try:
                return _read(path, path.parent, {})
            except (OSError, ValueError, RecursionError):
                break
    return {}


def _read(path: Path, root: Path, settings: dict[str, str]) -> dict[str, str]:
    text = re.sub(r"(?<!\\)#.*", "", path.read_text("utf-8-sig", "replace"))
    for line in re.sub(r"\\[ \t]*\n", "", text).splitlines():
        if include := re.match(r"\s*include\s+(\S+)", line, re.IGNORECASE):
            _read(root / include[1].replace("%c", settings.get("clustername", "")), root, settings)
        else:
            settings |= parse(line)
    return settings


def max_array_size(settings: Mapping[str, str]) -> int:
    """Every task counts against MaxJobCount, so an array must leave room for the cluster's other jobs."""

    def number(pattern: str, key: str, default: int) -> int:
        found = re.search(pattern + r"(\d{1,10})", settings.get(key, ""))
        return int(found[1]) if found else default

    size = number("^", "maxarraysize", 1001)
    tasks = number("max_array_tasks=", "schedulerparameters", size)
    return max(1, min(size, tasks, number("^", "maxjobcount", 10_000) // 2))
