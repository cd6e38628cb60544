"""A job's row in the journal, joined with its group and batch, and what follows from it."""

import functools
import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from anybatch._journal.database import IN, Journal, Row, many
from anybatch._model import fields
from anybatch._model.values import Handle, Resources
from anybatch._spool import layout as spool

PAGE = 2000
RESOURCES = tuple(Resources.__dataclass_fields__)
REQUEST = (*RESOURCES, "native", "restartable", "inherit_env")
"""Jobs that agree in these fields can share a batch."""

SELECT = """
    SELECT j.*, g.id AS gid, g.numbered, g.first, g.spool, g.site, g.backend, g.profile, g.created,
           g.max_running,
           b.token, b.pack, b.bell, b.ordered, b.submitted
    FROM jobs j JOIN groups g ON g.pk = j.grp LEFT JOIN batches b ON b.pk = j.batch
"""


def load(journal: Journal, pks: Iterable[int]) -> Iterator[Row]:
    """The rows of these jobs in the order of their keys, a page at a time."""
    wanted = sorted(pks)
    for start in range(0, len(wanted), PAGE):
        yield from journal.rows(f"{SELECT} WHERE j.pk {IN} ORDER BY j.pk", many(wanted[start : start + PAGE]))


def job_id(row: Row) -> str:
    """`k3f9x2`, or `k3f9x2.17` in a group."""
    return f"{row['gid']}.{row['idx']}" if row["numbered"] else str(row["gid"])


def name(row: Row) -> str:
    """The job's name, or else its program's."""
    return os.fsdecode(row["name"])


request = functools.lru_cache(maxsize=256)(fields.decode)
"""A stored request as fields. The result is shared: do not change it."""


def attempt_fields(row: Row) -> dict[str, Any]:
    """The job's fields, with the resources of its current attempt."""
    return fields.decode(row["spec"]) | request(row["request"] or "{}")


@functools.lru_cache(maxsize=256)
def resources(stored: str | None) -> Resources:
    """What a stored request asks for."""
    return Resources(**{key: value for key, value in request(stored or "{}").items() if key in RESOURCES})


@functools.lru_cache(maxsize=256)
def _folder(root: bytes, group: str, token: str | None = None) -> str:
    path = os.fsdecode(root)
    return spool.batch_folder(path, group, token) if token else spool.group_folder(path, group)


def group_folder(row: Row) -> str:
    """The folder of the row's group."""
    return _folder(row["spool"], row["gid"])


def batch_folder(row: Row) -> str:
    """The folder of the row's batch."""
    return _folder(row["spool"], row["gid"], row["token"])


def element(row: Row) -> int:
    """The element of its batch that runs a job."""
    return int(row["slot"] // (row["pack"] or 1))


def claim(row: Row) -> str:
    """The claim of a job that is out."""
    if row["bell"] is None:
        return f"{batch_folder(row)}/out.{element(row)}/{row['slot']}"
    return spool.claim_path(batch_folder(row), row["slot"])


def log_folder(row: Row, attempt: int | None = None) -> str:
    """Where the job's streams go by default."""
    return spool.log_folder(group_folder(row), row["pk"] - row["first"], attempt or row["attempt"])


def streams(row: Row, spec: dict[str, Any], attempt: int | None = None) -> tuple[str, str]:
    """The stdout and stderr of an attempt. A retry moves a file that the job named aside."""
    logs = log_folder(row, attempt)
    stdout, stderr = spool.streams(spec, logs, job_id(row), row["idx"], name(row))
    if attempt and attempt < row["attempt"]:
        stdout, stderr = (
            p if p.startswith((logs, "/dev/")) else f"{p}.attempt{attempt}" for p in (stdout, stderr)
        )
    return stdout, stderr


@functools.lru_cache(maxsize=64)
def _batch_facts(folder: str, submitted: float) -> tuple[datetime, Path]:
    return datetime.fromtimestamp(submitted, UTC), Path(folder)


def handle(row: Row) -> Handle:
    """The handle of the row's element."""
    return Handle(row["native_id"], row["token"], *_batch_facts(batch_folder(row), row["submitted"]))


def handles(batch: Row, native_ids: Iterable[str | None]) -> dict[str | None, Handle]:
    """The handles of those of a batch's elements that have an id."""
    token, (submitted, folder) = batch["token"], _batch_facts(batch_folder(batch), batch["submitted"])
    return {id: Handle(id, token, submitted, folder) for id in native_ids if id}
