"""What a keeper runs: the loop, for as long as jobs need a client and no other keeper has taken over.

One that cannot work says so in its file, so that any command replaces it. It also tries a successor now and
then, which reads the configuration and loads the plugins afresh.
"""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from anybatch._engine import keeper
from anybatch._engine.loop import Loop
from anybatch._journal.processes import this_process
from anybatch.errors import AnybatchError

_STEP_SECONDS = 0.2
_REST_FACTOR = 3  # after a step, it also rests for this many times the CPU time that the step took
_LONGEST_REST_SECONDS = 5.0
_CHECK_SECONDS = 1.0  # between looks at its own file
_TOUCH_SECONDS = 20.0
_FIRST_HANDOVER_SECONDS = 5.0  # of trouble, before a successor is tried. It doubles with each
_LONGEST_HANDOVER_SECONDS = 300.0
_MOST_DOUBLINGS = 10


def serve(make_loop: Callable[[str, Mapping[str, Any]], Loop]) -> None:
    """Read what `keeper.spawn` sends, and get to work."""
    orders = json.load(sys.stdin)
    if os.fork():  # so that the keeper is no child that its starter has to reap
        os._exit(0)
    # As text, a folder would have its $NAME expanded.
    paths = {name: Path(orders["config"][name]) for name in orders["paths"]}
    duty = Duty(make_loop(orders["backend"], orders["config"] | paths), orders)
    duty.sign()
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), keeper.READY)
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), sys.stdout.fileno())
    duty.run()


def _identity(path: Path | str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _log(message: object) -> None:
    with contextlib.suppress(OSError):
        print(time.strftime("%F %T"), message, file=sys.stderr, flush=True)


class Duty:
    """Steps the loop for one backend."""

    def __init__(self, loop: Loop, orders: Mapping[str, Any]) -> None:
        self._loop = loop
        self._orders = orders
        self._backend: str = orders["backend"]
        self._journal = loop.journal
        self._journal.open()
        self._file = keeper.file_for(self._journal.folder, orders["site"])
        self._me = keeper.Keeper(orders["site"], *this_process(), self._journal.presence(), self._obstacle())
        self._own_files = {path: _identity(path) for path in (self._journal.path, __file__, sys.executable)}
        self._version_seen: object = None
        self._handovers: int = orders["handovers"]
        self._well_at = self._checked_at = self._signed_at = time.monotonic()

    def sign(self) -> None:
        keeper.sign(self._file, self._me)
        self._signed_at = time.monotonic()

    def run(self) -> None:
        while all(_identity(path) == before for path, before in self._own_files.items()):
            began = time.process_time()
            try:
                if not self._work():
                    return
                trouble = self._obstacle()
            except (AnybatchError, OSError) as error:  # such as a full disk, which may pass
                trouble, self._version_seen = str(error), None
                time.sleep(_CHECK_SECONDS)
            with contextlib.suppress(AnybatchError, OSError):
                if not self._keep_post(trouble):
                    return
            rest = min(_LONGEST_REST_SECONDS, _REST_FACTOR * (time.process_time() - began))
            time.sleep(_STEP_SECONDS + rest)
        _log("the journal or the installation was moved, deleted or replaced")
        if self._journal.path.exists() and self._is_mine_or_free():
            self._try_successor()

    def _work(self) -> bool:
        """Take a step. Returns whether a keeper is still needed."""
        self._loop.step(backend=self._backend)
        version, before = self._journal.version(), self._version_seen
        self._version_seen = version
        if version == before or self._is_needed():
            return True
        if not self._is_mine_or_free():
            return False
        self._file.unlink(missing_ok=True)
        self._checked_at = 0.0  # to sign again, if it stays
        return self._is_needed()  # work that came just now saw the signature, and started no other keeper

    def _is_needed(self) -> bool:
        routes = self._journal.groups.routes_needing_client()
        return any(route.backend == self._backend and self._loop.clusters.serving(route) for route in routes)

    def _obstacle(self) -> str | None:
        """What another process might not meet."""
        for cluster in self._loop.clusters.loaded():
            if cluster.backend.policy_error:
                return cluster.backend.policy_error
            for hook in sorted(cluster.health.denied_hooks):
                if failure := cluster.health.failure_of(hook):
                    return cluster.describe(failure)
        return None

    def _is_mine_or_free(self) -> bool:
        signer = keeper.signed_by(self._file)
        return signer is None or signer.presence == self._me.presence

    def _keep_post(self, trouble: str | None) -> bool:
        """Keep the signature true. Returns False once another keeper has taken over."""
        now = time.monotonic()
        if trouble is None:
            self._well_at = now
            if now - self._signed_at > _TOUCH_SECONDS:
                self._handovers = 0
        is_news = trouble != self._me.trouble
        if not is_news and now - self._checked_at < _CHECK_SECONDS:
            return True
        self._checked_at = now
        if not self._is_mine_or_free():
            return False
        self._me = replace(self._me, trouble=trouble)
        if is_news and trouble:
            _log(trouble)
        if is_news or now - self._signed_at > _TOUCH_SECONDS or not self._file.exists():
            self.sign()
        patience = _FIRST_HANDOVER_SECONDS * 2 ** min(self._handovers, _MOST_DOUBLINGS)
        return now - self._well_at < min(patience, _LONGEST_HANDOVER_SECONDS) or not self._try_successor()

    def _try_successor(self) -> bool:
        self._handovers += 1
        self._well_at = time.monotonic()
        try:
            keeper.spawn(self._journal.folder, {**self._orders, "handovers": self._handovers})
        except AnybatchError as error:
            _log(error)
            return False
        return True
