"""Cancels from clients on other hosts. `_protocol.CANCELS_FOLDER` says how they travel."""

import contextlib
import json
import os
import time

from anybatch_local._protocol import CANCEL_TAKEN, CANCEL_WANTED, CANCELS_CHECK_SECONDS, CANCELS_FOLDER
from anybatch_local._supervisor.supervisor import Supervisor


class Mailbox:
    """Looks for them now and then."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self.check_at = 0.0  # a `time.monotonic`
        with contextlib.suppress(OSError):  # now, since NFS would remember that it is missing
            os.makedirs(CANCELS_FOLDER, 0o700, exist_ok=True)

    def check_if_due(self) -> None:
        if time.monotonic() < self.check_at:
            return
        self.check_at = time.monotonic() + CANCELS_CHECK_SECONDS
        with contextlib.suppress(OSError):
            for name in os.listdir(CANCELS_FOLDER):
                with contextlib.suppress(OSError, TypeError, ValueError):  # a damaged one costs only itself
                    self._act_on(f"{CANCELS_FOLDER}/{name}")

    def _act_on(self, path: str) -> None:
        stem, suffix = os.path.splitext(path)
        if suffix not in (CANCEL_WANTED, CANCEL_TAKEN):
            return
        with open(path, "rb") as file:
            elements = json.load(file)
        self._supervisor.on_cancel(elements)  # again if it is taken, since a supervisor may have died
        if not self._supervisor.any_open(elements):
            os.unlink(path)
        elif suffix == CANCEL_WANTED:
            os.rename(path, stem + CANCEL_TAKEN)
