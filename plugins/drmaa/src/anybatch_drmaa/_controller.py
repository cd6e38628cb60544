"""The primary controller's host and port. DRMAA does not tell, but the scheduler's files do."""

import os
import re
import socket
from pathlib import Path

_SLURM_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf")
_SLURM_PORT = "6817"
_GRID_ENGINE_PORT = "6444"


def of_grid_engine() -> str | None:
    """Name the first master, which unlike the acting one survives a failover."""
    root, cell = os.environ.get("SGE_ROOT") or "/var/lib/gridengine", os.environ.get("SGE_CELL") or "default"
    common = Path(root, cell, "common")
    masters = (_read(common / "shadow_masters") + "\n" + _read(common / "act_qmaster")).split()
    if not masters:
        return None
    try:
        port = os.environ.get("SGE_QMASTER_PORT") or str(socket.getservbyname("sge_qmaster"))
    except OSError:
        port = _GRID_ENGINE_PORT
    return f"{masters[0]}:{port}"


def of_slurm() -> str | None:
    """Name the first controller in slurm.conf, or in a file that it includes."""
    named = os.environ.get("SLURM_CONF")
    candidates = [Path(named)] if named else [Path(folder, "slurm.conf") for folder in _SLURM_FOLDERS]
    path = next(filter(os.path.exists, candidates), None)
    if not path:
        return None
    text = re.sub(r"(?im)^\s*include\s+(\S+)", lambda match: _read(path.parent / match[1]), _read(path))
    text = re.sub("#.*", "", text).lower()
    host = re.search(r'(?<!\S)(?:slurmctldhost|controlmachine)\s*=\s*"?([\w.-]+)', text)
    port = re.search(r'(?<!\S)slurmctldport\s*=\s*"?([0-9]+)', text)
    return f"{host[1]}:{port[1] if port else _SLURM_PORT}" if host else None


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except (OSError, ValueError):
        return ""
