"""Runs recorded hook calls again, so that a bug report becomes a test."""

import contextlib
import difflib
import inspect
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pluggy

from anybatch import hookspecs
from anybatch._plugins.recorder import encode, scrub
from anybatch._plugins.shell import Call, Reply, Shell
from anybatch.errors import ConfigError
from anybatch.testing._replay.arguments import Sandbox, decode_arguments
from anybatch.testing._replay.recording import Recording, Row, read_rows
from anybatch.testing._replay.shell import ReplayShell

_WHICH = ["sh", "-c", 'command -v "$0" || exit 1']  # what `Shell.which` runs behind a prefix


def replay(recording: Recording, backend: Callable[..., object], /, **options: Any) -> int:
    """Run every hook call of a recording again, with the recorded answers to its commands.

    Such a recording comes from `anybatch doctor --record FILE`, or from `record = "FILE"` under
    `[scheduler]`. No command runs. Each recorded client gets a new instance of the backend, in its
    time zone, and batch folders move to a temporary one, with the files that the backend read there.
    `capabilities` is called but not compared, since it may read the site's own files.

    Args:
        recording: The file, or its lines as dicts.
        backend: The backend's class.
        options: Its keywords, as they were in `[backends.NAME]`.

    Returns:
        The number of hook calls.

    Raises:
        AssertionError: A command, its input, a result or an error is not the recorded one.
        ConfigError: This is no such recording, or its backend does not work through the `Shell`.
    """
    rows = read_rows(recording)
    hook_calls = [row for row in rows if "hook" in row]
    if not hook_calls:
        raise ConfigError("the recording holds no hook calls: give bare commands to ReplayShell")
    if not any(row.get("calls") or "argv" in row for row in rows):
        raise ConfigError("the recorded backend ran no commands, so a replay would reach its scheduler")
    with tempfile.TemporaryDirectory(prefix="anybatch") as folder:
        root = os.path.realpath(folder)
        if "state_dir" in inspect.signature(backend).parameters:
            options.setdefault("state_dir", Path(root))
        clients: dict[object, _RecordedClient] = {}
        for number, row in enumerate(hook_calls, 1):
            client_id = row.get("client")
            if client_id not in clients:
                own_rows = [each for each in rows if each.get("client") == client_id]
                clients[client_id] = _RecordedClient(own_rows, backend, options, root)
            try:
                clients[client_id].replay(row)
            except AssertionError as error:
                if row["hook"] != "capabilities":
                    raise AssertionError(f"hook call {number} ({row['hook']}): {error}") from None
    return len(hook_calls)


class _RecordedClient:
    """The instance of the backend that stands in for one recorded client's."""

    def __init__(
        self, rows: list[Row], backend: Callable[..., object], options: Mapping[str, Any], root: str
    ) -> None:
        self._root = root
        self._shell = _HookShell(rows)
        self._manager = pluggy.PluginManager("anybatch")
        self._manager.add_hookspecs(hookspecs)
        self._manager.register(backend(self._shell, **options))

    def replay(self, row: Row) -> None:
        """Make one recorded hook call again. Raise `AssertionError` if anything about it differs."""
        sandbox = Sandbox(self._root)
        try:
            hook = getattr(self._manager.hook, row["hook"])
            arguments = decode_arguments(row["args"], sandbox)
            self._shell.begin(row, sandbox)
            for path, text in row.get("files", {}).items():
                sandbox.restore_file(path, text)
        except (AttributeError, KeyError, TypeError, ValueError, OSError) as error:
            raise ConfigError(f"cannot read the recorded call of {row['hook']}: {error!r}") from None
        try:
            with _time_zone(row.get("utc_offset")):
                outcome = {"result": encode(hook(**arguments))}
        except AssertionError:
            raise
        except Exception as error:
            outcome = {"error": _describe_error(error, row.get("error", {}))}
        if row["hook"] == "capabilities" and "inheritance" not in row.get("result", {}):
            outcome.get("result", {}).pop("inheritance", None)  # release 0.1.0 recorded none
        expected = {key: row[key] for key in ("result", "error") if key in row}
        recorded = json.dumps(expected, indent=1, sort_keys=True)
        now = sandbox.to_recorded(json.dumps(outcome, indent=1, sort_keys=True))
        _expect_same("the outcome", scrub(recorded), scrub(now))
        self._shell.finish()


def _describe_error(error: Exception, recorded: Mapping[str, str]) -> dict[str, str]:
    """An error as a recording has it. A subclass counts as the recorded type, whose message is optional."""
    kinds = [kind.__name__ for kind in type(error).__mro__]
    description = {"type": recorded["type"] if recorded.get("type") in kinds else kinds[0]}
    if recorded.keys() != {"type"}:
        description["message"] = str(error)
    return description


def _is_which(command: Row) -> bool:
    return bool(command["argv"][: len(_WHICH)] == _WHICH)


class _HookShell(Shell):
    """One recorded client's shell, which answers for one hook call at a time: from `begin` to `finish`.

    A hook must run exactly its recorded commands, in order. That is relaxed where hook calls overlapped,
    or the backend ran commands in threads of its own: any of them may have fetched what the backend
    caches. It then gets any answer that this client recorded.
    """

    def __init__(self, rows: list[Row]) -> None:
        super().__init__()
        self._all_commands: list[Row] = []
        for row in rows:
            self._all_commands += row.get("calls", [] if "hook" in row else [row])
        self._used_threads = any("hook" not in row for row in rows)  # a command outside any hook call
        self._installed = {command["argv"][0]: True for command in self._all_commands}
        for command in filter(_is_which, self._all_commands):
            self._installed[command["argv"][-1]] = command["rc"] == 0

    def begin(self, row: Row, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._own_commands = [command for command in row.get("calls", []) if not _is_which(command)]
        self._strict = not (row.get("overlap") or self._used_threads)
        self._answers = ReplayShell(self._own_commands, match="order" if self._strict else "argv")

    def finish(self) -> None:
        if self._strict:
            self._answers.assert_done()

    def which(self, program: str) -> bool:
        return self._installed.get(program, False)

    def _execute(self, call: Call) -> Reply | None:
        sandbox = self._sandbox
        argv = [scrub(sandbox.to_recorded(word)) for word in call.argv]
        answers = self._answers
        if not self._strict and all(argv != command["argv"] for command in self._own_commands):
            answers = ReplayShell(self._all_commands, match="argv")
        reply = answers._execute(Call(tuple(argv)))
        if self._strict:
            recorded = self._own_commands[len(answers.calls) - 1].get("stdin", "")
            _expect_same(f"the input of {argv[0]}", recorded, scrub(sandbox.to_recorded(call.stdin)))
        if reply is None:
            return None
        stdout = sandbox.to_sandbox(reply.stdout)
        stderr = sandbox.to_sandbox(reply.stderr)
        return Reply(call.argv, reply.returncode, stdout, stderr)


def _expect_same(what: str, recorded: str, now: str) -> None:
    if recorded != now:
        lines = difflib.unified_diff(recorded.split("\n"), now.split("\n"), "recorded", "now", lineterm="")
        raise AssertionError("\n".join([f"{what} differs", *lines]))


@contextlib.contextmanager
def _time_zone(utc_offset: int | None) -> Iterator[None]:
    """Run in the zone that is this many seconds east of UTC. Schedulers print and read local times."""
    if utc_offset is None or utc_offset == time.localtime().tm_gmtoff:
        yield
        return
    previous = os.environ.get("TZ")
    sign = "-" if utc_offset > 0 else "+"  # POSIX counts westwards
    hours, minutes = divmod(abs(utc_offset) // 60, 60)
    os.environ["TZ"] = f"REC{sign}{hours}:{minutes:02}"
    time.tzset()
    try:
        yield
    finally:
        if previous is None:
            del os.environ["TZ"]
        else:
            os.environ["TZ"] = previous
        time.tzset()
