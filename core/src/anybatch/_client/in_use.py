"""Keeps `clean` from the groups that a live client still needs.

Each has a shared lock, which `clean` must get alone. So a client that dies leaves nothing behind.
"""

import bisect
import threading
import time
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from anybatch._journal import locks
from anybatch._journal.rows import GroupRow

_RETRY_SECONDS = 0.01


def lock_of_label(label: str) -> str:
    """A group's own lock is named by its key."""
    return f"label {label}"


def lock_of_settings(name: str) -> str:
    return f"settings {name}"


def _release_all(held: dict[locks.Name, locks.Lock]) -> None:
    while held:
        held.popitem()[1].release()


class Keeping:
    """What one wait or one command keeps, until it lets go or is itself gone."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._held: dict[locks.Name, locks.Lock] = {}
        weakref.finalize(self, _release_all, self._held).atexit = False

    def add(self, names: Iterable[locks.Name], patience: float = 0.0) -> None:
        """What `clean` is removing just now is waited for so many seconds, and then left out."""
        deadline = time.monotonic() + patience
        for name in names:
            if name in self._held:
                continue
            while (
                not (lock := locks.acquire(self._state_dir, name, shared=True))
                and time.monotonic() < deadline
            ):
                time.sleep(_RETRY_SECONDS)
            if lock and self._held.setdefault(name, lock) is not lock:  # another thread was quicker
                lock.release()

    def discard(self, name: locks.Name) -> None:
        if lock := self._held.pop(name, None):
            lock.release()

    def let_go(self) -> None:
        _release_all(self._held)


@dataclass(slots=True)
class _Awaited:
    group_pk: int
    first_job: int
    told: bytearray  # for each job, whether the program has learnt its end
    left: int


class InUse:
    """A client's needs: those of its waits, and each group that it submitted, until it has told all ends."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._lock = threading.Lock()
        self._all: weakref.WeakSet[Keeping] = weakref.WeakSet()
        self._submitted = self.new_keeping()
        self._awaited: list[_Awaited] = []  # in the order of their keys
        self.for_command = self.new_keeping()

    def new_keeping(self) -> Keeping:
        keeping = Keeping(self._state_dir)
        with self._lock:
            self._all.add(keeping)
        return keeping

    def submitted(self, group: GroupRow) -> None:
        self._submitted.add([group.pk])
        awaited = _Awaited(group.pk, group.first_job, bytearray(group.size), group.size)
        with self._lock:
            bisect.insort(self._awaited, awaited, key=lambda each: each.first_job)

    def awaited_groups(self) -> list[int]:
        """The keys of the groups that this client submitted, and of which it has not told every end."""
        with self._lock:
            return [each.group_pk for each in self._awaited]

    def told(self, pks: Iterable[int]) -> None:
        """The program has learnt how these jobs ended."""
        with self._lock:
            for pk in pks if self._awaited else ():
                place = bisect.bisect_right(self._awaited, pk, key=lambda each: each.first_job) - 1
                if place >= 0 and self._note_told(self._awaited[place], pk):
                    self._submitted.discard(self._awaited.pop(place).group_pk)

    @staticmethod
    def _note_told(group: _Awaited, pk: int) -> bool:
        """Returns whether that was the group's last."""
        position = pk - group.first_job
        if position < len(group.told) and not group.told[position]:
            group.told[position] = True
            group.left -= 1
        return not group.left

    def let_go_of_submitted(self) -> None:
        with self._lock:
            self._awaited.clear()
            self._submitted.let_go()

    def let_go(self) -> None:
        """Of everything."""
        self.let_go_of_submitted()
        with self._lock:
            for keeping in list(self._all):
                keeping.let_go()
