"""What this machine offers, as the calling process sees it."""

import contextlib
import itertools
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from anybatch import ConfigError
from anybatch_local._protocol import GPU_VARIABLE

# Inside a container these hold its own limit.
_CGROUP_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_DEVICES = Path("/dev")
_GPU_NAME = re.compile(r"[0-9]+|(GPU|MIG)-[A-Za-z0-9/-]+")


def affinity() -> list[int]:
    """Return the CPUs that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def memory() -> int:
    """Return the bytes of memory, or a container's share of them."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CGROUP_MEMORY_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_bytes()))
    return min(sizes)


def gpus() -> list[str]:
    """Return the GPUs that this process may use, as `CUDA_VISIBLE_DEVICES` names them."""
    if GPU_VARIABLE in os.environ:  # CUDA stops at the first entry that names none, such as -1
        entries = map(str.strip, os.environ[GPU_VARIABLE].split(","))
        return list(dict.fromkeys(itertools.takewhile(is_gpu_name, entries)))
    return [str(number) for number, _ in enumerate(_DEVICES.glob("nvidia[0-9]*"))]


def is_gpu_name(text: str) -> bool:
    """Return True for a GPU's number or UUID."""
    return bool(_GPU_NAME.fullmatch(text))


def process_space() -> str | None:
    """Return a name for the processes that this one can see, which outlasts a change of the host's name."""
    with contextlib.suppress(OSError):
        if sys.platform == "linux":  # containers share their host's boot
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            return f"{boot}/{os.stat('/proc/self/ns/pid').st_ino}"
        argv = ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
        return subprocess.run(argv, capture_output=True, text=True, check=False).stdout.strip() or None
    return None


def is_this_host(name: str) -> bool:
    """Return True if the name, with or without its domain, means this machine. Asks no name server."""
    ours, theirs = socket.gethostname().lower(), name.lower()
    return theirs in ("localhost", ours, _without_domain(ours)) or _without_domain(theirs) == ours


def _without_domain(host: str) -> str:
    return host.partition(".")[0]


def bash() -> str:
    """Return the path of the bash that runs job scripts."""
    if found := shutil.which("bash", path="/bin:/usr/bin") or shutil.which("bash"):
        return os.path.abspath(found)
    raise ConfigError("the local backend needs bash: install it, or put it on PATH")


def umask() -> int:
    """Return the caller's umask. Where it cannot be read, other threads briefly see a stricter one."""
    with contextlib.suppress(OSError):
        status = Path("/proc/self/status").read_bytes()
        if found := re.search(rb"^Umask:\s*([0-7]+)", status, re.MULTILINE):
            return int(found[1], 8)
    mask = os.umask(0o077)
    os.umask(mask)
    return mask
