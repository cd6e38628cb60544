"""The keeper: a detached waiting client, which exits when nothing needs it. This finds and starts one.

A keeper signs a file that says who it is, and touches it as it works. It holds no lock that would keep
another out. One that is dead, stopped, silent or in trouble is replaced, and leaves when it sees that.
keeper_process.py is what it runs.
"""

import contextlib
import getpass
import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from anybatch._journal import locks
from anybatch._journal.processes import Process
from anybatch._plugins import discovery
from anybatch.errors import ConfigError

ARGUMENTS = ["wait", "--all", "--keeper"]
READY = b"ready\n"  # what a new keeper prints once it has signed
LINGERING_USERS = Path("/var/lib/systemd/linger")

_LARGEST_LOG_BYTES = 1 << 20
_SILENT_SECONDS = 120.0
_START_SECONDS = 60.0
_ANOTHERS_START_SECONDS = 2.0  # then start one too, since the other client may be stopped
_RETRY_SECONDS = 0.02
_OWN_SCOPE = ["systemd-run", "--user", "--scope", "--quiet", "--"]


@dataclass(frozen=True)
class Keeper:
    """What a keeper signs.

    Attributes:
        presence: The lock that it holds for as long as it lives.
        trouble: What keeps it from working.
    """

    site: str
    host: str
    pid: int
    presence: str
    trouble: str | None = None


def file_for(state_dir: Path, site: str) -> Path:
    """Installations with other policies cannot send each other's jobs, so each has its own keeper."""
    name = json.dumps([site, sorted(discovery.entry_points(discovery.POLICIES))])
    return state_dir / f"keeper-{hashlib.sha256(name.encode()).hexdigest()[:12]}.json"


def sign(file: Path, keeper: Keeper) -> None:
    draft = file.with_suffix(f".{keeper.pid}")
    draft.write_text(json.dumps(asdict(keeper)))
    draft.replace(file)


def signed_by(file: Path) -> Keeper | None:
    """The keeper that has signed this file, if it is alive."""
    try:
        keeper = Keeper(**json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    return keeper if locks.is_held(file.parent, keeper.presence) else None


def running(state_dir: Path) -> list[Keeper]:
    """The keepers of this journal, on any host."""
    return [keeper for file in sorted(state_dir.glob("keeper-*.json")) if (keeper := signed_by(file))]


def is_at_work(state_dir: Path, site: str) -> bool:
    """Whether the site has a keeper that can be relied on."""
    file = file_for(state_dir, site)
    keeper = signed_by(file)
    if keeper is None or keeper.trouble or Process(keeper.host, keeper.pid).is_stopped():
        return False
    try:
        return abs(time.time() - file.stat().st_mtime) < _SILENT_SECONDS
    except OSError:
        return False


def start(state_dir: Path, site: str, backend: str, overrides: Mapping[str, Any]) -> None:
    """Start the site's keeper, unless one is at work. It has the caller's environment and settings."""
    paths = [name for name, value in overrides.items() if isinstance(value, os.PathLike)]
    orders = {"site": site, "backend": backend, "config": overrides, "paths": paths, "handovers": 0}
    deadline = time.monotonic() + _ANOTHERS_START_SECONDS
    while not is_at_work(state_dir, site):
        with locks.holding(state_dir, f"start {file_for(state_dir, site).name}") as locked:
            if locked or time.monotonic() > deadline:
                if not is_at_work(state_dir, site):
                    spawn(state_dir, orders)
                return
        time.sleep(_RETRY_SECONDS)


def spawn(state_dir: Path, orders: Mapping[str, Any]) -> None:
    """Start a keeper with these orders, and wait until it has signed."""
    command = [sys.executable, "-P", "-m", "anybatch", *ARGUMENTS]
    log = state_dir / "keeper.log"
    try:
        if _scope_would_outlive_logout() and _started([*_OWN_SCOPE, *command], orders, log):
            return
        if _started(command, orders, log):
            return
    except OSError as error:
        raise ConfigError(f"cannot start the keeper: {error}") from None
    raise ConfigError(f"the keeper did not start: see {log}. Until then, run `anybatch wait --all`")


def _scope_would_outlive_logout() -> bool:
    """A logout may end all of a session's processes. Only a lingering user's systemd lives on for certain."""
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        return (LINGERING_USERS / getpass.getuser()).exists() and shutil.which(_OWN_SCOPE[0]) is not None
    return False


def _started(command: list[str], orders: Mapping[str, Any], log: Path) -> bool:
    keep_log = log.exists() and log.stat().st_size < _LARGEST_LOG_BYTES
    with open(log, "ab" if keep_log else "wb") as errors:
        try:
            started = subprocess.run(
                command,
                input=json.dumps(orders, default=_to_json).encode(),
                stdout=subprocess.PIPE,
                stderr=errors,
                env=_environment(),
                cwd="/",
                start_new_session=True,
                timeout=_START_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return False
    return started.stdout.endswith(READY)


def _to_json(value: object) -> object:
    """A setting as the configuration can read it back."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    return str(value)


def _environment() -> dict[str, str]:
    """The caller's, with its paths made absolute, since the keeper leaves the current folder."""
    environment = dict(os.environ)
    for name in ("ANYBATCH_CONFIG", "XDG_CONFIG_HOME"):
        if environment.get(name):
            environment[name] = os.path.abspath(os.path.expanduser(environment[name]))
    if search_path := environment.get("PYTHONPATH"):
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search_path.split(os.pathsep)))
    return environment
