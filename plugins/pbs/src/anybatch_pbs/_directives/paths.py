"""Reads the working folder and the streams: `-d`, `-o`, `-e`, `-j` and `-k`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anybatch import Directive, Script
from anybatch_pbs._directives.options import Option

OPTIONS = ("-d", "-w", "-o", "-e", "-j", "-k")

_STREAMS = {"o": "stdout", "e": "stderr"}
_HOST = re.compile(r"[\w.-]+:")
# Pro's mark for the index, and the variables that Torque expands.
_MARK = re.compile(r"\^array_index\^|\$\{\{(\w+)\}\}|\$(\w+)")
_PLACEHOLDERS = {
    "PBS_JOBID": "{job_id}",
    "PBS_JOBNAME": "{name}",
    "PBS_ARRAYID": "{index}",
    "PBS_O_WORKDIR": "{submit_dir}",
    "USER": "{user}",
}


def read(options: Mapping[str, Option], script: Script) -> tuple[list[Directive], dict[str, Any]]:
    """Return the meaning of those among these options, and the defaults for what they leave out."""
    directives = []
    defaults = {"cwd": _home(script)}
    for flag in ("-w", "-d"):
        if option := options.get(flag):
            directives.append(_folder(option))

    join = _letters(options.get("-j"), "oe|eo|n")
    keep = _letters(options.get("-k"), "[oed]{1,3}|n")
    if "-j" in options:
        directives.append(options["-j"].means(fields={"join_output": join != "n"}))
    if "-k" in options:
        directives.append(options["-k"].means(note="where the output is written"))

    for letter, stream in _STREAMS.items():
        option = options.get(f"-{letter}")
        is_kept = letter in keep and "d" not in keep  # in the home folder, whatever -o says
        is_unused = join != "n" and letter != join[0]
        field = stream if join == "n" else "stdout"
        if option and not (is_kept or is_unused):
            directives.append(option.means(fields={field: _path(option, options, script)}))
            continue
        if option:
            directives.append(option.means(note=f"not used, because of {'-j' if is_unused else '-k'}"))
        if not is_unused:
            folder = script.literal(_home(script)) if is_kept else "{submit_dir}"
            defaults[field] = f"{folder}/{{name}}.{letter}{{array_id}}{_index_suffix(options, script)}"
    return directives, defaults


def _home(script: Script) -> str:
    return script.environment.get("HOME") or str(Path.home())


def _folder(option: Option) -> Directive:
    if option.flag == "-w":
        return option.means(note="the value of PBS_O_WORKDIR")
    return option.means(fields={"cwd": option.text})


def _letters(option: Option | None, legal: str) -> str:
    if option and not re.fullmatch(legal, option.text):
        raise option.line.error(f"{option.flag} takes oe, eo or n, not {option.text!r:.60}")
    return option.text if option else "n"


def _index_suffix(options: Mapping[str, Option], script: Script) -> str:
    if "-t" in options:
        return "-{index}"
    return ".{index}" if "-J" in options or script.is_array else ""


def _path(option: Option, options: Mapping[str, Option], script: Script) -> str:
    """Return the template of a path. It starts at the folder of the submit, or after `HOST:` at home."""

    def placeholder(mark: re.Match[str]) -> str:
        name = mark[1] or mark[2]
        if name is None:
            return "{index}"
        if name == "HOME":
            return script.literal(_home(script))
        if name not in _PLACEHOLDERS:
            raise option.line.error(f"${name:.60} has no value in {option.flag}: write the path out")
        return _PLACEHOLDERS[name]

    path, start = option.text, script.folder
    if host := _HOST.match(path):
        path, start = path[host.end() :], _home(script)
    template = _MARK.sub(placeholder, script.literal(path))
    if not template.startswith(("/", "{submit_dir}")):
        template = os.path.join(script.literal(start), template)

    is_torque = "-t" in options
    if template.endswith("/") or os.path.isdir(os.path.join(start, path)):
        letter = option.flag[1]
        name = (
            f"{{name}}.{letter}{{array_id}}" if is_torque else f"{{job_id}}.{'OU' if letter == 'o' else 'ER'}"
        )
        template = os.path.join(template, name)
    return f"{template}-{{index}}" if is_torque and template != os.devnull else template
