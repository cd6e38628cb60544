"""Why calls to a scheduler fail. The journal keeps it, since any client may have made the call.

An outage is the whole site's, and any answer ends it. An answer that cannot be read, or a "you may not",
is one hook's: it holds up no other hook, and lasts until that hook works.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from anybatch._journal.database import IN, Journal, many, printable
from anybatch._plugins.backend import BackendFault
from anybatch.errors import AnybatchError, ConfigError, RejectedError, SpecError, UnreadableError

LASTING = 3  # unreadable answers in a row, after which the fault is called ours

_HOW_TO_RECORD = (
    "record it for a bug report: run `anybatch doctor --record calls.jsonl`, or set "
    'record = "calls.jsonl" under [scheduler] in the configuration and repeat this command'
)
# A hook's failure concerns only the groups that wait for that hook.
_WAITED_FOR = f"""SELECT * FROM hook_failures WHERE site = ?1 AND CASE hook
    WHEN 'submit' THEN EXISTS (SELECT 1 FROM jobs INDEXED BY unsent_jobs WHERE phase = 0 AND grp {IN})
        OR EXISTS (SELECT 1 FROM batches WHERE unanswered AND grp {IN})
    WHEN 'find' THEN EXISTS (SELECT 1 FROM batches WHERE unanswered AND grp {IN})
    WHEN 'cancel' THEN EXISTS (SELECT 1 FROM cancels c JOIN batches b ON b.pk = c.batch WHERE grp {IN})
    ELSE EXISTS (SELECT 1 FROM batches INDEXED BY open_batches WHERE open > 0 AND grp {IN})
    END ORDER BY hook""".replace("(?)", "(?2)")


class Kind(StrEnum):
    """The three ways in which a call fails."""

    OUTAGE = "outage"
    UNREADABLE = "unreadable"
    DENIED = "denied"

    @staticmethod
    def of(error: AnybatchError) -> "Kind":
        """The kind of an error that a hook raised."""
        if isinstance(error, UnreadableError | BackendFault):
            return Kind.UNREADABLE
        if isinstance(error, ConfigError | RejectedError | SpecError):
            return Kind.DENIED
        return Kind.OUTAGE


@dataclass(frozen=True, slots=True)
class Trouble:
    """Calls that failed in a row: how the last one did, and when. An outage has no `hook`."""

    kind: Kind
    message: str
    count: int
    last: float
    hook: str | None = None

    @staticmethod
    def of(error: AnybatchError, count: int = 1) -> "Trouble":
        """A failure that only this client knows of."""
        return Trouble(Kind.of(error), _quoted(error), count, time.time())

    @property
    def ours(self) -> bool:
        """Whether answers have been unreadable for too long to be an accident."""
        return self.kind is Kind.UNREADABLE and self.count >= LASTING

    def describe(self, backend: str, version: str | None) -> str:
        """What to tell the user, with no full stop at its end."""
        message = self.message.removesuffix(".")
        if self.kind is Kind.OUTAGE:
            return f"{backend} cannot be reached: {message}"
        if self.kind is Kind.DENIED:
            return f"cannot go on with {backend}: {message}"
        what = f"cannot read an answer of {backend} {version or '(version unknown)'}: {message}"
        if not self.ours:
            return f"{what}. If this goes on, {_HOW_TO_RECORD}"
        return (
            f"{what}. This is a fault of anybatch's {backend} backend, not an outage, and it changes no "
            f"job's state. Please {_HOW_TO_RECORD}"
        )


def _quoted(error: AnybatchError) -> str:
    """An error's message may quote a job's environment from an answer, and ends up in bug reports."""
    from anybatch._plugins.recorder import scrub

    return scrub(str(error))


def note(journal: Journal, site: str, hook: str, error: AnybatchError) -> None:
    """Remember that a call failed."""
    kind, message, now = Kind.of(error), printable(_quoted(error)), time.time()
    if kind is Kind.OUTAGE:
        query = "UPDATE sites SET trouble = ?, failures = failures + 1, failed = ? WHERE site = ?"
        journal.rows(query, message, now, site)
        return
    with journal.transaction():
        before = of_hook(journal, site, hook)
        count = before.count + 1 if before and before.kind is kind else 1
        _end_outage(journal, site)
        values = site, hook, kind, message, count, now
        journal.rows("INSERT OR REPLACE INTO hook_failures VALUES (?, ?, ?, ?, ?, ?)", *values)


def clear(journal: Journal, site: str, hook: str) -> None:
    """Remember that a call worked."""
    _end_outage(journal, site)
    forget(journal, site, hook)


def forget(journal: Journal, site: str, hook: str) -> None:
    """Forget one hook's failures. An outage goes on."""
    journal.rows("DELETE FROM hook_failures WHERE site = ? AND hook = ?", site, hook)


def _end_outage(journal: Journal, site: str) -> None:
    journal.rows("UPDATE sites SET trouble = NULL, failures = 0 WHERE site = ? AND failures", site)


def outage(journal: Journal, site: str) -> Trouble | None:
    """The site's outage, if it has one."""
    rows = journal.rows("SELECT trouble, failures, failed FROM sites WHERE site = ? AND failures", site)
    return Trouble(Kind.OUTAGE, *rows[0]) if rows else None


def of_hook(journal: Journal, site: str, hook: str) -> Trouble | None:
    """What is wrong with one hook, apart from an outage."""
    found = _read(journal, "SELECT * FROM hook_failures WHERE site = ? AND hook = ?", site, hook)
    return found[0] if found else None


def of_groups(journal: Journal, site: str, groups: Collection[int]) -> list[Trouble]:
    """What keeps these groups' jobs waiting. During an outage nothing else is known to."""
    if down := outage(journal, site):
        return [down]
    return _read(journal, _WAITED_FOR, site, many(groups))


def _read(journal: Journal, query: str, *parameters: object) -> list[Trouble]:
    return [
        Trouble(Kind(row["kind"]), row["message"], row["count"], row["last"], row["hook"])
        for row in journal.rows(query, *parameters)
    ]
