"""From a batch to the attributes of a DRMAA job template."""

import math
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from string import Formatter

from anybatch import Batch, ConfigError, Resources, SpecError

_MIB = 1024**2
_FIELDS = [field.name for field in fields(Resources)]
_SIZES = ("bytes", "kb", "mb", "gb", "mb_per_cpu")
# What each resource's template may hold, besides the counts in _COUNTS.
_PLACEHOLDERS = {name: (name,) for name in _FIELDS} | {
    "memory": _SIZES,
    "disk": _SIZES,
    "time": ("seconds", "minutes", "hms"),
    "gpus": ("gpus", "gpus_per_cpu"),
}
_COUNTS = ("cpus", "nodes", "total_cpus")
# Each library splits the native specification in its own way, so no quoting is safe in all.
_WORD = re.compile(r"\w[\w.+@/-]*", re.ASCII)
_PLAIN_PATH = re.compile(r"[\w./+-]{1,900}", re.ASCII)
MAX_NATIVE = 1023  # DRMAA_ATTR_BUFFER


def check_templates(templates: object) -> dict[str, str]:
    where = "[backends.drmaa.resources]"
    if not isinstance(templates, Mapping):
        raise ConfigError(f'{where} must be a table, with lines such as time = "-l h_rt={{seconds}}"')
    for name, template in templates.items():
        if name not in _PLACEHOLDERS:
            raise ConfigError(f"{where} has the unknown resource {name!r}: choose from {', '.join(_FIELDS)}")
        allowed = dict.fromkeys((*_PLACEHOLDERS[name], *_COUNTS))
        try:
            used = [(key, spec, how) for _, key, spec, how in Formatter().parse(template) if key is not None]
        except (TypeError, ValueError):
            used = []
        if not used or any(key not in allowed or spec or how for key, spec, how in used):
            choices = ", ".join(f"{{{key}}}" for key in allowed)
            raise ConfigError(
                f"{name} under {where} must be a string that uses {choices} only, not {template!r}"
            )
        own = [*_PLACEHOLDERS[name], *(["total_cpus"] if name in _COUNTS else [])]
        if not any(key in own for key, _, _ in used):
            raise ConfigError(
                f"{name} under {where} would drop the request: use {{{own[0]}}} in {template!r}"
            )
    return dict(templates)


def native_specification(batch: Batch, templates: Mapping[str, str], *first: str) -> str:
    """The given options, then those for the resources, then the job's own."""
    wanted = batch.resources
    cpus, nodes = wanted.cpus or 1, wanted.nodes or 1
    counts = {"cpus": cpus, "nodes": nodes, "total_cpus": cpus * nodes}
    parts = list(first)
    for name in _FIELDS:
        if getattr(wanted, name) in (None, ()):
            continue
        if name in templates:
            if "{gpus_per_cpu}" in templates[name] and (wanted.gpus or 0) * 1024 % cpus:
                # Rounded down, the job would share a GPU. Rounded up, it might never fit.
                raise SpecError(
                    f"this site counts GPUs for each CPU, and {wanted.gpus} cannot be split over {cpus}: "
                    "make cpus equal to gpus times a power of two"
                )
            parts.append(templates[name].format_map(counts | _values(name, wanted, cpus)))
        elif (name, cpus) != ("cpus", 1):
            raise SpecError(f"DRMAA cannot express {name}: add a template under [backends.drmaa.resources]")
    own = [batch.native] if isinstance(batch.native, str) else [] if batch.native is None else batch.native
    if not isinstance(own, list | tuple) or not all(isinstance(word, str) for word in own):
        raise SpecError(f"native for drmaa must be a string or a list of strings, not {batch.native!r:.80}")
    text = " ".join(part for part in (*parts, *own) if part)
    if len(text) > MAX_NATIVE or not (text.isascii() and text.isprintable()):
        raise SpecError(f"a DRMAA native specification is one line of at most {MAX_NATIVE} ASCII characters")
    return text


def script_path(batch: Batch) -> Path:
    return batch.folder / f"{batch.token}.sh"


def attributes(batch: Batch, native: str) -> dict[str, object]:
    """The template for a batch whose script has been written to `script_path`."""
    folder, script = str(batch.folder), script_path(batch).name
    if _PLAIN_PATH.fullmatch(folder):
        args, log = [f"{folder}/{script}"], f"{folder}/log"
    else:
        # Libraries expand, split or cut some characters in paths, so they are shown none of them. Nor a
        # single quote: slurm-drmaa puts each argument between two.
        escaped = "".join(chr(b) if _PLAIN_PATH.match(chr(b)) else f"\\x{b:02x}" for b in os.fsencode(folder))
        line = f'printf -v folder "{escaped}" && cd "$folder" && exec >>log 2>&1 && exec "$BASH" {script}'
        args, log = ["-c", line], "/dev/null"
    return {
        "remoteCommand": "/bin/bash",
        "args": args,
        "jobName": batch.name,
        "workingDirectory": "/",
        "outputPath": f":{log}",
        "joinFiles": True,
        "nativeSpecification": native,
    }


def describe(template: Mapping[str, object]) -> str:
    shown = {key: shlex.join(value) if isinstance(value, list) else value for key, value in template.items()}
    return "\n".join(f"{key} = {value}" for key, value in shown.items())


def _values(name: str, wanted: Resources, cpus: int) -> dict[str, object]:
    value = getattr(wanted, name)
    if name in ("memory", "disk"):
        units = (1, 1024, _MIB, 1024 * _MIB, _MIB * cpus)
        return {key: -(-value // unit) for key, unit in zip(_SIZES, units, strict=True)}
    if name == "time":
        seconds = math.ceil(value.total_seconds())
        hms = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return {"seconds": seconds, "minutes": -(-seconds // 60), "hms": hms}
    if name == "gpus":
        return {"gpus": value, "gpus_per_cpu": f"{value / cpus:.10f}".rstrip("0").rstrip(".")}
    if isinstance(value, int):
        return {name: value}
    words = [value] if isinstance(value, str) else value
    if bad := [word for word in words if not _WORD.fullmatch(word)]:
        raise SpecError(f"{name} {bad[0]!r} cannot go through DRMAA: use letters, digits, '.', '_' and '-'")
    return {name: ",".join(words)}
