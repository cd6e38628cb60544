"""Whether a job's parents let it run. No scheduler keeps the order for a worker, so it reads their claims."""

from __future__ import annotations

import re
from typing import NamedTuple

from . import claims
from .task import Task, claim_path, folder_of

_END = re.compile(r"^end ([0-9]+) .* \.\n", re.MULTILINE)
_ABANDONED = "note abandoned\n"


class Obstacle(NamedTuple):
    """Why a job cannot run now. It has one of the two.

    Attributes:
        waits_for: The claim of a parent that has yet to end.
        claim_text: What to write to its own claim, since only a client can run it, or nobody will.
    """

    waits_for: str = ""
    claim_text: str = ""


def find_obstacle(task: Task) -> Obstacle | None:
    """Parents that allow it are taken off its list. The last comes first, since that tends to end last."""
    while task.parents:
        token, first, count, must_succeed, may_retry = run = task.parents[-1]
        claim = claim_path(folder_of(token, task.batch), first + count - 1)
        if obstacle := _judge(claim, must_succeed=must_succeed, may_retry=may_retry):
            return obstacle
        run[2] -= 1
        if count == 1:
            task.parents.pop()
    # A node that was given up for dead may have run an earlier attempt to its end.
    if any(" ok .\n" in (claims.read(claim) or "") for claim in task.earlier_claims):
        return Obstacle(claim_text=claims.DEFERRED)
    return None


def have_allowed(task: Task) -> bool:
    """Whether the parents that a scheduler has waited for ended as they had to: see `_ab_parents_allow`."""
    for parent in task.queued_parents:
        kind, _, claim = parent.partition(":")
        text = claims.read(claim) or ""
        if " ok .\n" not in text and not (kind == "any" and text.startswith("start ")):
            return False
    return True


def is_open(claim: str) -> bool:
    """Whether the job of this claim may still run, or is running."""
    return _is_open(claims.read(claim))


def _is_open(text: str | None) -> bool:
    return text is not None and not (
        text.startswith(claims.DEFERRED) or _ABANDONED in text or _END.search(text)
    )


def _judge(claim: str, *, must_succeed: bool, may_retry: bool) -> Obstacle | None:
    text = claims.read(claim)
    if text and " ok .\n" in text:
        return None
    if _is_open(text):
        return Obstacle(waits_for=claim)
    if not text or not _will_never_succeed(text, may_retry=may_retry):
        return Obstacle(claim_text=claims.DEFERRED)
    return Obstacle(claim_text=claims.SKIPPED) if must_succeed else None


def _will_never_succeed(text: str, *, may_retry: bool) -> bool:
    if text == claims.SKIPPED:
        return True
    end = _END.search(text)
    return not may_retry and end is not None and (end[1] != "0" or " plain .\n" in text)
