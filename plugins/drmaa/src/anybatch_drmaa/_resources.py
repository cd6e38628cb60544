"""The site's templates for resources, and the options that are made from them.

DRMAA 1 has no portable way to ask for a resource, so `[backends.drmaa.resources]` says how the scheduler
spells each, as in `time = "-l h_rt={seconds}"`.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import timedelta
from string import Formatter
from typing import Any

from anybatch import Batch, ConfigError, Resources, SpecError

_TABLE = "[backends.drmaa.resources]"
_MAX_SPECIFICATION = 1023  # DRMAA_ATTR_BUFFER

_KIB = 1024
_MIB = 1024 * _KIB
_GIB = 1024 * _MIB
_GPU_SHARE_DIGITS = 10  # enough to write any multiple of 1 / 2**10 exactly

_RESOURCES = [field.name for field in fields(Resources) if field.name not in ("ranks", "cpus_per_rank")]
_SIZE_PLACEHOLDERS = ("bytes", "kb", "mb", "gb", "mb_per_cpu")
# The placeholders that give each resource's value. Most have only their own name.
OWN_PLACEHOLDERS = {resource: (resource,) for resource in _RESOURCES} | {
    "memory": _SIZE_PLACEHOLDERS,
    "disk": _SIZE_PLACEHOLDERS,
    "time": ("seconds", "minutes", "hms"),
    "gpus": ("gpus", "gpus_per_cpu"),
}
_SHARED_PLACEHOLDERS = ("cpus", "nodes", "total_cpus")  # any template may use these too

# Each library splits the native specification in its own way, so no quoting is safe in all.
_PLAIN_NAME = re.compile(r"\w[\w.+@/-]*", re.ASCII)


def check_templates(templates: Mapping[str, str]) -> None:
    """Raise `ConfigError` unless each template can be filled, and passes on its resource's value."""
    for resource, template in templates.items():
        if resource not in OWN_PLACEHOLDERS:
            choices = ", ".join(_RESOURCES)
            raise ConfigError(f"{_TABLE} has the unknown resource {resource!r}: choose from {choices}")
        own = OWN_PLACEHOLDERS[resource]
        allowed = dict.fromkeys([*own, *_SHARED_PLACEHOLDERS])
        used = _placeholders_in(template)
        if not used or not used.issubset(allowed):
            choices = ", ".join(f"{{{placeholder}}}" for placeholder in allowed)
            raise ConfigError(
                f"{resource} under {_TABLE} must be a string that uses {choices} only, not {template!r}"
            )
        used_through_total = resource in ("cpus", "nodes") and "total_cpus" in used
        if used.isdisjoint(own) and not used_through_total:
            raise ConfigError(
                f"{resource} under {_TABLE} would drop the request: use {{{own[0]}}} in {template!r}"
            )


def _placeholders_in(template: str) -> set[str] | None:
    """Return the names in a template's braces, or `None` if they hold more than names or do not match."""
    try:
        parts = list(Formatter().parse(template))
    except ValueError:
        return None
    names = set()
    for _text, name, format_spec, conversion in parts:
        if format_spec or conversion:
            return None
        if name is not None:
            names.add(name)
    return names


def join_options(batch: Batch, templates: Mapping[str, str], site_options: Sequence[str]) -> str:
    """Return as one line the site's options, those for the batch's resources, and its `native` value."""
    parts = [*site_options, *_resource_options(batch.resources, templates), *native_options(batch.native)]
    text = " ".join(part for part in parts if part)
    if len(text) > _MAX_SPECIFICATION or not (text.isascii() and text.isprintable()):
        raise SpecError(
            f"a DRMAA native specification is one line of at most {_MAX_SPECIFICATION} ASCII characters"
        )
    return text


def native_options(native: Any) -> list[str]:
    """Return `native` as it was typed. The library splits it, and `Batch.native_words` would drop quotes."""
    if native is None:
        return []
    if isinstance(native, str):
        return [native]
    if isinstance(native, list | tuple) and all(isinstance(item, str) for item in native):
        return list(native)
    raise SpecError(f"native for drmaa must be a string or a list of strings, not {native!r:.80}")


def _resource_options(resources: Resources, templates: Mapping[str, str]) -> list[str]:
    resources = resources.on_one_node()  # DRMAA cannot tell a job which nodes it has
    cpus, nodes = resources.cpus or 1, resources.nodes or 1
    shared_values = {"cpus": cpus, "nodes": nodes, "total_cpus": cpus * nodes}
    options = []
    for resource in _RESOURCES:
        value = getattr(resources, resource)
        if value in (None, ()):
            continue
        if resource not in templates:
            if resource == "cpus" and cpus == 1:
                continue  # every scheduler's default
            if resource == "ranks_per_node" and resources.cpus:
                continue  # they share those
            raise SpecError(f"DRMAA cannot express {resource}: add a template under {_TABLE}")
        if "{gpus_per_cpu}" in templates[resource]:
            _check_gpu_share(resources.gpus or 0, cpus)
        values = {**shared_values, **_own_values(resource, value, cpus)}
        options.append(templates[resource].format_map(values))
    return options


def _check_gpu_share(gpus: int, cpus: int) -> None:
    """Refuse a share that is not exact. Rounded down it would share a GPU, and rounded up might never fit."""
    if (gpus * 2**_GPU_SHARE_DIGITS) % cpus:
        raise SpecError(
            f"this site counts GPUs for each CPU, and {gpus} cannot be split over {cpus}: "
            "make cpus equal to gpus times a power of two"
        )


def _own_values(resource: str, value: Any, cpus: int) -> Mapping[str, object]:
    """Return what a resource's own placeholders stand for."""
    if resource in ("memory", "disk"):
        return _size_values(value, cpus)
    if resource == "time":
        return _time_values(value)
    if resource == "gpus":
        share = f"{value / cpus:.{_GPU_SHARE_DIGITS}f}".rstrip("0").rstrip(".")
        return {"gpus": value, "gpus_per_cpu": share}
    if isinstance(value, int):
        return {resource: value}
    names = [value] if isinstance(value, str) else value
    for name in names:
        if not _PLAIN_NAME.fullmatch(name):
            raise SpecError(
                f"{resource} {name!r} cannot go through DRMAA: use letters, digits, '.', '_' and '-'"
            )
    return {resource: ",".join(names)}


def _size_values(size: int, cpus: int) -> Mapping[str, object]:
    return {
        "bytes": size,
        "kb": _divide_up(size, _KIB),
        "mb": _divide_up(size, _MIB),
        "gb": _divide_up(size, _GIB),
        "mb_per_cpu": _divide_up(size, _MIB * cpus),
    }


def _time_values(time: timedelta) -> Mapping[str, object]:
    total_seconds = math.ceil(time.total_seconds())
    whole_minutes, seconds = divmod(total_seconds, 60)
    hours, minutes = divmod(whole_minutes, 60)
    return {
        "seconds": total_seconds,
        "minutes": _divide_up(total_seconds, 60),
        "hms": f"{hours:02}:{minutes:02}:{seconds:02}",
    }


def _divide_up(amount: int, unit: int) -> int:
    return (amount + unit - 1) // unit
