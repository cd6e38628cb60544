"""The `_CONDOR_` variables that shape what condor_submit sends, as fields and lines of a job."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from anybatch import Defaults, Request
from anybatch_htcondor import _native

_PREFIX = "_CONDOR_"  # in any case, like the name of the setting after it
_MIB = 1024**2

# For each setting: its submit command, its field, and the bytes or CPUs in one of its units.
_REQUESTS = {
    "JOB_DEFAULT_REQUESTCPUS": ("request_cpus", "cpus", 1),
    "JOB_DEFAULT_REQUESTMEMORY": ("request_memory", "memory", _MIB),
    "JOB_DEFAULT_REQUESTDISK": ("request_disk", "disk", 1024),
}
# Of several for one command, the first that is set counts.
_COMMANDS = {
    "JOB_DEFAULT_NOTIFICATION": "notification",
    "JOB_DEFAULT_LEASE_DURATION": "job_lease_duration",
    "DEFAULT_UNIVERSE": "universe",
    "DEFAULT_RANK_VANILLA": "rank",
    "DEFAULT_RANK": "rank",
}
_APPENDED_REQUIREMENTS = ("APPEND_REQ_VANILLA", "APPEND_REQUIREMENTS")
_APPENDED_RANK = ("APPEND_RANK_VANILLA", "APPEND_RANK")
_ATTRIBUTE_LISTS = ("SUBMIT_ATTRS", "SUBMIT_EXPRS")
_SETTINGS = {*_REQUESTS, *_COMMANDS, *_APPENDED_REQUIREMENTS, *_APPENDED_RANK, *_ATTRIBUTE_LISTS}


class _Setting(NamedTuple):
    variable: str
    value: str


def to_unset() -> list[str]:
    """Return the variables to hide from condor_submit, in the case in which this process has them."""
    return [name for name in os.environ if _setting_name(name) in _SETTINGS]


def read(environment: Mapping[str, str], own: Request, configured: Request) -> Defaults:
    """Return what the variables add to a job: beneath its own request, and above the configured one."""
    settings = {
        name: _Setting(variable, value.strip())
        for variable, value in environment.items()
        if (name := _setting_name(variable)) and value.strip()
    }
    if not settings.keys() & _SETTINGS:
        return Defaults({})
    own_lines = _native.commands(own.native, throttled=False)
    lines = _native.commands(configured.native, throttled=False)
    decided = {key.lower() for key, _ in own_lines}

    variables: dict[str, dict[str, Any]] = {}
    for command, setting, fields in _replacements(settings):
        if command.lower() in decided or any(getattr(own.resources, name) for name in fields):
            continue
        decided.add(command.lower())
        variables[setting.variable] = fields
        lines = [line for line in lines if line[0].lower() != command.lower()]
        if not any(fields.values()):
            lines.append((command, setting.value))
    lines += own_lines

    if required := _first(settings, _APPENDED_REQUIREMENTS):
        variables[required.variable] = {}
        lines.append(("requirements", required.value))
    if added := _first(settings, _APPENDED_RANK):
        variables[added.variable] = {}
        rank = dict(lines).get("rank")
        lines.append(("rank", f"({rank}) + ({added.value})" if rank else added.value))
    if not variables:
        return Defaults({})
    return Defaults(variables, [f"{key} = {value}" for key, value in lines])


def _replacements(settings: Mapping[str, _Setting]) -> Iterator[tuple[str, _Setting, dict[str, Any]]]:
    """Yield each submit command that has a default, with the field that says the same."""
    for name, (command, field, unit) in _REQUESTS.items():
        if setting := settings.get(name):
            amount = int(setting.value) * unit if re.fullmatch("[0-9]{1,12}", setting.value) else 0
            fits_field = amount >= (1 if field == "cpus" else _MIB)  # an expression does not
            yield command, setting, {field: amount if fits_field else None}
    for name, command in _COMMANDS.items():
        if setting := settings.get(name):
            yield command, setting, {}
    for name in _ATTRIBUTE_LISTS:
        if listing := settings.get(name):
            for attribute in re.findall(r"\w+", listing.value):
                if setting := settings.get(attribute.upper()):
                    yield f"my.{attribute}", setting, {}


def _first(settings: Mapping[str, _Setting], names: tuple[str, ...]) -> _Setting | None:
    return next((settings[name] for name in names if name in settings), None)


def _setting_name(variable: str) -> str | None:
    return variable.upper().removeprefix(_PREFIX) if variable.upper().startswith(_PREFIX) else None
