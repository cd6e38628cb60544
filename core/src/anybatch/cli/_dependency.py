"""`--dependency`, for the chains of submits that people already have."""

import re
from collections.abc import Mapping
from typing import Any

import click

from anybatch._client.client import Client
from anybatch._model import fields
from anybatch.errors import SpecError

_FIELD_OF_KIND = {"afterok": "after", "afterany": "after_any"}
_CONDITION = re.compile(r"(afterok|afterany)((?::[^\s:?+]+)+)")

option = click.option(
    "-d", "--dependency", metavar="afterok:ID", help="Like --after, or with afterany like --after-any."
)


def parents(typed: str | None) -> list[str]:
    """The ids in it, whatever their conditions."""
    return [id for _, ids in _CONDITION.findall((typed or "").replace(",", " ")) for id in ids.split(":")[1:]]


def added_to(given: Mapping[str, Any], typed: str | None, client: Client) -> dict[str, Any]:
    """The fields, with the parents that were typed."""
    job = dict(given)
    for condition in () if typed is None else typed.split(","):
        if not (match := _CONDITION.fullmatch(condition)):
            raise SpecError(
                f"--dependency takes only afterok and afterany, not {typed!r:.60}: "
                "write it like afterok:ID:ID,afterany:ID"
            )
        for id in match[2].split(":")[1:]:
            field = _FIELD_OF_KIND[match[1]]
            if words := client.words_to_wait_for(id, f"--dependency={match[1]}:{id}"):
                job = fields.layer(job, {"native": {client.backend: words}})
            else:
                job[field] = (*job.get(field, ()), id)
    return job
