"""Says what each `#SBATCH` option means, and joins them into the answer of `read_script`."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from anybatch import Dependency, Directive, Reading, Script
from anybatch_slurm import _defaults
from anybatch_slurm._script import amounts, counts, options, patterns, variables
from anybatch_slurm._script.options import Option

_MARKER = "#SBATCH"
_TEXT_FIELDS = {"job-name": "name", "partition": "queue", "account": "account", "chdir": "cwd"}
_STREAMS = {"output": "stdout", "error": "stderr", "input": "stdin"}
_ABOUT_SBATCH = ("parsable", "quiet", "verbose", "ignore-pbs")
_REFUSED = {
    "wrap": "the script is the command, so remove this",
    "wait": "remove it, and use `anybatch run`",
    "test-only": "remove it, and use --dry-run",
    "export-file": "give the variables with --env",
    "help": "sbatch would submit nothing",
    "usage": "sbatch would submit nothing",
    "version": "sbatch would submit nothing",
}
_ADVICE = {
    "mail-type": "ask that scheduler for mail with --native, or follow the job with `anybatch wait`",
    "mail-user": "ask that scheduler for mail with --native, or follow the job with `anybatch wait`",
    "exclusive": "ask for all of a node's CPUs with --cpus",
    "constraint": "choose the nodes with --queue or --hosts",
    "exclude": "choose the nodes with --hosts",
    "qos": "choose with --queue or --priority",
    "hold": "use `anybatch hold` after the submit",
}
_REPEATABLE = ("mail-type",)
_DEFAULT_NICE = 100
_DEFAULT_WARNING_SECONDS = 60
_SIGNAL_TO_SCRIPT = re.compile(r"B:(?:SIG)?(\w+)(?:@([0-9]{1,5}))?", re.IGNORECASE)
_OUR_ID = re.compile(r"[a-z][0-9][a-z0-9]{4}(?:[._][0-9]+)?")
_SLURMS_ID = re.compile(r"[0-9]+(?:_(?:[0-9]+|\*))?")
_KINDS_OF_DEPENDENCY = ("after", "afterany", "afterburstbuffer", "aftercorr", "afternotok", "afterok")


def read(script: Script, cluster: str | None, memory_flag: str = "--mem") -> Reading | None:
    """`cluster` and `memory_flag` are the backend's options."""
    lines = list(script.lines(_MARKER))
    directives = list(_unread(script))
    if not lines and not directives:
        return None
    chosen: dict[str, Option] = {}
    for option in options.parse(line for line in lines if not line.is_late):
        if earlier := chosen.get(option.name):
            is_kept = option.name in _REPEATABLE
            note = f"line {option.line.number} replaces it"
            directives.append(_passed_on(earlier) if is_kept else earlier.means(note=note))
        chosen[option.name] = option

    indices, max_running = _array(chosen["array"]) if "array" in chosen else (None, None)
    is_array = script.is_array or indices is not None
    job = counts.shape(chosen, script)
    directives += counts.directives(chosen, script, job)
    directives += amounts.directives(chosen, script, job, memory_flag)
    for name, option in chosen.items():
        if name in _STREAMS:
            path = patterns.template(option.value or "", is_array=is_array)
            directives.append(option.means(fields={_STREAMS[name]: path}))
        elif name == "nodelist" and job.nodes == 1 and re.fullmatch(r"[\w.-]+", option.value or ""):
            directives.append(option.means(fields={"hosts": [option.value]}))
        elif name not in (*counts.NAMES, *amounts.NAMES):
            directives.append(_directive(option, script, cluster))
    if any(not line.is_late for line in lines):
        directives += variables.calls_of_slurm(script)
    directives.sort(key=lambda directive: directive.line)

    default_output = "slurm-%A_%a.out" if is_array else "slurm-%j.out"
    return Reading(
        directives,
        defaults={
            "name": script.name,
            "stdout": patterns.template(default_output, is_array=is_array),
            "join_output": True,
        },
        indices=indices,
        max_running=max_running,
        appends="open-mode" in chosen and (chosen["open-mode"].value or "").lower().startswith("a"),
        variables=variables.everywhere(is_array=is_array),
        variables_elsewhere=variables.elsewhere(script, chosen, job, _fields(directives, script)),
        absent_elsewhere=variables.absent_elsewhere(script),
    )


def _unread(script: Script) -> Iterator[Directive]:
    at_margin = {line.number for line in script.lines(_MARKER)}
    for line in script.lines(_MARKER, indented=True):
        if line.is_late:
            yield Directive(line.number, line.text.strip(), ignored="sbatch stops at the first command")
        elif line.number not in at_margin:
            yield Directive(
                line.number, line.text.strip(), ignored="sbatch takes an indented line for a comment"
            )


def _fields(directives: list[Directive], script: Script) -> Mapping[str, Any]:
    """Those of the job on another scheduler."""
    found: dict[str, Any] = {}
    for directive in directives:
        found |= {**directive.fields, **(directive.elsewhere or {})}
    return {**found, **script.overrides}


def _directive(option: Option, script: Script, cluster: str | None) -> Directive:
    name, value = option.name, option.value or ""
    if name in _REFUSED:
        raise option.error(_REFUSED[name])
    if name in _TEXT_FIELDS:
        return option.means(fields={_TEXT_FIELDS[name]: value or None})
    if name in _ABOUT_SBATCH:
        return option.means(note="it concerns only the sbatch command")
    match name:
        case "time":
            return _time(option)
        case "array":
            return option.means(note="replaced by a flag" if script.replaces_indices else "the array")
        case "dependency":
            return _dependency(option, script)
        case "export":
            return _export(option, script)
        case "get-user-env":
            return option.means(note="the job has the submitter's variables, and `#!/bin/bash -l` logs in")
        case "requeue" | "no-requeue":
            return option.means(fields={"restartable": name == "requeue"})
        case "open-mode" if value.lower().startswith(("a", "t")):
            return option.means(note="streams are appended to" if value[0] in "aA" else "streams are emptied")
        case "open-mode":
            raise option.error("write append or truncate")
        case "nice" if re.fullmatch(r"(?:[+-]?[0-9]{1,9})?", value):
            return option.means(fields={"priority": -int(value or _DEFAULT_NICE)})
        case "mincpus":
            return option.passed_on(most={"cpus": option.count()}, advice="give --cpus")
        case "comment":
            return option.passed_on(elsewhere={}, note="a label that asks for nothing")
        case "clusters" if script.is_own and value == cluster:
            return option.means(note="the configured cluster")
        case "clusters":
            skip = f"--skip-lines {option.line.number}"
            raise option.error(f"set this as cluster under [backends.slurm], or to stay here add {skip}")
        case "signal" if match := _SIGNAL_TO_SCRIPT.fullmatch(value):
            before = timedelta(seconds=int(match[2] or _DEFAULT_WARNING_SECONDS))
            warning = {"warn_signal": match[1], "warn_before": before}
            return option.passed_on(elsewhere={} if script.is_own else warning)
    return _passed_on(option)


def _passed_on(option: Option) -> Directive:
    if option.name == "mail-type" and (option.value or "").upper() == "NONE":
        return option.passed_on(elsewhere={}, note="no mail is sent anyway")
    if doubt := options.doubt(option):
        return option.passed_on(advice=doubt, note=doubt)
    return option.passed_on(advice=_ADVICE.get(option.name))


def _time(option: Option) -> Directive:
    value = option.value or ""
    if _defaults.NO_TIME_LIMIT.fullmatch(value):
        return option.passed_on(elsewhere={"time": None}, most={"time": None}, note="no limit")
    limit = _defaults.duration(value)
    if not isinstance(limit, timedelta):
        raise option.error("write minutes, MM:SS, HH:MM:SS, D-HH or D-HH:MM:SS")
    return option.means(fields={"time": timedelta(minutes=math.ceil(limit.total_seconds() / 60))})


def _array(option: Option) -> tuple[list[int], int | None]:
    ranges, percent, throttle = (option.value or "").partition("%")
    if percent and not re.fullmatch(r"[0-9]{1,9}", throttle):
        raise option.error("after % comes the number of jobs that may run at once")
    indices = option.line.indices(ranges.removeprefix("[").removesuffix("]"))
    return indices, int(throttle or 0) or None


def _export(option: Option, script: Script) -> Directive:
    """With ALL the job has all the submitter's variables, and otherwise only those that are named."""
    env, inherits = {}, False
    for item in re.findall(r"""(?:[^,"']|"[^"]*"|'[^']*'|["'])+""", option.value or ""):
        name, equals, value = item.partition("=")
        if equals:
            env[name] = value
        elif name.upper() == "ALL":
            inherits = True
        elif name.upper() not in ("NONE", "NIL") and name in script.environment:
            env[name] = script.environment[name]
    return option.means(fields={"inherit_env": inherits, "env": env})


def _dependency(option: Option, script: Script) -> Directive:
    """We follow afterok and afterany ourselves. Slurm is left with the rest, which must name its own ids."""
    value = option.value or ""
    after, left = [], []
    for condition in filter(None, re.split("[,?]", value)):
        kind, *targets = condition.split(":")
        if _SLURMS_ID.fullmatch(kind):  # the old form
            kind, targets = "afterany", [kind, *targets]
        if kind == "singleton":
            name = script.overrides.get("name") or _job_name(script)
            after.append(Dependency(name, must_succeed=False, is_name=True))
        elif kind not in _KINDS_OF_DEPENDENCY or not targets:
            raise option.error("write it like afterok:ID, afterany:ID:ID or singleton")
        elif kind in ("afterok", "afterany") and "?" not in value:
            after += [_parent(option, kind, target) for target in targets]
        elif kind != "aftercorr" and all(_SLURMS_ID.fullmatch(each.partition("+")[0]) for each in targets):
            left.append(condition)
        else:
            raise option.error(
                "anybatch follows afterok, afterany and singleton, joined by commas: use those"
            )
    if not left:
        return option.means(after=after)
    if not {"after", "after_any"}.isdisjoint(script.overrides):
        return option.means(note="replaced by a flag")
    flag = f"--dependency={('?' if '?' in value else ',').join(left)}"
    return option.means(after=after, native=[flag], advice="wait with --after or --after-any")


def _parent(option: Option, kind: str, target: str) -> Dependency:
    must_succeed = kind == "afterok"
    if _SLURMS_ID.fullmatch(target):
        native = [f"--dependency={kind}:{target}"]
        return Dependency(target.removesuffix("_*"), must_succeed=must_succeed, native=native)
    if _OUR_ID.fullmatch(target):
        return Dependency(target.replace("_", "."), must_succeed=must_succeed)
    raise option.error(
        f"{target!r:.60} is no job's id. A directive expands no variable, so give --dependency"
    )


def _job_name(script: Script) -> str:
    found = options.parse(line for line in script.lines(_MARKER) if not line.is_late)
    names = [option.value for option in found if option.name == "job-name" and option.value]
    return names[-1] if names else script.name
