"""How a file is run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """How a file is run.

    Attributes:
        label: Names the file from one run to the next.
        exclusive: The label names this set of jobs alone, so any open job under it is the file's.
        limited: `--limit` may have left some of its jobs out.
        template: The text of `--cmd`.
        only: The values of `--only`.
        force: Those of `--force`.
    """

    label: str
    exclusive: bool = False
    limited: bool = False
    template: str | None = None
    resume: bool = False
    only: Sequence[str] = ()
    force: Sequence[str] = ()
    fail_fast: bool = False
    pack: int | None = None
    max_running: int | None = None


def label_for(name: str | None) -> str:
    """Return the journal's label for a file's jobs. Those with no file are known by the current folder."""
    if name is None:
        return f"farm in {os.getcwd()}"
    return f"farm {name}"
