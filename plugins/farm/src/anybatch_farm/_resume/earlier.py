"""An earlier try of a job, wherever it ran."""

from datetime import datetime
from pathlib import Path
from typing import Protocol

from anybatch import ExitInfo, Job, State


class Earlier(Protocol):
    """The core's `Receipt`, which describes each member, or the like from `released_workers`."""

    id: str
    tag: str | None
    key: str | None
    state: State
    stopping: bool
    submitted: datetime
    attempts: int
    native_id: str | None
    retry_changes: tuple[str, ...]

    @property
    def info(self) -> ExitInfo | None: ...

    @property
    def job(self) -> Job | None: ...

    @property
    def replaced_by(self) -> str | None: ...

    def streams(self) -> tuple[Path, Path] | None: ...

    def file_times(self) -> tuple[float, float] | None: ...
