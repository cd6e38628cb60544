"""Runs a command under another of the user's Unix groups, as `sg` does."""

import grp
import os
import pwd
import shlex
from collections.abc import Mapping, Sequence

from anybatch.errors import ConfigError

# The loader drops these for a setuid program such as sg, and a scheduler's commands may need them.
_DROPPED = ("LD_LIBRARY_PATH", "LD_PRELOAD", "TMPDIR")


def command_under(group_id: int, argv: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """Raises `ConfigError` if the user cannot take that group."""
    try:
        group, user = grp.getgrgid(group_id), pwd.getpwuid(os.getuid())
        is_allowed = user.pw_uid == 0 or group_id in os.getgrouplist(user.pw_name, user.pw_gid)
    except KeyError:
        is_allowed = False
    if not is_allowed:
        raise ConfigError(
            f"some jobs were submitted under the Unix group {group_id}, which this user cannot take: "
            "run `anybatch wait --all` under that group, or cancel them"
        )
    restored = [f"{name}={environment[name]}" for name in _DROPPED if name in environment]
    return ["sg", group.gr_name, "-c", f"exec {shlex.join(['env', *restored, *argv])}"]
