"""Checks the configuration, the plugins, and the choice of backend."""

import json
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from anybatch import _config
from anybatch._client import installation
from anybatch._client.installation import CommandPlugin, Plugin
from anybatch._config import Config, Key
from anybatch._model.units import format_duration, format_size
from anybatch._plugins import detection, discovery, hidden_policies
from anybatch._plugins.backend import load_backend
from anybatch._plugins.options import may_hold_secret
from anybatch._plugins.policies import check_policy
from anybatch.cli._commands import _from_plugins
from anybatch.cli._commands.doctor.finding import Finding
from anybatch.errors import AnybatchError, ConfigError, suggest

Detected = Mapping[str, bool | AnybatchError]
"""The answers of `detection.probe`."""

_PLUGIN_GROUPS = {"backend": discovery.BACKENDS, "policy": discovery.POLICIES, "command": discovery.COMMANDS}


def check_configuration(config: Config) -> Iterator[Finding]:
    """The files, each value in force with where it came from, and settings that can have no effect."""
    yield from _files()
    yield from _values(config)
    yield from _overruled(config)
    installed = discovery.entry_points(discovery.BACKENDS)
    for name in sorted({*config.backends, *config.defaults.get("native", ())} - installed.keys()):
        detail = f"settings for the backend {name!r} have no effect: it is not installed"
        yield Finding("setting", "warn", detail, f"install it or correct the name{suggest(name, installed)}")
    for name, rules in sorted(config.scheduler.commands.items()):
        if not config.scheduler.command_prefix and not shutil.which(rules.path or name):
            detail = f"[scheduler.commands.{name}]: there is no program {rules.path or name}"
            yield Finding("setting", "warn", detail, "correct the command's name, or its path")


def _files() -> Iterator[Finding]:
    for path, is_sites in _config.files():
        facts = {"file": str(path), "site": is_sites, "exists": path.exists()}
        owner = "site" if is_sites else "user"
        outcome = "read" if facts["exists"] else "not there"
        yield Finding("file", "ok", f"{path} ({owner}): {outcome}", facts=facts)


def _values(config: Config) -> Iterator[Finding]:
    values: dict[Key, Any] = {
        ("state_dir",): config.state_dir,
        ("spool_dir",): config.spool_dir,
        **config.values,
    }
    for key in sorted(values, key=lambda key: (len(key) > 1, key)):  # as in a file, tables come last
        name, text, source = ".".join(key), _shown(key, values[key]), config.sources.get(key, "the default")
        facts = {"key": name, "value": text, "source": source}
        yield Finding("setting", "ok", f"{name} = {text}  from {source}", facts=facts)


def _overruled(config: Config) -> Iterator[Finding]:
    """The user's values that are looser than the site allows."""
    of_sites = {layer.source for layer in config.layers if layer.is_site}
    for layer in config.layers:
        for key, value in layer.values.items():
            if not layer.is_site and config.sources.get(key) in of_sites:
                detail = f"{'.'.join(key)} = {_shown(key, value)} from {layer.source} is ignored"
                yield Finding("setting", "warn", detail, "remove it: the site's value can only be tightened")


def _shown(key: Key, value: Any) -> str:
    """Without what may be a secret."""
    if key[-1] == "env" and isinstance(value, Mapping):
        return "{" + ", ".join(f"{name} = ..." for name in value) + "}"
    if may_hold_secret(key[-1], value):
        return "..."
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():g}s" if value.microseconds else format_duration(value)
    elif key[0] in ("defaults", "limits") and key[-1] in ("memory", "disk"):
        value = format_size(value)
    return json.dumps(value, default=str, ensure_ascii=False)


def check_plugins(detected: Detected) -> Iterator[Finding]:
    """Each plugin with its version, and whether it loads."""
    yield Finding("plugin", "ok", f"anybatch {installation.version()} on Python {sys.version.split()[0]}")
    for path, problem, fix in hidden_policies.find():
        yield Finding(
            "plugin", "fail", problem, f"{fix}; until then nothing can be submitted", {"file": path}
        )
    for kind, group in _PLUGIN_GROUPS.items():
        points = discovery.entry_points(group)
        for plugin in installation.plugins(group):
            yield _check_plugin(kind, plugin, points[plugin.name], detected)


def _check_plugin(kind: str, plugin: Plugin, point: Any, detected: Detected) -> Finding:
    what = f"{kind} {plugin.name} ({plugin.distribution} {plugin.version})"
    facts = {"kind": kind, **asdict(plugin)}
    try:
        _load(kind, point, detected)
    except ConfigError as error:
        fix = f"correct that, or `pip uninstall {plugin.distribution}`"
        if kind == "policy":
            if (folder := str(point.dist.locate_file(""))) in discovery.policy_folders():
                fix = f"correct that, or delete {plugin.distribution} from {folder}"
            fix += "; until then nothing can be submitted"
        problem = error.problem if isinstance(error, discovery.BrokenPlugin) else str(error)
        return Finding("plugin", "fail", f"{what}: {problem}", fix, facts)
    if kind == "backend" and detected.get(plugin.name) is True:
        what += ": detected"
    return Finding("plugin", "ok", what, facts=facts)


def _load(kind: str, point: Any, detected: Detected) -> None:
    if kind == "command":
        _from_plugins.load(CommandPlugin(point))
    elif kind == "policy":
        check_policy(point)
    elif isinstance(answer := detected.get(point.name), ConfigError):
        raise answer
    else:
        discovery.load(point)


def check_backend_choice(config: Config, detected: Detected) -> Finding:
    """Which backend jobs go to, and why. Its name is in the facts, if it can be used."""
    try:
        name = config.backend or detection.choose(detected)
        load_backend(name, config, policies=False)
    except AnybatchError as error:
        if culprit := _failed_plugin_behind_choice(config, detected):
            detail = f"no scheduler is checked, since the {culprit} backend failed above"
            return Finding("backend", "warn", detail, "correct that, and run doctor again")
        fix = 'write backend = "NAME" in the site\'s configuration, for a backend that is installed and loads'
        return Finding("backend", "fail", str(error), fix)
    if config.backend:
        why = f"from {config.sources['backend',]}"
    elif name == discovery.FALLBACK:
        why = "since no scheduler was found"
    else:
        why = "detected"
    return Finding("backend", "ok", f"{name}, {why}", facts={"backend": name})


def _failed_plugin_behind_choice(config: Config, detected: Detected) -> str | None:
    """The backend whose failure in `check_plugins` is also why none can be used."""
    if config.backend:
        candidates = [config.backend]
    elif any(answer is True for answer in detected.values()):
        candidates = []  # detection passes over the others' failures
    else:
        candidates = list(detected)
    return next((name for name in candidates if isinstance(detected.get(name), ConfigError)), None)
