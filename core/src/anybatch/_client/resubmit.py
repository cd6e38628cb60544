"""Makes new jobs of those that did not succeed."""

import itertools
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from anybatch._client import selection
from anybatch._client import snapshots as views
from anybatch._client.job import Job
from anybatch._engine import entries
from anybatch._journal.database import Row
from anybatch._model import fields
from anybatch._model.spec import JobSpec
from anybatch._model.values import State

if TYPE_CHECKING:
    from anybatch._client.client import Client

Successors = dict[int, Job | JobSpec]


def _parents(client: "Client", ids: Iterable[str], successors: Successors) -> list[Job | JobSpec]:
    """Those that are retried too are replaced, and those that were cleaned away are left out."""
    journal = client._journal
    pks = [pk for id in ids if selection.is_id(journal, id) for pk in selection.select(journal, id)]
    return [successors.get(job._pk, job) for job in client._jobs(pks)]


def _successor(client: "Client", row: Row, changes: Mapping[str, Any], successors: Successors) -> JobSpec:
    grown = {
        name: value for name, value in entries.request(row["request"] or "{}").items() if name != "native"
    }
    old = vars(views.spec(row, client._environments)) | grown
    for kind in old.keys() & {"after", "after_any"}:
        old[kind] = _parents(client, old[kind], successors)
    return JobSpec(**{"command": None, **fields.layer(old, changes)})


def retry(client: "Client", pks: Iterable[int], changes: Mapping[str, Any]) -> list[Job]:
    """One new group for each old one, on its backend and under its profile."""
    journal = client._journal
    rows = (row for row in entries.load(journal, set(pks)) if row["info"] and row["state"] != State.SUCCEEDED)
    made: list[Job] = []
    successors: Successors = {}
    for pk, chosen in itertools.groupby(rows, lambda row: row["grp"]):
        group, members = journal.rows("SELECT * FROM groups WHERE pk = ?", pk)[0], list(chosen)
        specs = []
        for row in members:
            specs.append(_successor(client, row, changes, successors))
            successors[row["pk"]] = specs[-1]
        new = client._submit(
            client._loop.site(group["backend"], group["profile"]),
            specs,
            [row["idx"] for row in members] if group["numbered"] else None,
            defaults=False,
            pack=group["pack"],
            max_running=group["max_running"],
            label=group["label"] and os.fsdecode(group["label"]),
            keys=None if members[0]["key"] is None else [os.fsdecode(row["key"]) for row in members],
        )
        successors.update(zip((row["pk"] for row in members), new, strict=True))
        made += new
    return made
