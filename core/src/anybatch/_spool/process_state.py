"""What this process hands on to its children."""

import contextlib
import functools
import grp
import os
import re
import resource
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

UNLIMITED = -1

# Not LOCKS: Linux ignores that limit, and the local backend marks a job's processes with it.
_LIMITS = (
    *("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "MSGQUEUE", "NICE"),
    *("NOFILE", "NPROC", "RSS", "RTPRIO", "RTTIME", "SIGPENDING", "STACK"),
)
_NO_LIMIT_FROM = 2**63 - 1  # how macOS writes "unlimited"
_COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")  # see PEP 538


@dataclass(frozen=True, kw_only=True)
class ProcessState:
    """A process's settings. It is stored as JSON, so a new field needs a default.

    Attributes:
        group: The name of `gid`, if it has one.
        limits: The soft and the hard value of each limit, by its name after `RLIMIT_`.
        folder: The working folder, unless that was deleted.
        logical_folder: Its path as the shell shows it, if that leads through a symbolic link.
    """

    host: str
    uid: int
    gid: int
    group: str | None
    umask: int
    nice: int
    limits: Mapping[str, Sequence[int]]
    folder: str | None
    logical_folder: str | None


def current() -> ProcessState:
    """The settings of this process."""
    folder, logical_folder = _folders()
    return ProcessState(
        host=os.uname().nodename,
        uid=os.geteuid(),
        gid=os.getegid(),
        group=_group_name(os.getegid()),
        umask=_umask(),
        nice=nice(),
        limits=limits(),
        folder=folder,
        logical_folder=logical_folder,
    )


def variables() -> dict[str, str]:
    """This process's variables, without the LC_CTYPE that Python gives itself in the C locale."""
    found = dict(os.environ)
    if sys.flags.utf8_mode and found.get("LC_CTYPE") in _COERCED_LOCALES:
        with contextlib.suppress(OSError):
            at_start = re.search(rb"(?:^|\0)LC_CTYPE=([^\0]*)", Path("/proc/self/environ").read_bytes())
            del found["LC_CTYPE"]
            if at_start:
                found["LC_CTYPE"] = os.fsdecode(at_start[1])
    return found


def nice() -> int:
    """The niceness of this process."""
    return os.getpriority(os.PRIO_PROCESS, 0)


def limits() -> dict[str, list[int]]:
    """The soft and hard limits of this process, as far as this system has them."""
    found = {}
    for name in _LIMITS:
        if (number := getattr(resource, f"RLIMIT_{name}", None)) is not None:
            found[name] = [
                value if 0 <= value < _NO_LIMIT_FROM else UNLIMITED for value in resource.getrlimit(number)
            ]
    return found


@functools.cache  # it may ask a directory server
def _group_name(gid: int) -> str | None:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return None


def _umask() -> int:
    """Read it without `os.umask`, which would change it for a moment under the other threads."""
    with contextlib.suppress(OSError):
        if found := re.search(rb"^Umask:\s*([0-7]+)", Path("/proc/self/status").read_bytes(), re.MULTILINE):
            return int(found[1], 8)
    import subprocess  # only Linux before 4.7, and other systems, get here

    return int(subprocess.check_output(["/bin/sh", "-c", "umask"], env={}), 8)


def _folders() -> tuple[str | None, str | None]:
    try:
        folder = os.getcwd()
    except OSError:
        return None, None
    shown = os.environ.get("PWD", "")
    # A program that changes its folder leaves PWD behind.
    if shown != folder and os.path.isabs(shown) and os.path.realpath(shown) == folder:
        return folder, shown
    return folder, None
