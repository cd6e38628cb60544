"""What `--workers` leaves for `--resume`, since its commands are not in the journal.

Each start has a folder, named after its time. In it, `keys` lists the commands that it set out to run,
and each worker appends a line for every success to a file of its own.
"""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from anybatch import ExitInfo, State
from anybatch_farm._run.results import End


def begin(folder: Path, keys: Iterable[str]) -> Path:
    """Make the folder of a new start."""
    (run := folder / f"run{time.time_ns():020}").mkdir()
    (run / "keys").write_text("\n".join(keys))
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


def latest(folder: Path) -> dict[str, tuple[datetime, End | None]]:
    """For each key, the last start that set out to run it, and its success if it had one."""
    found: dict[str, tuple[datetime, End | None]] = {}
    for keys in sorted(folder.glob("run*/keys")):
        when = began(keys.parent)
        found.update(dict.fromkeys(keys.read_text().split(), (when, None)))
        found.update((key, (when, success)) for key, success in successes(keys.parent))
    return found
