"""The laptop's defaults that name files. It has to apply those itself, to know what travels."""

import os
from collections.abc import Mapping
from typing import Any

from anybatch import JobSpec
from anybatch_remote._files.sides import FILE_FIELDS, Sides


def take_file_defaults(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings without them, and them."""
    rest, found = dict(settings), {}

    def take(table: dict[str, Any]) -> None:
        if isinstance(defaults := table.get("defaults"), Mapping):
            table["defaults"] = {name: value for name, value in defaults.items() if not is_taken(name, value)}
            found.update({name: value for name, value in defaults.items() if is_taken(name, value)})

    def is_taken(name: str, value: Any) -> bool:
        return name in FILE_FIELDS and not (isinstance(value, str) and value.startswith("$"))

    take(rest)
    if chosen := rest.get("profiles", {}).get(rest.get("profile")):
        rest["profiles"] = {rest["profile"]: (own := dict(chosen))}
        take(own)
    return rest, found


def fitting(
    defaults: Mapping[str, Any], cwd: str | os.PathLike[str] | None, sides: Sides
) -> Mapping[str, Any]:
    """Those for a job with this `cwd`. The project is not sent to a folder on the cluster."""
    if "inputs" not in defaults or sides.folder(cwd or defaults.get("cwd")):
        return defaults
    return {
        **defaults,
        "inputs": [path for path in JobSpec(None, inputs=defaults["inputs"]).inputs if path != "."],
    }


def with_defaults(spec: JobSpec, defaults: Mapping[str, Any], sides: Sides) -> JobSpec:
    missing = {
        name: value for name, value in fitting(defaults, spec.cwd, sides).items() if name not in vars(spec)
    }
    return spec.replace(**missing) if missing and spec.command else spec
