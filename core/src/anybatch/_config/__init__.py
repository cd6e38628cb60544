"""Layered TOML configuration with profiles."""

import contextlib
import getpass
import os
import re
import sys
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from anybatch._model import checks, fields
from anybatch._model.text import decode_text
from anybatch._model.units import parse_duration
from anybatch._model.values import Command
from anybatch.errors import ConfigError, SpecError, suggest

SYSTEM_FILE = Path("/etc/anybatch/config.toml")
MAX_BYTES = 1024**2
VARIABLES = ("backend", "profile", "state_dir", "spool_dir")

Key = tuple[str, ...]
Layer = dict[Key, Any]


@dataclass(frozen=True, kw_only=True)
class Scheduler:
    """The `[scheduler]` table."""

    poll_interval: timedelta | None = None
    grace: timedelta | None = None
    command_prefix: tuple[str, ...] = ()
    command_timeout: timedelta = timedelta(seconds=60)
    commands: Mapping[str, Command] = field(default_factory=dict)
    max_queued: int | None = None
    submit_rate: float | None = None
    max_array_size: int | None = None
    site: str | None = None
    keeper: bool = True
    record: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings in force. `values` has each by its key, and `sources` where it came from."""

    backend: str | None
    profile: str | None
    state_dir: Path
    spool_dir: Path
    defaults: Mapping[str, Any]
    limits: Mapping[str, Any]
    scheduler: Scheduler
    backends: Mapping[str, Mapping[str, Any]]
    values: Mapping[Key, Any]
    sources: Mapping[Key, str]


def _expanded(value: Any, name: str) -> str:
    """A path, with `~` and variables replaced."""

    def expand(match: re.Match[str]) -> str:
        variable = match[1] or match[2]
        with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
            if found := os.environ.get(variable) or (variable == "USER" and getpass.getuser()):
                return found
        raise SpecError(f"{name} uses ${variable}, which is not set: set it, or write the path out")

    written: str = checks.path(value, name)
    if not isinstance(value, os.PathLike):
        written = re.sub(r"\$(?:([A-Z_][A-Z0-9_]*)\b|\{(\w+)\})", expand, written)
    if (written := os.path.expanduser(written)).startswith("~"):
        home = written.partition("/")[0]
        raise SpecError(f"{name} starts with {home!r:.60}, and no such home is known: write the path out")
    return written


def _folder(value: Any, name: str) -> Path:
    return Path(_expanded(value, name))


def _rate(value: Any, name: str) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)(?: ?/ ?(s|m|h|sec|min|hour))?", str(value))
    if not match or not float(match[1]):
        raise SpecError(f"{name} is submissions per second, or like '30/m', not {value!r}")
    return float(match[1]) / {"s": 1, "m": 60, "h": 3600}[(match[2] or "s")[0]]


_name = checks.name
_words = checks.arguments
_count = fields.whole(1, 10**9)
_LIMITED = ("cpus", "memory", "disk", "gpus", "nodes", "ranks_per_node", "time", "priority", "retries")
_PATHS = {"cwd": _folder, "stdin": _expanded, "stdout": _expanded, "stderr": _expanded}

# "*" stands for any key, and a function checks a value.
_SCHEMA: dict[str, Any] = {
    "backend": _name,
    "state_dir": _folder,
    "spool_dir": _folder,
    "defaults": {
        name: _PATHS.get(name, check)
        for name, check in fields.CHECKS.items()
        if name not in ("command", "after", "after_any")
    },
    "limits": {name: fields.CHECKS[name] for name in _LIMITED},
    "scheduler": {
        "poll_interval": parse_duration,
        "grace": parse_duration,
        "command_prefix": _words,
        "command_timeout": parse_duration,
        "commands": {"*": {"path": _folder, "extra_flags": _words, "forbidden_flags": _words}},
        "max_queued": _count,
        "submit_rate": _rate,
        "max_array_size": _count,
        "site": _name,
        "keeper": checks.boolean,
        "record": _folder,
    },
    "backends": {"*": {"*": lambda value, name: value}},
}
_FILE_SCHEMA = {**_SCHEMA, "profile": _name, "profiles": {"*": _SCHEMA}}

# Of a site's value and a later one, the stricter stays.
_STRICTER = {
    "poll_interval": max,
    "max_queued": min,
    "submit_rate": min,
    "max_array_size": min,
    "keeper": min,
}


def files() -> list[tuple[Path, bool]]:
    """The files that are read if they exist, in order, and whether each is the site's."""
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    found = {SYSTEM_FILE: True, Path(sys.prefix, "etc/anybatch/config.toml"): True}
    found.setdefault(Path(home, "anybatch/config.toml"), False)
    if named := os.environ.get("ANYBATCH_CONFIG"):
        if not os.path.exists(named := os.path.expanduser(named)):
            raise ConfigError(f"ANYBATCH_CONFIG names {named}, which does not exist")
        found.setdefault(Path(named), False)
    return list(found.items())


def _read(path: Path) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than the limit of 1 MiB")
    try:
        text = decode_text(data)
    except SpecError as error:
        raise ConfigError(f"{path}, {error}") from None
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. {_syntax_fix(text, str(error))}") from None


def _syntax_fix(text: str, complaint: str) -> str:
    """The likely fix. It does not quote the line, which may hold a secret."""
    if place := re.search(r"line (\d+), column (\d+)\)$", complaint):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not found.isascii():
            what = unicodedata.name(found, "character").lower()
            return f"Type the {what} (U+{ord(found):04X}) there again, in plain ASCII"
    if re.match("Cannot (overwrite|declare)", complaint):
        return "Give each key and each [table] only once"
    return 'Write each line like [table] or key = "text", with the quotes'


def profiles() -> set[str]:
    """The names of the profiles in the files."""
    layers = (_check(_read(path), str(path)) for path, _ in files())
    return {key[1] for layer in layers for key in layer if key[0] == "profiles"}


def _hint(name: str, schema: Mapping[str, Any], at: Key) -> str:
    """Where a key belongs, or what was meant."""
    homes = [home for home, rules in _SCHEMA.items() if isinstance(rules, dict) and name in rules]
    if homes:
        profile = at[:2] if at[:1] == ("profiles",) else ()
        return f"; it belongs under [{'.'.join([*profile, homes[0]])}]"
    if name in _FILE_SCHEMA:
        return "; it belongs at the top, above the first [table]"
    return suggest(name, schema, strict=True)


def _flatten(table: Any, schema: Mapping[str, Any], at: Key = ()) -> Iterator[tuple[Key, Any]]:
    if not isinstance(table, Mapping):
        raise SpecError(f"{'.'.join(at)} must be a table: write [{'.'.join(at)}] above its keys")
    if at[-1:] == ("defaults",) and "cpus" in schema and isinstance(table.get("gpus"), str):
        table = {**table, **fields.normalise({"gpus": table["gpus"]})}
    for name, value in table.items():
        key, rule = (*at, str(name)), schema.get(name, schema.get("*"))
        if rule is None:
            raise SpecError(f"unknown key {'.'.join(key)!r:.200}{_hint(key[-1], schema, at)}")
        if key in (("backend",), ("profile",)) and isinstance(value, Mapping):
            raise SpecError(f"{name} takes a name. For a table of settings, write [{name}s.NAME]")
        if isinstance(rule, dict):
            if at == ("profiles",):
                yield key, None  # an empty profile exists too
            yield from _flatten(value, rule, key)
        elif value is not None:
            yield key, rule(value, ".".join(key))


def _check(table: Mapping[str, Any], source: str, base: Path = Path()) -> Layer:
    try:
        layer = dict(_flatten(table, _FILE_SCHEMA))
    except SpecError as error:
        raise ConfigError(f"{source}: {error}") from None
    for key, value in layer.items():
        if key[-1] in ("state_dir", "spool_dir", "record") and isinstance(value, Path):
            try:
                layer[key] = Path(os.path.abspath(base / value))
            except OSError:
                problem = f"{key[-1]} is relative, and the current folder no longer exists"
                raise ConfigError(f"{source}: {problem}: change to another") from None
    return layer


def _merge(layers: list[tuple[str, Layer]]) -> tuple[Layer, dict[Key, str]]:
    values: Layer = {}
    sources: dict[Key, str] = {}
    for source, layer in layers:
        for key, value in layer.items():
            if key in values and key[0] == "defaults" and key[1] in ("env", "setup", "native"):
                values[key] = fields.layer({key[1]: values[key]}, {key[1]: value})[key[1]]
                sources[key] += f", {source}"
            elif key in values and key[0] == "scheduler" and key[-1].endswith("_flags"):
                values[key] += value
                sources[key] += f", {source}"
            else:
                values[key], sources[key] = value, source
    return values, sources


def _with_profile(layers: list[tuple[str, Layer]], profile: str | None) -> list[tuple[str, Layer]]:
    """The layers without their profiles, and then what each says in the chosen one."""
    plain = [(source, {k: v for k, v in layer.items() if k[0] != "profiles"}) for source, layer in layers]
    chosen = [
        (
            f"{source} (profile {profile})",
            {k[2:]: v for k, v in layer.items() if k[2:] and k[:2] == ("profiles", profile)},
        )
        for source, layer in layers
    ]
    return plain + chosen


def _table(values: Layer, *at: str) -> dict[str, Any]:
    return {key[-1]: value for key, value in values.items() if key[:-1] == at}


def _default_state_dir() -> Path:
    home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return Path(_check({"state_dir": Path(home, "anybatch")}, "the default")["state_dir",])


def load(
    backend: str | None = None,
    profile: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    use_default_profile: bool = True,
) -> Config:
    """Read the files, then the environment, then the arguments. `overrides` is shaped like a file."""
    read = [(str(path), _check(_read(path), str(path), path.parent), site) for path, site in files()]
    stored = [(source, layer) for source, layer, _ in read]
    given = []
    for name in VARIABLES:
        if value := os.environ.get(variable := f"ANYBATCH_{name.upper()}"):
            given.append((variable, _check({name: Path(value) if "dir" in name else value}, variable)))
    for table in (overrides or {}, {"backend": backend, "profile": profile}):
        given.append(("an argument", _check(table, "an argument")))

    typed, (values, sources) = profile, _merge(stored + given)
    if use_default_profile:
        profile = values.get(("profile",))
    known = {key[1] for _, layer in stored + given for key in layer if key[0] == "profiles"}
    if profile is not None and profile not in known:
        where = "" if typed else f"{sources['profile',]}: "
        hint = suggest(profile, known) or "; none is configured"
        raise ConfigError(
            f"{where}unknown profile {profile!r}{hint}{'.' * (hint[-1] != '?')} "
            f"To choose a queue or partition, write --queue {profile}"
        )
    values, sources = _merge(_with_profile(stored, profile) + _with_profile(given, profile))
    fixed, fixed_sources = _merge(
        _with_profile([(name, layer) for name, layer, site in read if site], profile)
    )
    for key, value in fixed.items():
        stricter = min if key[0] == "limits" else _STRICTER.get(key[-1]) if key[0] == "scheduler" else None
        if stricter and stricter(value, values[key]) != values[key]:
            values[key], sources[key] = value, fixed_sources[key]

    state_dir = values.get(("state_dir",)) or _default_state_dir()
    commands = {}
    for name in {key[2] for key in values if key[:2] == ("scheduler", "commands")}:
        rules = _table(values, "scheduler", "commands", name)
        commands[name] = Command(**rules | ({"path": str(rules["path"])} if "path" in rules else {}))
    return Config(
        backend=values.get(("backend",)),
        profile=profile,
        state_dir=state_dir,
        spool_dir=values.get(("spool_dir",)) or state_dir / "spool",
        defaults=fields.normalise(_table(values, "defaults")),
        limits=_table(values, "limits"),
        scheduler=Scheduler(**_table(values, "scheduler"), commands=commands),
        backends={key[1]: _table(values, "backends", key[1]) for key in values if key[0] == "backends"},
        values=values,
        sources=sources,
    )
