"""Ends jobs that will never be sent."""

from collections.abc import Iterable

from anybatch._journal import Journal
from anybatch._journal.rows import Phase
from anybatch._model.values import ExitInfo, State


def end(journal: Journal, pks: Iterable[int], info: ExitInfo) -> None:
    """Those that were sent or have ended meanwhile stay as they are."""
    with journal.changing() as change:
        for job in journal.jobs.load(pks):
            if job.phase is Phase.UNSENT:
                change.end(job, info)


def end_as_refused(journal: Journal, pks: Iterable[int], error: Exception) -> None:
    """The scheduler or the site will not have them, and their submitter can no longer be told."""
    end(journal, pks, ExitInfo(State.FAILED, reason=f"was refused: {error}"))


def end_as_deleted(journal: Journal, pks: Iterable[int], folder: str) -> None:
    """What they need was in this folder."""
    end(journal, pks, ExitInfo(State.LOST, reason=f"its files in {folder} were deleted"))
