"""Writes a backend's hook calls to a file, with no environment values, for `anybatch.testing.replay`.

Each line is one hook call: `hook`, `args`, the commands that it ran (`calls`), the files that it read
in a batch's folder (`files`), and its `result` or `error`. `client` tells one instance of the backend
from another, since an instance may remember an answer. `overlap` marks a call that did not run alone.
"""

import dataclasses
import fcntl
import functools
import json
import logging
import os
import re
import sys
import threading
import time
from collections.abc import Generator, Mapping, Sequence, Set
from contextvars import ContextVar
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from anybatch._model import log
from anybatch._model.values import Action, Batch, Handle
from anybatch._plugins.shell import Call, Reply
from anybatch.errors import ConfigError
from anybatch.hookspecs import hookimpl

_Wrapper = Generator[None, Any, Any]
# Innermost, so that what a policy changes is not taken for the backend's doing.
_wrapper = hookimpl(wrapper=True, trylast=True)

_LARGEST_FILE = 4 << 20
_SECRET = re.compile("TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH|COOKIE|JWT", re.IGNORECASE)
# Where schedulers echo a job's environment. Each list is emptied and the layout around it is kept.
_ECHOES = [
    (re.compile(pattern, re.MULTILINE | re.DOTALL), replacement)
    for pattern, replacement in [
        (r'^([ \t]*)("Variable_List": ?\{)\n.*?(\n\1\}|\Z)', r"\1\2\3"),
        (r'("Variable_List": ?\{)(?!\n)(?:"(?:\\.|[^"\\])*"?|[^"}])*', r"\1"),
        (  # a value may look like the next field, but the scheduler's own variables come last
            r"^([ \t]*Variable_List = )(?:(?:(?!\nJob Id: ).)*_O_[A-Z]+=)?"
            r".*?(?=\n {4}[\w.]+ = |\n+Job Id: |\n*\Z)",
            r"\1A=0",
        ),
        (r"(\|Variable_List=)(?:\\.|[^|\\])*?(?=\||\nJob Id: |\n*\Z)", r"\1A=0"),
        (r"(<(Variable_List|JB_env_list)>).*?(</\2>|\Z)", r"\1\3"),
        (r"^(env_list: *).*?(?=\n[a-z_ ]+\d*: {2}|\n={10}|\n*\Z)", r"\1A=0"),
        (r'("Env(?:ironment)?": ?")(?:\\.|[^"\\])*', r"\1"),
        (r'^(Env(?:ironment)? = ")[^\n]*', r'\1"'),
    ]
]


def scrub(text: str) -> str:
    """Remove environment values from what a scheduler printed.

    Lists of variables are emptied. `NAME=value` from this process's environment is masked anywhere,
    and so is the bare value of a variable that is named like a secret. Other bare values stay, since a
    user's name or a folder is also part of the scheduler's answers.
    """
    for pattern, replacement in _ECHOES:
        text = pattern.sub(replacement, text)
    for name, value in sorted(os.environ.items(), key=lambda pair: -len(pair[1])):
        if value and value in text:
            mask = "x" * len(value)  # the same width, for answers in columns
            if len(value) >= 8 and _SECRET.search(name):
                text = text.replace(value, mask)
            else:
                text = re.sub(
                    rf"(?<![\w-])({re.escape(name)}=){re.escape(value)}(?!\w)", rf"\g<1>{mask}", text
                )
    return text


def encode(value: Any) -> Any:
    """A hook's argument or result as JSON. Fields at their default are left out."""
    if dataclasses.is_dataclass(value):
        pairs = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {field.name: encode(item) for field, item in pairs if item != field.default}
    match value:
        case Mapping():
            return {f"{k.token}/{k.id}" if isinstance(k, Handle) else k: encode(v) for k, v in value.items()}
        case Set():
            return sorted(map(encode, value))
        case list() | tuple():
            return [encode(item) for item in value]
        case datetime():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case None | int() | float():
            return value
    return str(value)


def _scrubbed(value: Any) -> Any:
    match value:
        case dict():
            return {_scrubbed(key): _scrubbed(item) for key, item in value.items()}
        case list():
            return [_scrubbed(item) for item in value]
    return scrub(value) if isinstance(value, str) else value


@dataclasses.dataclass(eq=False)
class _Running:
    """What one hook call has done so far."""

    folders: tuple[str, ...]
    calls: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    files: dict[str, str | None] = dataclasses.field(default_factory=dict)
    overlap: bool = False


_running: ContextVar[_Running | None] = ContextVar("running", default=None)


def _note_read(event: str, args: tuple[Any, ...]) -> None:
    """Keep the files that a hook reads. The rest of a batch's folder holds the job's environment."""
    if event != "open" or not (running := _running.get()) or isinstance(args[0], int):
        return
    path = os.fsdecode(args[0])
    if args[2] & (os.O_WRONLY | os.O_RDWR) or not path.startswith(running.folders):
        return
    outer = _running.set(None)
    try:
        if not os.path.lexists(path):
            running.files.setdefault(path, None)
        elif os.path.isfile(path):
            with open(path, "rb") as file:
                running.files[path] = file.read(_LARGEST_FILE).decode(errors="surrogateescape")
    except (OSError, ValueError):
        pass  # the backend is about to meet the same error
    finally:
        _running.reset(outer)


@functools.cache
def _watch_reads() -> None:
    sys.addaudithook(_note_read)


class Recorder:
    """A pluggy plugin and a `Shell` listener. Threads and processes may share one file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).absolute()
        self._client = os.urandom(4).hex()
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._open: set[_Running] = set()
        self._last_poll: dict[str, object] = {}
        try:
            os.close(self._descriptor())
        except OSError as error:
            raise ConfigError(f"cannot record to {self._path}: {error.strerror}") from None
        _watch_reads()

    def listener(self, call: Call, reply: Reply | None) -> None:
        """Note one command. Its variables are left out."""
        row: dict[str, Any] = {"argv": list(call.argv), "stdin": call.stdin, "rc": None}
        if reply:
            row |= {"rc": reply.returncode, "stdout": reply.stdout, "stderr": reply.stderr}
        if running := _running.get():
            running.calls.append(row)
        else:  # from a thread of the backend's own
            self._append(_scrubbed(row))

    @_wrapper
    def submit(self, batch: Batch) -> _Wrapper:
        return (yield from self._record("submit", [batch, *batch.after], batch=batch))

    @_wrapper
    def find(self, batch: Batch) -> _Wrapper:
        return (yield from self._record("find", [batch], batch=batch))

    @_wrapper
    def preview(self, batch: Batch) -> _Wrapper:
        return (yield from self._record("preview", [batch], batch=batch))

    @_wrapper
    def monitor(self, handles: Sequence[Handle]) -> _Wrapper:
        return (yield from self._record("monitor", handles, handles=handles))

    @_wrapper
    def cancel(self, handles: Sequence[Handle]) -> _Wrapper:
        return (yield from self._record("cancel", handles, handles=handles))

    @_wrapper
    def exit_info(self, handles: Sequence[Handle]) -> _Wrapper:
        return (yield from self._record("exit_info", handles, handles=handles))

    @_wrapper
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> _Wrapper:
        return (yield from self._record("control", handles, handles=handles, action=action, value=value))

    @_wrapper
    def capabilities(self) -> _Wrapper:
        return (yield from self._record("capabilities", []))

    def _record(self, hook: str, about: Sequence[Batch | Handle], **args: object) -> _Wrapper:
        running = _Running(tuple({f"{item.folder}{os.sep}" for item in about}))
        with self._lock:
            self._open.add(running)
            # A forked child shares what the backend remembered before the fork, and nothing after it.
            if len(self._open) > 1 or os.getpid() != self._pid:
                for each in self._open:
                    each.overlap = True
        row = {"hook": hook, "args": encode(args)}
        outer = _running.set(running)
        try:
            result = yield
            row["result"] = encode(result)
            return result
        except Exception as error:
            # A message may quote a piece of an answer, out of the layout that `scrub` knows.
            safe = _scrubbed(running.calls) == running.calls
            row["error"] = {"type": type(error).__name__} | ({"message": str(error)} if safe else {})
            raise
        finally:
            _running.reset(outer)
            with self._lock:
                self._open.discard(running)
                if ("result" in row or "error" in row) and not self._repeats(row, running):
                    row |= {"calls": running.calls, "files": running.files, "overlap": running.overlap}
                    self._append(_scrubbed(row) | {"utc_offset": time.localtime().tm_gmtoff})

    def _repeats(self, row: dict[str, Any], running: _Running) -> bool:
        """Whether a poll asked and learnt the same as the one before it."""
        if row["hook"] not in ("monitor", "exit_info"):
            return False
        poll = (dict(row), [(call["argv"], call["rc"]) for call in running.calls])
        before, self._last_poll[row["hook"]] = self._last_poll.get(row["hook"]), poll
        return poll == before

    def _descriptor(self) -> int:
        return os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def _append(self, row: dict[str, Any]) -> None:
        try:
            with open(self._descriptor(), "w", encoding="ascii") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.write(json.dumps(row | {"client": self._client}) + "\n")
        except OSError as error:  # a full disk must not lose the ids that a submit returned
            log.event("not_recorded", logging.WARNING, path=str(self._path), error=error.strerror)
