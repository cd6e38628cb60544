"""A `Shell` that answers from recordings and runs nothing."""

import shlex
import threading
from collections.abc import Iterable
from typing import Literal

from anybatch._plugins.shell import Call, Reply, Shell
from anybatch.errors import ConfigError
from anybatch.testing._replay.recording import Recording, Row, read_rows

_MAX_LISTED = 10  # commands in a message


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
        self._rows: list[Row] = []
        for recording in recordings:
            for row in read_rows(recording):
                # The recorder writes one row for each hook call, with its commands inside.
                self._rows += row.get("calls", [row])
        for row in self._rows:
            if not row.get("argv") or isinstance(row["argv"], str):
                raise ConfigError(f"a recorded command needs argv, a list of words: {str(row)[:200]}")
        self._match = match
        self._unused = list(self._rows)
        self._lock = threading.Lock()
        self.calls: list[Call] = []

    def which(self, program: str) -> bool:
        """Whether the recordings hold a call of this program."""
        return any(program == row["argv"][0] for row in self._rows)

    def assert_done(self) -> None:
        """Raise `AssertionError` unless every recorded command was run."""
        if self._unused:
            raise AssertionError(f"recorded, but not run:\n{_listing(self._unused)}")

    def _execute(self, call: Call) -> Reply | None:
        with self._lock:
            self.calls.append(call)
            row = self._take_any(call.argv) if self._match == "argv" else self._take_next(call.argv)
        returncode = row.get("rc", 0)
        if returncode is None:
            return None
        return Reply(call.argv, returncode, row.get("stdout", ""), row.get("stderr", ""))

    def _take_next(self, argv: tuple[str, ...]) -> Row:
        """The next recorded command, which must be this one."""
        if self._unused:
            recorded = tuple(self._unused[0]["argv"])
            # A recorded program may stand behind `env` or `timeout`.
            if recorded == argv or (self._match == "program" and argv[0] in recorded):
                return self._unused.pop(0)
        raise _unexpected(argv, self._unused[:1])

    def _take_any(self, argv: tuple[str, ...]) -> Row:
        """The first unused recording of this command, or else its last one again."""
        for index, row in enumerate(self._unused):
            if tuple(row["argv"]) == argv:
                return self._unused.pop(index)
        for row in reversed(self._rows):
            if tuple(row["argv"]) == argv:
                return row
        same_program = [row for row in self._rows if row["argv"][0] == argv[0]]
        raise _unexpected(argv, same_program or self._rows)


def _unexpected(argv: tuple[str, ...], candidates: list[Row]) -> AssertionError:
    expected = f"expected:\n{_listing(candidates)}" if candidates else "the recording has no more"
    return AssertionError(f"unexpected command:\n  {shlex.join(argv)}\n{expected}")


def _listing(rows: Iterable[Row]) -> str:
    """The distinct commands of these rows, one a line."""
    lines = list(dict.fromkeys(f"  {shlex.join(row['argv'])}" for row in rows))
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"  and {len(lines) - _MAX_LISTED} more"]
    return "\n".join(lines)
