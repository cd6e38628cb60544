"""The SQLite file that holds all state, so that any client can carry on for any other. All SQL is here.

`Journal` has a member for each subject, whose methods return the typed values of rows.py.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from anybatch._journal.batches import Batches
from anybatch._journal.database import Database
from anybatch._journal.errors import JournalError
from anybatch._journal.groups import Groups
from anybatch._journal.jobs import Jobs
from anybatch._journal.receipts import Receipts
from anybatch._journal.sites import Sites
from anybatch._journal.transitions import Transitions
from anybatch._journal.tries import Tries
from anybatch._journal.workers import WorkerGroups

_FREE_SHARE = 0.25


class Journal:
    """A user's journal. It is made, or migrated, on first use."""

    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir
        self.path = state_dir / "journal.sqlite"
        self._db = Database(self.path)
        self.jobs = Jobs(self._db)
        self.groups = Groups(self._db)
        self.batches = Batches(self._db)
        self.sites = Sites(self._db)
        self.tries = Tries(self._db)
        self.receipts = Receipts(self._db)
        self.workers = WorkerGroups(self._db)

    def open(self) -> None:
        """Make the file and its folder now."""
        self._db.version()

    def presence(self) -> str:
        """The name of the lock that this client holds for as long as it lives."""
        return self._db.presence().name

    def transaction(self) -> contextlib.AbstractContextManager[None]:
        """All or nothing, with other writers shut out. It must not span a scheduler call."""
        return self._db.transaction()

    @contextlib.contextmanager
    def changing(self) -> Iterator[Transitions]:
        """A transaction in which jobs can be changed."""
        with self._db.transaction():
            transitions = Transitions(self._db)
            yield transitions
            transitions.flush()

    def version(self) -> object:
        """A value that changes whenever anybody has written."""
        return self._db.version()

    def shrink(self) -> None:
        """Give the file's free space back, if it is much and there is room for a copy of the rest."""
        if self._db.value("PRAGMA freelist_count") > self._db.value("PRAGMA page_count") * _FREE_SHARE:
            with contextlib.suppress(JournalError):
                self._db.run("VACUUM")

    def damage(self) -> str | None:
        """The first fault that SQLite's own check finds in the file."""
        found: str = self._db.value("PRAGMA quick_check(1)")
        return None if found == "ok" else found
