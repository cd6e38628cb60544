"""What this machine offers, as the calling process sees it."""

import contextlib
import os
import re
import shutil
import socket
from pathlib import Path

from anybatch import ConfigError

# Inside a container these hold its own limit.
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def affinity() -> list[int]:
    """The CPUs that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def memory() -> int:
    """Bytes of memory, or a container's share of them."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _MEMORY_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_bytes()))
    return min(sizes)


def is_this_host(name: str) -> bool:
    """Whether the name, with or without its domain, means this machine. Asks no name server."""
    ours, theirs = socket.gethostname().lower(), name.lower()
    return theirs in ("localhost", ours, ours.partition(".")[0]) or theirs.partition(".")[0] == ours


def bash() -> str:
    """The path of the bash that runs job scripts."""
    if found := shutil.which("bash", path="/bin:/usr/bin") or shutil.which("bash"):
        return os.path.abspath(found)
    raise ConfigError("the local backend needs bash: install it, or put it on PATH")


def umask() -> int:
    """The caller's umask. Where it cannot be read, other threads briefly see a stricter one."""
    with contextlib.suppress(OSError):
        if found := re.search(rb"^Umask:\s*([0-7]+)", Path("/proc/self/status").read_bytes(), re.M):
            return int(found[1], 8)
    mask = os.umask(0o077)
    os.umask(mask)
    return mask
