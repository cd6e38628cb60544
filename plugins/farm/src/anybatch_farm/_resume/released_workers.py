"""Reads what `--workers` of release 0.1.0 left in the spool, since its commands are not in the journal.

Each start has a folder, named after its time. In it, `keys` lists the commands that it set out to run,
and each worker has a file with a line for every success.
"""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from anybatch import ExitInfo, State
from anybatch_farm._resume.earlier import Earlier


@dataclass(slots=True)
class _Command:
    """The `Earlier` of a command. One that left no success counts as lost."""

    id: str
    key: str | None
    submitted: datetime
    state: State = State.LOST
    info: ExitInfo | None = None
    attempts: int = 0
    native_id: str | None = None
    paths: tuple[Path, Path] | None = None
    times: tuple[float, float] | None = None
    tag: str | None = None
    stopping: bool = False
    retry_changes: tuple[str, ...] = ()
    job: None = None
    replaced_by: None = None

    def streams(self) -> tuple[Path, Path] | None:
        return self.paths

    def file_times(self) -> tuple[float, float] | None:
        return self.times


def tries(folder: Path) -> Iterator[Earlier]:
    """Each command that a start has set out to run."""
    for run in (keys.parent for keys in folder.glob("run*/keys")):
        began = datetime.fromtimestamp(int(run.name.removeprefix("run")) / 1e9, UTC)
        commands = {key: _Command(run.name, key, began) for key in (run / "keys").read_text().split()}
        for path in run.glob("*.jsonl"):
            for line in path.read_bytes().splitlines():
                with contextlib.suppress(ValueError, KeyError, TypeError):  # a crash has cut it short
                    success = _success(line, began)
                    commands[success.key or ""] = success
        yield from commands.values()


def _success(line: bytes, submitted: datetime) -> _Command:
    record = json.loads(line)
    times = record["started"], record["ended"]
    started, ended = (datetime.fromtimestamp(time, UTC) for time in times)
    return _Command(
        record["worker"],
        record["key"],
        submitted,
        State.SUCCEEDED,
        ExitInfo(State.SUCCEEDED, 0, host=record["host"], started=started, ended=ended),
        attempts=record["attempt"],
        native_id=record["worker"],
        paths=(Path(record["stdout"]), Path(record["stderr"])),
        times=times,
    )
