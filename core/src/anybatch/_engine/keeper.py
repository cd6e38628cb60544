"""The keeper: one detached waiting client per user and site, which exits when nothing needs it.

It holds a lock file for as long as it lives, and writes in that file who it is.
"""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from anybatch._engine import locks
from anybatch._engine.loop import Loop
from anybatch._journal.migrations import FORMAT
from anybatch.errors import AnybatchError, ConfigError

ARGUMENTS = ["wait", "--all", "--keeper"]

_LARGEST_LOG_BYTES = 1 << 20
_LOCK_RETRY_SECONDS = 0.005
_STEP_SECONDS = 0.2
_ERROR_PAUSE_SECONDS = 5.0
_REST_FACTOR = 3  # after a step, it also rests for this many times the CPU time that the step took
_LONGEST_REST_SECONDS = 5.0


@dataclass(frozen=True)
class Keeper:
    """A keeper that is alive."""

    site: str
    host: str
    pid: int


def _lock_file(state_dir: Path, site: str) -> Path:
    """Each format has its own: a keeper from before a migration cannot work, and must not block a new one."""
    return locks.path(state_dir, "keeper", f"{site} {FORMAT}")


def _has_keeper(file: Path) -> bool:
    """To look, take the lock shared for a moment."""
    descriptor = locks.acquire(file, shared=True)
    if descriptor is not None:
        locks.release(descriptor)
    return descriptor is None


def _take_lock(file: Path) -> int | None:
    """The lock, unless a keeper has it. Somebody who only looks is waited for."""
    while (descriptor := locks.acquire(file)) is None:
        if _has_keeper(file):
            return None
        time.sleep(_LOCK_RETRY_SECONDS)
    return descriptor


def _sign(descriptor: int, site: str, pid: int) -> None:
    os.ftruncate(descriptor, 0)
    os.pwrite(descriptor, json.dumps(asdict(Keeper(site, socket.gethostname(), pid))).encode(), 0)


def running(state_dir: Path) -> list[Keeper]:
    """The keepers of this journal, on any host."""
    found = []
    for file in filter(_has_keeper, sorted(state_dir.glob("keeper-*.lock"))):
        try:
            found.append(Keeper(**json.loads(file.read_bytes())))
        except (ValueError, TypeError):  # it is just starting
            continue
    return found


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


def start(state_dir: Path, site: str, backend: str, overrides: Mapping[str, Any]) -> None:
    """Start the site's keeper, unless it runs. It has the caller's environment and settings."""
    descriptor = _take_lock(_lock_file(state_dir, site))
    if descriptor is None:
        return
    paths = [name for name, value in overrides.items() if isinstance(value, os.PathLike)]
    orders = {"site": site, "backend": backend, "lock": descriptor, "config": overrides, "paths": paths}
    log = state_dir / "keeper.log"
    try:
        keep_log = log.exists() and log.stat().st_size < _LARGEST_LOG_BYTES
        with open(log, "ab" if keep_log else "wb") as errors:
            started = subprocess.run(
                [sys.executable, "-P", "-m", "anybatch", *ARGUMENTS],
                input=json.dumps(orders, default=_to_json).encode(),
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=_environment(),
                cwd="/",
                pass_fds=[descriptor],
                start_new_session=True,
            )
    except OSError as error:
        raise ConfigError(f"cannot start the keeper: {error}") from None
    finally:
        os.close(descriptor)  # the keeper's copy holds the lock
    if started.returncode:
        raise ConfigError(f"the keeper did not start: see {log}. Until then, run `anybatch wait --all`")


def serve(make_loop: Callable[[str, Mapping[str, Any]], Loop]) -> None:
    """The keeper's process, which reads what `start` sends. Its parent returns as soon as it is ready."""
    orders = json.load(sys.stdin)
    # As text, a folder would have its $NAME expanded.
    paths = {name: Path(orders["config"][name]) for name in orders["paths"]}
    loop = make_loop(orders["backend"], orders["config"] | paths)
    os.set_inheritable(orders["lock"], False)
    if pid := os.fork():
        _sign(orders["lock"], orders["site"], pid)
        os._exit(0)
    _Duty(loop, orders["backend"], orders["site"], orders["lock"]).run()


class _Duty:
    """Steps the loop for one backend while jobs need a client."""

    def __init__(self, loop: Loop, backend: str, site: str, lock: int) -> None:
        self._loop = loop
        self._backend = backend
        self._site = site
        self._lock = lock

    def run(self) -> None:
        journal = self._loop.journal
        version_seen = None
        while journal.path.exists():
            began = time.process_time()
            try:
                self._loop.step(backend=self._backend)
                version = journal.version()
                if version != version_seen and self._resign():
                    return
                version_seen = version
            except AnybatchError as error:  # such as a full disk, which may pass
                print(time.strftime("%F %T"), error, file=sys.stderr, flush=True)
                version_seen = None
                time.sleep(_ERROR_PAUSE_SECONDS)
            rest = min(_LONGEST_REST_SECONDS, _REST_FACTOR * (time.process_time() - began))
            time.sleep(_STEP_SECONDS + rest)

    def _is_needed(self) -> bool:
        routes = self._loop.journal.groups.routes_needing_client()
        return any(route.backend == self._backend and self._loop.clusters.serving(route) for route in routes)

    def _resign(self) -> bool:
        """Give up the lock if nothing needs a keeper. Returns whether it did."""
        if self._is_needed():
            return False
        locks.release(self._lock)
        # Work that came just now found the lock still held, and started no other keeper.
        if not self._is_needed():
            return True
        lock = _take_lock(_lock_file(self._loop.journal.path.parent, self._site))
        if lock is None:
            return True
        self._lock = lock
        _sign(lock, self._site, os.getpid())
        return False
