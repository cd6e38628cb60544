"""Runs recorded hook calls again, so that a bug report becomes a test."""

import contextlib
import difflib
import inspect
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import pluggy

from anybatch import hookspecs
from anybatch._model.values import Batch, Handle, Resources, Transfer
from anybatch._plugins.recorder import encode, scrub
from anybatch._plugins.shell import Call, Reply, Shell
from anybatch.errors import ConfigError
from anybatch.testing.shell import Recording, ReplayShell, Row, read

_WHICH = ["sh", "-c", 'command -v "$0"']  # what `Shell.which` runs behind a prefix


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
    rows = read(recording)
    hooks = [row for row in rows if "hook" in row]
    if not hooks:
        raise ConfigError("the recording holds no hook calls: give bare commands to ReplayShell")
    if not any(row.get("calls") or "argv" in row for row in rows):
        raise ConfigError("the recorded backend ran no commands, so a replay would reach its scheduler")
    with tempfile.TemporaryDirectory(prefix="anybatch") as folder:
        root = os.path.realpath(folder)
        if "state_dir" in inspect.signature(backend).parameters:
            options.setdefault("state_dir", Path(root))
        clients: dict[object, tuple[_Stage, pluggy.PluginManager]] = {}
        for number, row in enumerate(hooks, 1):
            if (client := row.get("client")) not in clients:
                manager = pluggy.PluginManager("anybatch")
                manager.add_hookspecs(hookspecs)
                stage = _Stage([each for each in rows if each.get("client") == client], root)
                manager.register(backend(stage, **options))
                clients[client] = stage, manager
            try:
                _run(row, *clients[client], root)
            except AssertionError as error:
                if row["hook"] != "capabilities":
                    raise AssertionError(f"hook call {number} ({row['hook']}): {error}") from None
    return len(hooks)


class _Stage(Shell):
    """One client's shell, which answers for one hook call at a time."""

    def __init__(self, rows: list[Row], root: str) -> None:
        super().__init__()
        calls = [call for row in rows for call in row.get("calls", [] if "hook" in row else [row])]
        self._present = {call["argv"][0]: True for call in calls}
        self._present |= {call["argv"][-1]: call["rc"] == 0 for call in calls if call["argv"][:3] == _WHICH}
        self._all = calls
        self._threaded = any("hook" not in row for row in rows)
        self._root = root

    def begin(self, row: Row, folders: set[str]) -> None:
        self._folders = folders
        self._own = [call for call in row.get("calls", []) if call["argv"][:3] != _WHICH]
        # Where calls overlapped, any of them may have asked for what the backend remembers.
        self._strict = not (row.get("overlap") or self._threaded)
        self._shell = ReplayShell(self._own, match="order" if self._strict else "argv")

    def finish(self) -> None:
        if self._strict:
            self._shell.assert_done()

    def which(self, program: str) -> bool:
        return self._present.get(program, False)

    def _execute(self, call: Call) -> Reply | None:
        argv = [scrub(word.replace(self._root, "")) for word in call.argv]
        shell = self._shell
        if not self._strict and all(argv != own["argv"] for own in self._own):
            shell = ReplayShell(self._all, match="argv")
        reply = shell._execute(Call(tuple(argv)))
        if self._strict:
            recorded = self._own[len(shell.calls) - 1].get("stdin", "")
            _same(f"the input of {argv[0]}", recorded, scrub(call.stdin.replace(self._root, "")))
        return reply and Reply(
            call.argv, reply.returncode, self.moved(reply.stdout), self.moved(reply.stderr)
        )

    def moved(self, text: str) -> str:
        for folder in self._folders:
            text = text.replace(self._root + folder, folder).replace(folder, self._root + folder)
        return text


def _run(row: Row, stage: _Stage, manager: pluggy.PluginManager, root: str) -> None:
    folders: set[str] = set()

    def inside(path: str) -> Path:
        if not path.startswith("/") or ".." in Path(path).parts:
            raise ValueError(f"{path} is no plain absolute path")
        return Path(root + path)

    def folder(path: str) -> Path:
        inside(path).mkdir(parents=True, exist_ok=True)
        folders.add(path)
        return inside(path)

    try:
        hook = getattr(manager.hook, row["hook"])
        args = _arguments(row["args"], folder)
        stage.begin(row, folders)
        for name, text in row.get("files", {}).items():
            inside(name).parent.mkdir(parents=True, exist_ok=True)
            inside(name).unlink(missing_ok=True)
            if text is not None:
                inside(name).write_bytes(stage.moved(text).encode(errors="surrogateescape"))
    except (AttributeError, KeyError, TypeError, ValueError, OSError) as error:
        raise ConfigError(f"cannot read the recorded call of {row['hook']}: {error!r}") from None
    expected = {key: row[key] for key in ("result", "error") if key in row}
    try:
        with _zone(row.get("utc_offset")):
            outcome = {"result": encode(hook(**args))}
    except AssertionError:
        raise
    except Exception as error:
        # An error of a narrower kind is still what was recorded.
        kinds = [kind.__name__ for kind in type(error).__mro__]
        recorded = expected.get("error", {}).get("type")
        outcome = {"error": {"type": recorded if recorded in kinds else kinds[0], "message": str(error)}}
        if expected.get("error", {}).keys() == {"type"}:
            del outcome["error"]["message"]
    was, now = (json.dumps(each, indent=1, sort_keys=True) for each in (expected, outcome))
    _same("the outcome", scrub(was), scrub(now.replace(root, "")))
    stage.finish()


def _arguments(args: Mapping[str, Any], folder: Callable[[str], Path]) -> dict[str, Any]:
    def handles(items: list[dict[str, str]]) -> list[Handle]:
        return [
            Handle(
                item["id"], item["token"], datetime.fromisoformat(item["submitted"]), folder(item["folder"])
            )
            for item in items
        ]

    if "handles" in args:
        return {**args, "handles": handles(args["handles"])}
    if "batch" not in args:
        return {}
    batch = dict(args["batch"])
    wanted = dict(batch.get("resources", {}))
    wanted["hosts"] = tuple(wanted.get("hosts", ()))
    if "time" in wanted:
        wanted["time"] = timedelta(seconds=wanted["time"])
    batch["resources"] = Resources(**wanted)
    batch["folder"] = home = folder(batch["folder"])
    batch["after"] = tuple(handles(batch.get("after", [])))
    batch["files"] = tuple(
        Transfer(home / Path(item["send"]).name, home / Path(item["fetch"]).name)
        for item in batch.get("files", [])
    )
    for transfer in batch["files"]:
        transfer.send.mkdir(exist_ok=True)
    return {"batch": Batch(**batch)}


def _same(what: str, recorded: str, now: str) -> None:
    if recorded != now:
        lines = difflib.unified_diff(recorded.split("\n"), now.split("\n"), "recorded", "now", lineterm="")
        raise AssertionError("\n".join([f"{what} differs", *lines]))


@contextlib.contextmanager
def _zone(offset: int | None) -> Iterator[None]:
    """Schedulers print and read local times."""
    if offset is None or offset == time.localtime().tm_gmtoff:
        yield
        return
    before = os.environ.get("TZ")
    os.environ["TZ"] = f"REC{'-' if offset > 0 else '+'}{abs(offset) // 3600}:{abs(offset) // 60 % 60:02}"
    time.tzset()
    try:
        yield
    finally:
        if before is None:
            del os.environ["TZ"]
        else:
            os.environ["TZ"] = before
        time.tzset()
