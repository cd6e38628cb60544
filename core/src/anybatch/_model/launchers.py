"""The launchers that are built in, and the templates by which a site adds its own."""

import re
from collections.abc import Mapping
from typing import Any

from anybatch._model import checks
from anybatch.errors import SpecError, suggest

Launcher = str | tuple[str, ...]

BUILT_IN = ("auto", "srun", "openmpi", "mpich", "fork")
PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PLACEHOLDERS = ("ranks", "nodes", "ranks_per_node", "cpus_per_rank", "hostfile")


def check(value: Any, field: str) -> Launcher:
    """The name of a built-in launcher, or a template."""
    launcher = checks.launcher(value, field)
    if isinstance(launcher, str):
        if launcher not in BUILT_IN:
            raise SpecError(
                f"{field} must be one of {', '.join(BUILT_IN)}, "
                f"or a list of words such as ['aprun', '-n', '{{ranks}}'], not {launcher!r:.60}"
            )
        return launcher
    used = [name for word in launcher for name in PLACEHOLDER.findall(word)]
    for name in used:
        if name not in _PLACEHOLDERS:
            raise SpecError(f"{field} has the unknown placeholder {{{name}}}{suggest(name, _PLACEHOLDERS)}")
    if "ranks" not in used:
        raise SpecError(f"{field} would not pass on the number of ranks: put {{ranks}} in one of its words")
    return launcher


def look_up(launcher: Launcher, configured: Mapping[str, Launcher]) -> Launcher:
    """What a job's `launcher` stands for. A name under `[launchers]` hides a built-in one."""
    if isinstance(launcher, str):
        if launcher in configured:
            return configured[launcher]
        if launcher not in BUILT_IN:
            raise SpecError(f"unknown launcher {launcher!r:.60}{suggest(launcher, [*BUILT_IN, *configured])}")
    return check(launcher, "launcher")
