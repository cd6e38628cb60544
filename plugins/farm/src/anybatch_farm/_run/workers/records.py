"""What `--workers` leaves for `--resume`, since its commands are not in the journal.

Each start has a folder, named after its time. In it, `keys` lists the commands that it set out to run,
and each worker appends a line for every success to a file of its own. `archive` copies both out of the
reach of `clean`.
"""

import contextlib
import json
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from anybatch import ExitInfo, State
from anybatch_farm._resume.earlier import Earlier
from anybatch_farm._run.results import End


@dataclass(slots=True)
class _Command:
    """The `Earlier` of a command. One that left no success counts as lost."""

    id: str
    tag: str | None
    key: str | None
    state: State
    submitted: datetime
    success: End | None
    attempts: int = 0
    native_id: str | None = None
    stopping: bool = False
    retry_changes: tuple[str, ...] = ()
    job: None = None
    replaced_by: None = None

    @property
    def info(self) -> ExitInfo | None:
        return self.success.info if self.success else None

    def streams(self) -> tuple[Path, Path] | None:
        end = self.success
        return (Path(end.stdout), Path(end.stderr)) if end and end.stdout and end.stderr else None

    def file_times(self) -> tuple[float, float] | None:
        info = self.info
        return (
            (info.started.timestamp(), info.ended.timestamp())
            if info and info.started and info.ended
            else None
        )


def begin(folder: Path, keys: Iterable[tuple[str, str | None]]) -> Path:
    """Make the folder of a new start. Each key comes with its job's tag."""
    (run := folder / f"run{time.time_ns():020}").mkdir()
    (run / "keys").write_text("\n".join(f"{key}\t{json.dumps(tag)}" for key, tag in keys))
    return run


def append(run: Path, worker: str, record: Mapping[str, Any]) -> None:
    """Note a success."""
    with open(run / f"{worker}.jsonl", "ab", buffering=0) as file:
        file.write(json.dumps(record).encode() + b"\n")


def successes(run: Path, worker: str = "*") -> Iterator[tuple[str, End]]:
    """Those of one start, by key. A line that a crash cut short is none."""
    for path in run.glob(f"{worker}.jsonl"):
        for line in path.read_bytes().splitlines():
            try:
                record = json.loads(line)
                yield record["key"], end(run, record)
            except (ValueError, KeyError, TypeError):
                continue


def began(run: Path) -> datetime:
    """When that start was."""
    return datetime.fromtimestamp(int(run.name.removeprefix("run")) / 1e9, UTC)


def end(run: Path, record: Mapping[str, Any]) -> End:
    """A worker's record as a value."""
    started, ended = (datetime.fromtimestamp(record[name], UTC) for name in ("started", "ended"))
    info = ExitInfo(
        State(record["state"]), record["code"], None, record["reason"], record["host"], started, ended
    )
    worker = record["worker"]
    return End(info, worker, worker, began(run), record["attempt"], record["stdout"], record["stderr"])


def archive(run: Path, lasting: Path) -> None:
    """Copy a start's records. If that fails, its commands run again after `clean`."""
    with contextlib.suppress(OSError):
        (lasting / run.name).mkdir(exist_ok=True)
        for path in (*run.glob("*.jsonl"), run / "keys"):
            shutil.copyfile(path, lasting / run.name / path.name)


def tries(folder: Path, lasting: Path) -> Iterator[Earlier]:
    """Each command that a start has set out to run."""
    runs = {keys.parent.name: keys.parent for place in (lasting, folder) for keys in place.glob("run*/keys")}
    for run in runs.values():
        done, submitted = dict(successes(run)), began(run)
        for line in (run / "keys").read_text().splitlines():
            key, _, stored_tag = line.partition("\t")
            tag = json.loads(stored_tag or "null")
            if end := done.get(key):
                yield _Command(end.id or "", tag, key, State.SUCCEEDED, submitted, end, end.attempts, end.id)
            else:
                yield _Command(run.name, tag, key, State.LOST, submitted, None)
