"""The keeper: one detached waiting client per user and site, which exits when nothing needs it."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from anybatch._engine import locks
from anybatch._engine.loop import Loop
from anybatch.errors import AnybatchError, ConfigError

ARGUMENTS = ["wait", "--all", "--keeper"]


@dataclass(frozen=True)
class Keeper:
    """A keeper that is alive."""

    site: str
    host: str
    pid: int


def _take(file: Path) -> int | None:
    """The lock, unless a keeper has it. Somebody who only looks holds it shared, for a moment."""
    while (descriptor := locks.acquire(file)) is None:
        if (look := locks.acquire(file, shared=True)) is None:
            return None
        locks.release(look)
        time.sleep(0.005)
    return descriptor


def running(state_dir: Path) -> list[Keeper]:
    """The keepers of this journal, on any host."""
    found = []
    for file in sorted(state_dir.glob("keeper-*.lock")):
        if (look := locks.acquire(file, shared=True)) is not None:
            locks.release(look)
            continue
        try:
            found.append(Keeper(**json.loads(file.read_bytes())))
        except (ValueError, TypeError):  # it is just starting
            continue
    return found


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value)


def start(state_dir: Path, site: str, backend: str, overrides: Mapping[str, Any]) -> None:
    """Start the site's keeper, unless it runs. It has the caller's environment and settings."""
    if (descriptor := _take(locks.path(state_dir, "keeper", site))) is None:
        return
    paths = [name for name, value in overrides.items() if isinstance(value, os.PathLike)]
    settings = {"site": site, "backend": backend, "lock": descriptor, "config": overrides, "paths": paths}
    environment = dict(os.environ)
    for name in ("ANYBATCH_CONFIG", "XDG_CONFIG_HOME"):  # it leaves the current folder
        if environment.get(name):
            environment[name] = os.path.abspath(os.path.expanduser(environment[name]))
    if environment.get("PYTHONPATH"):
        environment["PYTHONPATH"] = os.pathsep.join(
            map(os.path.abspath, environment["PYTHONPATH"].split(os.pathsep))
        )
    log = state_dir / "keeper.log"
    try:
        with open(log, "ab" if log.exists() and log.stat().st_size < 1 << 20 else "wb") as errors:
            started = subprocess.run(
                [sys.executable, "-P", "-m", "anybatch", *ARGUMENTS],
                input=json.dumps(settings, default=_plain).encode(),
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=environment,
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


def _sign(descriptor: int, site: str, pid: int) -> None:
    os.ftruncate(descriptor, 0)
    os.pwrite(descriptor, json.dumps({"site": site, "host": socket.gethostname(), "pid": pid}).encode(), 0)


def serve(make_loop: Callable[[str, Mapping[str, Any]], Loop]) -> None:
    """The keeper's process. Its parent returns as soon as it is ready."""
    settings = json.load(sys.stdin)
    site, backend, descriptor = settings["site"], settings["backend"], settings["lock"]
    # As text, a folder would have its $NAME expanded.
    paths = {name: Path(settings["config"][name]) for name in settings["paths"]}
    loop = make_loop(backend, settings["config"] | paths)
    os.set_inheritable(descriptor, False)
    if pid := os.fork():
        _sign(descriptor, site, pid)
        os._exit(0)

    def needed() -> bool:
        return any(route[0] == backend and loop.here(route) for route in loop.needy())

    file, seen = locks.path(loop.journal.path.parent, "keeper", site), None
    while loop.journal.path.exists():
        began = time.process_time()
        try:
            loop.step(only=backend)
            if seen != (seen := loop.journal.version()) and not needed():
                locks.release(descriptor)
                # Work that came just now found the lock still held, and started no other keeper.
                if not needed() or (descriptor := _take(file)) is None:
                    return
                _sign(descriptor, site, os.getpid())
        except AnybatchError as error:  # such as a full disk, which may pass
            print(time.strftime("%F %T"), error, file=sys.stderr, flush=True)
            seen = None
            time.sleep(5)
        time.sleep(0.2 + min(5.0, 3 * (time.process_time() - began)))
