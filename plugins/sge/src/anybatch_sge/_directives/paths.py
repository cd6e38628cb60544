"""Reads the working folder and the streams: `-cwd`, `-wd`, `-i`, `-o`, `-e` and `-j`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anybatch import Directive, Script
from anybatch_sge._directives.options import Option

OPTIONS = ("-cwd", "-wd", "-i", "-o", "-e", "-j")

_STREAMS = {"-i": "stdin", "-o": "stdout", "-e": "stderr"}
# Grid Engine replaces these and no others, whatever follows them.
_VARIABLE = re.compile(r"\$(HOME|USER|JOB_ID|JOB_NAME|TASK_ID|HOSTNAME)")
_PLACEHOLDERS = {
    "USER": "{user}",
    "JOB_ID": "{array_id}",
    "JOB_NAME": "{name}",
    "TASK_ID": "{index}",
    "HOSTNAME": "{host}",
}


def read(
    options: Mapping[str, Option], script: Script, is_array: bool
) -> tuple[list[Directive], dict[str, Any]]:
    """Return the meaning of those among these options, and the defaults for what they leave out."""
    directives = []
    folder = _home(script)
    if option := options.get("-cwd") or options.get("-wd"):
        folder = _folder(option, script)
        directives.append(option.means(fields={"cwd": folder}))
    folder = os.path.join(script.folder, script.overrides.get("cwd", folder))

    defaults = {"cwd": _home(script), "stdout": _default_name("-o", is_array)}
    is_joined = "-j" in options and options["-j"].is_yes
    if "-j" in options:
        directives.append(options["-j"].means(fields={"join_output": is_joined}))
    if not is_joined:
        defaults["stderr"] = _default_name("-e", is_array)

    paths = {name: _stream(options[name], script, folder, is_array) for name in _STREAMS if name in options}
    for name, path in paths.items():
        if name == "-e" and is_joined:
            directives.append(options[name].means(note="not used, since -j y joins the streams"))
        else:
            directives.append(options[name].means(fields={_STREAMS[name]: path}))
    return directives, defaults


def _home(script: Script) -> str:
    return script.environment.get("HOME") or str(Path.home())


def _default_name(stream: str, is_array: bool) -> str:
    return f"{{name}}.{stream[1]}{{array_id}}" + (".{index}" if is_array else "")


def _expand_home(path: str, script: Script) -> str:
    if path == "~" or path.startswith("~/"):
        path = "$HOME" + path[1:]
    return os.path.expanduser(path).replace("$HOME", _home(script))


def _folder(option: Option, script: Script) -> str:
    if option.name == "-cwd":
        return script.folder
    folder = _expand_home(option.value, script)
    if user := script.environment.get("USER"):
        folder = folder.replace("$USER", user)
    if variable := _VARIABLE.search(folder):
        raise option.line.error(f"the working folder cannot depend on {variable[0]}: cd there in the script")
    return folder


def _stream(option: Option, script: Script, folder: str, is_array: bool) -> str:
    """Return the template of a path. In a folder, the file has its default name."""
    if "," in option.value or option.value.find(":") > 0:
        raise option.line.error(
            f"{option.name} cannot list a path for each host: give one path, without ',' or 'HOST:'"
        )
    path = _expand_home(option.value.removeprefix(":"), script)
    template = _VARIABLE.sub(lambda match: _PLACEHOLDERS.get(match[1], match[0]), script.literal(path))
    on_disk = os.path.join(folder, path.replace("$USER", script.environment.get("USER", "$USER")))
    if option.name != "-i" and (path.endswith("/") or os.path.isdir(on_disk)):
        return os.path.join(template, _default_name(option.name, is_array))
    return template
