"""What `doctor` can find out with no job: the configuration, the plugins and the folders."""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from anybatch import _config as config
from anybatch._config import Config
from anybatch._config.folders import make_private
from anybatch._engine import locks
from anybatch._journal.database import Journal
from anybatch._model.units import format_duration, format_size
from anybatch._plugins import discovery
from anybatch._plugins.policies import check_policy
from anybatch._spool import layout as spool
from anybatch.cli import _plugins
from anybatch.cli._main import BAD_INPUT, load_plugin
from anybatch.errors import AnybatchError, ConfigError, suggest

_SECRET = re.compile("token|secret|password", re.IGNORECASE)
_LOCAL_LOCKS = {"nolock", "localflock", "local_lock=all", "local_lock=flock", "local_lock=posix"}
_RESTORE = (
    "restore it, or move it aside to start afresh. Jobs that the scheduler has run on, unknown to anybatch"
)
_TRY_LOCK = """import fcntl, sys
try: fcntl.lockf(open(sys.argv[1], "r+"), fcntl.LOCK_EX | fcntl.LOCK_NB)
except (BlockingIOError, PermissionError): print("refused")"""


@dataclass(frozen=True)
class Finding:
    """The result of one check. `exit_status` counts only for a failure."""

    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    exit_status: int = BAD_INPUT


def _shown(key: config.Key, value: Any) -> str:
    if key[-1] == "env" and isinstance(value, Mapping):
        return "{" + ", ".join(f"{name} = ..." for name in value) + "}"
    if _SECRET.search(key[-1]):
        return "..."
    if isinstance(value, timedelta):
        value = format_duration(value) if not value.microseconds else f"{value.total_seconds():g}s"
    elif key[0] in ("defaults", "limits") and key[-1] in ("memory", "disk"):
        value = format_size(value)
    return json.dumps(value, default=str, ensure_ascii=False)


def configuration(settings: Config) -> Iterator[Finding]:
    """The files, and each value in force with where it came from."""
    for path, site in config.files():
        facts = {"file": str(path), "site": site, "exists": path.exists()}
        how = "read" if facts["exists"] else "not there"
        yield Finding("file", "ok", f"{path} ({'site' if site else 'user'}): {how}", facts=facts)
    folders: dict[config.Key, Any] = {("state_dir",): settings.state_dir, ("spool_dir",): settings.spool_dir}
    for key, value in sorted(
        (folders | dict(settings.values)).items(), key=lambda kv: (len(kv[0]) > 1, kv[0])
    ):
        name, text, source = ".".join(key), _shown(key, value), settings.sources.get(key, "the default")
        facts = {"key": name, "value": text, "source": source}
        yield Finding("setting", "ok", f"{name} = {text}  from {source}", facts=facts)
    installed = discovery.entry_points(discovery.BACKENDS)
    for name in sorted({*settings.backends, *settings.defaults.get("native", ())} - installed.keys()):
        detail = f"settings for the backend {name!r} have no effect: it is not installed"
        yield Finding("setting", "warn", detail, f"install it or correct the name{suggest(name, installed)}")
    for name, rules in sorted(settings.scheduler.commands.items()):
        if not settings.scheduler.command_prefix and not shutil.which(rules.path or name):
            detail = f"[scheduler.commands.{name}]: there is no program {rules.path or name}"
            yield Finding("setting", "warn", detail, "correct the command's name, or its path")


def _load(group: str, point: Any, answers: Mapping[str, bool | AnybatchError]) -> None:
    if group == discovery.COMMANDS:
        load_plugin(point)
    elif group == discovery.POLICIES:
        check_policy(point)
    elif isinstance(answer := answers.get(point.name), ConfigError):
        raise answer
    else:
        discovery.load(point)


def plugins(answers: Mapping[str, bool | AnybatchError]) -> Iterator[Finding]:
    """Each plugin with its version, and whether it loads. `answers` are those of `detection.probe`."""
    groups = {"backend": discovery.BACKENDS, "policy": discovery.POLICIES, "command": discovery.COMMANDS}
    yield Finding("plugin", "ok", f"anybatch {_plugins.version()} on Python {sys.version.split()[0]}")
    for kind, group in groups.items():
        points = discovery.entry_points(group)
        for plugin in _plugins.installed(group):
            what = f"{kind} {plugin.name} ({plugin.distribution} {plugin.version})"
            facts = {"kind": kind, **asdict(plugin)}
            try:
                _load(group, points[plugin.name], answers)
            except ConfigError as error:
                fix = f"correct that, or `pip uninstall {plugin.distribution}`"
                fix += "; until then nothing can be submitted" * (kind == "policy")
                detail = str(error).removesuffix(f". Repair or uninstall {plugin.distribution}")
                yield Finding("plugin", "fail", f"{what}: {detail}", fix, facts)
            else:
                detected = kind == "backend" and answers.get(plugin.name) is True
                yield Finding("plugin", "ok", what + ": detected" * detected, facts=facts)


def mount(folder: Path, table: str = "/proc/self/mounts") -> tuple[str, set[str]]:
    """The type and the options of the folder's file system, where Linux tells."""
    try:
        rows = [line.split(" ") for line in os.fsdecode(Path(table).read_bytes()).split("\n")]
    except OSError:
        rows = []
    best, found = -1, ("an unknown file system", set[str]())
    for row in (row for row in rows if len(row) >= 4):
        point = re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), row[1])
        if len(point) >= best and Path(os.path.realpath(folder)).is_relative_to(point):
            best, found = len(point), (row[2], set(row[3].split(",")))
    return found


def _locks_hold(folder: Path) -> bool:
    """Whether a second taker is refused, by both kinds of lock: ours, and SQLite's."""
    with tempfile.NamedTemporaryFile(dir=folder, prefix="doctor-") as file:
        path = Path(file.name)
        with locks.holding(path, wait=False) as first, locks.holding(path, wait=False) as second:
            if second or not first:
                return False
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return bool(subprocess.run([sys.executable, "-ISc", _TRY_LOCK, path], capture_output=True).stdout)


def journal(settings: Config) -> Finding:
    """Whether the journal can be written and locked."""
    stored, move = Journal(settings.state_dir), "set state_dir to a folder on a file system that can lock"
    kind, options = mount(settings.state_dir)
    where = f"{stored.path} on {kind}"
    try:
        if (damage := stored.value("PRAGMA quick_check(1)")) != "ok":
            return Finding("journal", "fail", f"{where} is damaged: {damage}", _RESTORE)
        with stored.transaction():
            count = stored.value("SELECT coalesce(sum(size), 0) FROM groups")
        if not _locks_hold(settings.state_dir):
            return Finding("journal", "fail", f"{where}: locks keep nobody out", move)
    except (AnybatchError, OSError) as error:
        if getattr(error.__cause__, "sqlite_errorname", None) in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            return Finding("journal", "fail", f"{where} is damaged: {error.__cause__}", _RESTORE)
        return Finding("journal", "fail", str(error), move)
    if local := sorted(options & _LOCAL_LOCKS):
        fix = f"mount it without {local[0]}, or use anybatch from one host only"
        return Finding("journal", "warn", f"{where}: with {local[0]}, locks hold on this host only", fix)
    return Finding("journal", "ok", f"{where}: locks work; it holds {count:,} job{'s' * (count != 1)}")


def spool_folder(settings: Config) -> Finding:
    """Whether the spool can be written, and claims made in it."""
    folder = settings.spool_dir
    try:
        make_private(folder)
        with tempfile.TemporaryDirectory(dir=folder, prefix="doctor-") as scratch:
            spool.write(f"{scratch}/file", "text")
            os.symlink("void", f"{scratch}/link")
    except OSError as error:
        fix = (
            "set spool_dir to a folder of the user's that the nodes can reach, and that takes symbolic links"
        )
        return Finding("spool", "fail", f"cannot write to {folder}: {error.strerror}", fix)
    return Finding("spool", "ok", f"{folder} on {mount(folder)[0]}: writable")
