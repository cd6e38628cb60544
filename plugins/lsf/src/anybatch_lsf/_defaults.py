"""The variables that give `bsub` its defaults, as fields and options of a job."""

import getpass
from collections.abc import Mapping, Sequence
from typing import Any

from anybatch import Defaults, Request

# The option that each stands for, and the field if there is one.
_MEANINGS = {
    "LSB_DEFAULTQUEUE": ("-q", "queue"),
    "LSB_DEFAULTPROJECT": ("-P", "account"),
    "LSB_DEFAULT_USERGROUP": ("-G", None),
    "LSB_DEFAULT_JOBGROUP": ("-g", None),
}
VARIABLES = tuple(_MEANINGS)


def read(environment: Mapping[str, str], own: Request, configured: Request) -> Defaults:
    """Return what the variables add to a job: beneath its own request, and above the configured one."""
    given = {name: value for name in VARIABLES if (value := environment.get(name, "").strip())}
    if not given:
        return Defaults({})
    own_words = own.native_words(single_dash_names=True)
    configured_words = configured.native_words(single_dash_names=True)

    variables: dict[str, dict[str, Any]] = {}
    words = configured_words
    for name, value in given.items():
        option, field = _MEANINGS[name]
        if option in own_words or (field and getattr(own.resources, field)):
            continue
        words = _without(option, words)
        if field and " " not in value:
            variables[name] = {field: value}
            continue
        variables[name] = {field: None} if field else {}  # a list of queues, of which LSF picks one
        if option == "-g":
            project = own.resources.account or _value_of("-P", own_words) or given.get("LSB_DEFAULTPROJECT")
            project = project or configured.resources.account or _value_of("-P", words) or "default"
            value = _job_group(value, project)
        words = [*words, option, value]
    return Defaults(variables, None if words == configured_words else [*words, *own_words])


def _job_group(pattern: str, project: str) -> str:
    """LSF fills these in for the variable, but not for `-g`."""
    group = pattern.replace("%p", project)
    return group.replace("%u", getpass.getuser()) if "%u" in group else group


def _value_of(option: str, words: Sequence[str]) -> str | None:
    return words[words.index(option) + 1] if option in words[:-1] else None


def _without(option: str, words: list[str]) -> list[str]:
    if option not in words:
        return words
    position = words.index(option)
    return words[:position] + _without(option, words[position + 2 :])
