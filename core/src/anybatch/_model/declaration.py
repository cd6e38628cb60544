"""What can be said about a field of a job. The fields themselves are declared in `spec.py`."""

import dataclasses
from collections.abc import Callable
from typing import Any

from anybatch._model.checks import Check
from anybatch._model.cli_flags import CliFlag


@dataclasses.dataclass(frozen=True)
class Field:
    """How anybatch treats one field of `JobSpec`.

    Attributes:
        check: Checks a value from any source, and returns it in its one form.
        flag: Its flag on the command line.
        configurable: Whether `[defaults]` may set it.
        expanded: Whether `~` and variables are expanded in its value under `[defaults]`.
        limited: Whether `[limits]` may set a maximum for it.
        additive: Whether a later layer adds to an earlier one's value. Otherwise it replaces it.
        same_in_batch: Whether jobs must agree in it to share a batch. A field that is also one of
            `Resources` need not say so.
        from_json: Rebuilds the value from the journal's JSON. Without it, only a list is changed: into
            a tuple.
    """

    check: Check
    flag: CliFlag | None
    _: dataclasses.KW_ONLY
    configurable: bool = True
    expanded: bool = False
    limited: bool = False
    additive: bool = False
    same_in_batch: bool = False
    from_json: Callable[[Any], Any] | None = None


def declare(
    check: Check, flag: CliFlag | None, *, unset: Any = None, hashed: bool = True, **rules: Any
) -> Any:
    """A `dataclasses.field` that carries a `Field`. `rules` are the keywords of `Field`.

    `unset` is the attribute's value in a job that does not set it. `hashed` says whether it counts in
    the job's hash, which a mapping never does.
    """
    metadata = {"anybatch": Field(check, flag, **rules)}
    if isinstance(unset, dict):
        return dataclasses.field(default_factory=dict, hash=False, metadata=metadata)
    return dataclasses.field(default=unset, hash=hashed, metadata=metadata)


def declared_fields(cls: Any) -> dict[str, Field]:
    """What `declare` was told about each field of a dataclass, in order."""
    return {field.name: field.metadata["anybatch"] for field in dataclasses.fields(cls)}
