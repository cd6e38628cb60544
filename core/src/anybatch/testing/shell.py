"""A `Shell` that answers from recordings and runs nothing."""

import json
import os
import shlex
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from anybatch._plugins.shell import Call, Reply, Shell
from anybatch.errors import ConfigError

Row = Mapping[str, Any]
Recording = str | os.PathLike[str] | Iterable[Row]


def read(recording: Recording) -> list[Row]:
    """The objects of a JSON Lines file, or of a list."""
    if not isinstance(recording, str | os.PathLike):
        return list(recording)
    rows = []
    for number, line in enumerate(Path(recording).read_bytes().splitlines(), 1):
        try:
            text = line.decode("utf-8-sig").strip()
            if text and not isinstance(row := json.loads(text), dict):
                raise ValueError
        except (ValueError, RecursionError):
            raise ConfigError(f"{recording}, line {number}: a recording has one JSON object a line") from None
        if text:
            rows.append(row)
    return rows


class ReplayShell(Shell):
    """Answers from recordings, and raises `AssertionError` at a command that they do not hold.

    A recording is a JSON Lines file or a list of dicts. Each has `argv`, and may have `rc`, `stdout`
    and `stderr`. An `rc` of `null` is a command that ran out of time.

    Args:
        recordings: Read one after the other.
        match: `"order"`: commands come in the recorded order, with the recorded words.
            `"program"`: in the recorded order, with any arguments.
            `"argv"`: in any order. Each gets its recorded answers in turn, and the last one from then on.

    Attributes:
        calls: What was run so far, each with `argv`, `stdin`, `env`, `unset` and `cwd`.
    """

    def __init__(self, *recordings: Recording, match: Literal["order", "program", "argv"] = "order") -> None:
        super().__init__()
        if match not in ("order", "program", "argv"):
            raise ValueError(f"match must be 'order', 'program' or 'argv', not {match!r}")
        rows = [row for recording in recordings for row in read(recording)]
        # `Recorder` writes one line for each hook, with its commands inside.
        self._rows: list[Row] = [call for row in rows for call in row.get("calls", [row])]
        for row in self._rows:
            if not row.get("argv") or isinstance(row["argv"], str):
                raise ConfigError(f"a recorded command needs argv, a list of words: {str(row)[:200]}")
        self._match = match
        self._left = list(self._rows)
        self._lock = threading.Lock()
        self.calls: list[Call] = []

    def which(self, program: str) -> bool:
        """Whether the recordings hold a call of this program."""
        return any(program == row["argv"][0] for row in self._rows)

    def assert_done(self) -> None:
        """Raise `AssertionError` unless every recorded command was run."""
        if self._left:
            raise AssertionError(f"recorded, but not run:\n{_listing(self._left)}")

    def _execute(self, call: Call) -> Reply | None:
        with self._lock:
            self.calls.append(call)
            row = self._take(call.argv)
        code = row.get("rc", 0)
        return None if code is None else Reply(call.argv, code, row.get("stdout", ""), row.get("stderr", ""))

    def _take(self, argv: tuple[str, ...]) -> Row:
        candidates = self._left if self._match == "argv" else self._left[:1]
        for index, row in enumerate(candidates):
            # A recorded program may stand behind `env` or `timeout`.
            if tuple(row["argv"]) == argv or (self._match == "program" and argv[0] in row["argv"]):
                return self._left.pop(index)
        if self._match == "argv":
            if used := [row for row in self._rows if tuple(row["argv"]) == argv]:
                return used[-1]
            candidates = [row for row in self._rows if row["argv"][0] == argv[0]] or self._rows
        expected = f"expected:\n{_listing(candidates)}" if candidates else "the recording has no more"
        raise AssertionError(f"unexpected command:\n  {shlex.join(argv)}\n{expected}")


def _listing(rows: Iterable[Row]) -> str:
    lines = list(dict.fromkeys(f"  {shlex.join(row['argv'])}" for row in rows))
    return "\n".join(lines if len(lines) <= 10 else [*lines[:10], f"  and {len(lines) - 10} more"])
