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
from collections.abc import Generator, Iterator, Mapping, Sequence, Set
from contextvars import ContextVar
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from anybatch._model import log
from anybatch._model.secrets import is_secret_name
from anybatch._model.values import Action, Batch, Handle
from anybatch._plugins.shell import Call, Reply
from anybatch.errors import ConfigError
from anybatch.hookspecs import hookimpl

_Wrapper = Generator[None, Any, Any]
# Innermost, so that what a policy changes is not taken for the backend's doing.
_wrapper = hookimpl(wrapper=True, trylast=True)

_MAX_FILE_BYTES = 4 * 1024**2
_MIN_SECRET_LENGTH = 8  # a shorter value may be in an answer by chance
_ENVIRONMENT_KEY = r'"(?i:(?:\w*_)?env(?:s|iron|ironment|_?vars|_variables)?)": ?'
_JSON_STRING = r'"(?:\\.|[^"\\])*"?'
# Where schedulers echo a job's environment, and what replaces each. The list is emptied, even if it was cut
# off, and the layout around it is kept.
_ENVIRONMENT_LISTS = [
    (re.compile(pattern, re.MULTILINE | re.DOTALL), replacement)
    for pattern, replacement in [
        # PBS as JSON: indented, and on one line.
        (r'^([ \t]*)("Variable_List": ?\{)\n.*?(\n\1\}|\Z)', r"\1\2\3"),
        (rf'("Variable_List": ?\{{)(?!\n)(?:{_JSON_STRING}|[^"}}])*', r"\1"),
        # PBS as text. A value may look like the next field, but the scheduler's own variables come last.
        (
            r"^([ \t]*Variable_List = )(?:(?:(?!\nJob Id: ).)*_O_[A-Z]+=)?"
            r".*?(?=\n {4}[\w.]+ = |\n+Job Id: |\n*\Z)",
            r"\1A=0",
        ),
        # PBS with delimiters.
        (r"(\|Variable_List=)(?:\\.|[^|\\])*?(?=\||\nJob Id: |\n*\Z)", r"\1A=0"),
        # Torque and Grid Engine as XML.
        (r"(<(Variable_List|JB_env_list)>).*?(</\2>|\Z)", r"\1\3"),
        # Grid Engine as text.
        (r"^(env_list: *).*?(?=\n[a-z_ ]+\d*: {2}|\n={10}|\n*\Z)", r"\1A=0"),
        # HTCondor as JSON, and as a ClassAd.
        (r'("Env(?:ironment)?": ?")(?:\\.|[^"\\])*', r"\1"),
        (r'^(Env(?:ironment)? = ")[^\n]*', r'\1"'),
        # Any other scheduler's JSON: an object or a list, by its key.
        (rf'({_ENVIRONMENT_KEY}\{{)(?:{_JSON_STRING}|[^"}}])*', r"\1"),
        (rf'({_ENVIRONMENT_KEY}\[)(?:{_JSON_STRING}|[^"\]])*', r"\1"),
    ]
]
# Another job's variable, in a layout that is none of those.
_VARIABLE = re.compile(rf"""\b([A-Z][A-Z0-9_]*)(=["']?|": ?")([^\s"',]{{{_MIN_SECRET_LENGTH},}})""")


def scrub(text: str) -> str:
    """Remove environment values from what a scheduler printed.

    Lists of variables are emptied. `NAME=value` is masked anywhere if it is from this process's environment,
    or named like a secret, and so is the bare value of a variable that is both. Other bare values stay, since
    a user's name or a folder is also part of the scheduler's answers.
    """
    for pattern, replacement in _ENVIRONMENT_LISTS:
        text = pattern.sub(replacement, text)
    text = _VARIABLE.sub(_masked_if_secret, text)
    # The longest first, since one value may hold another.
    for name, value in sorted(os.environ.items(), key=lambda item: len(item[1]), reverse=True):
        if not value or value not in text:
            continue
        mask = "x" * len(value)  # the same width, for answers in columns
        if len(value) >= _MIN_SECRET_LENGTH and is_secret_name(name):
            text = text.replace(value, mask)
        else:
            assignment = rf"(?<![\w-])({re.escape(name)}=){re.escape(value)}(?!\w)"
            text = re.sub(assignment, rf"\g<1>{mask}", text)
    return text


def _masked_if_secret(match: re.Match[str]) -> str:
    name, between, value = match.groups()
    return f"{name}{between}{'x' * len(value)}" if is_secret_name(name) else match[0]


def encode(value: Any) -> Any:
    """A hook's argument or result as JSON. Fields at their default are left out."""
    if dataclasses.is_dataclass(value):
        return {
            field.name: encode(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if getattr(value, field.name) != field.default
        }
    match value:
        case Mapping():
            return {_encode_key(key): encode(item) for key, item in value.items()}
        case Set():
            return sorted(map(encode, value))
        case range():
            return [value.start, value.stop, value.step]
        case list() | tuple():
            return [encode(item) for item in value]
        case datetime():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case None | int() | float():
            return value
    return str(value)


def _encode_key(key: Any) -> Any:
    return f"{key.token}/{key.id}" if isinstance(key, Handle) else key


def _scrubbed(value: Any, secrets: Sequence[str]) -> Any:
    """Return JSON with `scrub` applied to every string in it, and these texts masked."""
    match value:
        case dict():
            return {_scrubbed(key, secrets): _scrubbed(item, secrets) for key, item in value.items()}
        case list():
            return [_scrubbed(item, secrets) for item in value]
        case str():
            for secret in secrets:
                value = value.replace(secret, "x" * len(secret))
            return scrub(value)
    return value


def _secrets_in(option: Any, *, is_secret: bool = False) -> Iterator[str]:
    if isinstance(option, Mapping):
        for name, item in option.items():
            yield from _secrets_in(item, is_secret=is_secret or is_secret_name(name))
    elif isinstance(option, list | tuple):
        for item in option:
            yield from _secrets_in(item, is_secret=is_secret)
    elif is_secret and len(str(option)) >= _MIN_SECRET_LENGTH:
        yield str(option)


@dataclasses.dataclass(eq=False)
class _HookCall:
    """What one hook call has done so far.

    Attributes:
        folders: The folders of the batches that it is about, each with a separator at its end.
        calls: The commands that it ran.
        files: The text of each file that it read in those folders, or `None` if there was no such file.
        overlap: Whether another call may have changed what the backend remembers meanwhile.
    """

    folders: tuple[str, ...]
    calls: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    files: dict[str, str | None] = dataclasses.field(default_factory=dict)
    overlap: bool = False


_current: ContextVar[_HookCall | None] = ContextVar("current", default=None)


def _note_read(event: str, args: tuple[Any, ...]) -> None:
    """An audit hook that keeps the files that a backend reads in a batch's folder.

    The folder cannot be copied whole, since it holds the job's environment.
    """
    if event != "open":
        return
    hook_call = _current.get()
    target, _mode, flags = args
    if hook_call is None or isinstance(target, int):  # an int is a descriptor
        return
    path = os.fsdecode(target)
    if flags & (os.O_WRONLY | os.O_RDWR) or not path.startswith(hook_call.folders):
        return
    outer = _current.set(None)  # or our own `open` would bring us here again
    try:
        if not os.path.lexists(path):
            hook_call.files.setdefault(path, None)
        elif os.path.isfile(path):
            with open(path, "rb") as file:
                hook_call.files[path] = file.read(_MAX_FILE_BYTES).decode(errors="surrogateescape")
    except (OSError, ValueError):
        pass  # the backend is about to meet the same error
    finally:
        _current.reset(outer)


@functools.cache
def _watch_reads() -> None:
    """Install the audit hook, once: it cannot be removed."""
    sys.addaudithook(_note_read)


class Recorder:
    """A pluggy plugin and a `Shell` listener. Threads and processes may share one file.

    `options` are the backend's. The values of those that are named like a secret are masked.
    """

    def __init__(self, path: str | os.PathLike[str], options: Mapping[str, Any] | None = None) -> None:
        self._path = Path(path).absolute()
        self._secrets = sorted(_secrets_in(options), key=len, reverse=True)
        self._client = os.urandom(4).hex()
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._in_progress: set[_HookCall] = set()
        self._last_poll: dict[str, object] = {}
        try:
            os.close(self._open_file())
        except OSError as error:
            raise ConfigError(f"cannot record to {self._path}: {error.strerror}") from None
        _watch_reads()

    def listener(self, call: Call, reply: Reply | None) -> None:
        """Note one command. Its variables are left out."""
        row: dict[str, Any] = {"argv": list(call.argv), "stdin": call.stdin, "rc": None}
        if reply:
            row |= {"rc": reply.returncode, "stdout": reply.stdout, "stderr": reply.stderr}
        if hook_call := _current.get():
            hook_call.calls.append(row)
        else:  # from a thread of the backend's own
            self._append(_scrubbed(row, self._secrets))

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
        hook_call = _HookCall(tuple({f"{item.folder}{os.sep}" for item in about}))
        with self._lock:
            self._in_progress.add(hook_call)
            # A forked child counts as overlapping: it has our client id, and a memory of its own.
            if len(self._in_progress) > 1 or os.getpid() != self._pid:
                for each in self._in_progress:
                    each.overlap = True
        row = {"hook": hook, "args": encode(args)}
        outer = _current.set(hook_call)
        try:
            result = yield
            row["result"] = encode(result)
            return result
        except Exception as error:
            row["error"] = {"type": type(error).__name__}
            # A message may quote a piece of an answer, out of the layout that `scrub` knows. So it is kept
            # only if the answers had nothing to hide.
            if _scrubbed(hook_call.calls, self._secrets) == hook_call.calls:
                row["error"]["message"] = str(error)
            raise
        finally:
            _current.reset(outer)
            with self._lock:
                self._in_progress.discard(hook_call)
                finished = "result" in row or "error" in row  # and not interrupted
                if finished and not self._repeats(row, hook_call):
                    row |= {"calls": hook_call.calls, "files": hook_call.files, "overlap": hook_call.overlap}
                    self._append(_scrubbed(row, self._secrets) | {"utc_offset": time.localtime().tm_gmtoff})

    def _repeats(self, row: dict[str, Any], hook_call: _HookCall) -> bool:
        """Whether a poll asked and learnt the same as the one before it."""
        if row["hook"] not in ("monitor", "exit_info"):
            return False
        poll = (dict(row), [(call["argv"], call["rc"]) for call in hook_call.calls])
        previous = self._last_poll.get(row["hook"])
        self._last_poll[row["hook"]] = poll
        return poll == previous

    def _open_file(self) -> int:
        return os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def _append(self, row: dict[str, Any]) -> None:
        try:
            with open(self._open_file(), "w", encoding="ascii") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.write(json.dumps(row | {"client": self._client}) + "\n")
        except OSError as error:  # a full disk must not lose the ids that a submit returned
            log.event("not_recorded", logging.WARNING, path=str(self._path), error=error.strerror)
