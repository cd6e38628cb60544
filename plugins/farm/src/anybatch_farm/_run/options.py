"""How a file is run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from anybatch_farm._run.workers import Workers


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
    workers: Workers | None = None

    def sharing(self) -> dict[str, Any]:
        """The arguments of `Client.submit_many` that say how the jobs share the scheduler."""
        workers = self.workers.arguments() if self.workers else {}
        return {"pack": self.pack, "max_running": self.max_running, **workers}


def label_for(name: str | None) -> str:
    """Return the journal's label for a file's jobs. Those with no file are known by the current folder."""
    if name is None:
        return f"farm in {os.getcwd()}"
    return f"farm {name}"
