"""Turns jobs into the `Batch` that a backend is given, and into what its script reads."""

import json
import os
import secrets
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from anybatch._engine import job_files
from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import labels
from anybatch._engine.dispatch.batching import count_elements
from anybatch._engine.dispatch.dependencies import QueuedParent
from anybatch._journal.batches import GivenUp
from anybatch._journal.rows import JobRow
from anybatch._model.request import decode_request, resources_of
from anybatch._model.values import Batch
from anybatch._spool import forms, layout, script, worker_program
from anybatch._spool.group_folder import Variables
from anybatch._spool.protocol import BatchSpool, JobToRun
from anybatch._spool.scripts.copies import KeptScripts

_TOKEN_LENGTH = 12


@dataclass(frozen=True, kw_only=True)
class Outline:
    """What the journal keeps of a batch, from which the same `Batch` can be made again."""

    token: str
    name: str
    request: str
    slots: int
    pack: int
    throttle: int | None
    indices: str | None


def new_outline(
    cluster: Cluster, job_name: str, request: str, indices: Sequence[int], *, pack: int, throttle: int | None
) -> Outline:
    """With a new token. `indices` are those of its jobs."""
    symbols = string.ascii_lowercase + string.digits
    token = secrets.choice(string.ascii_lowercase)
    token += "".join(secrets.choice(symbols) for _ in range(_TOKEN_LENGTH - 1))
    ranges = () if pack > 1 else labels.index_ranges(indices, cluster.capabilities)
    return Outline(
        token=token,
        name=labels.name(job_name, token, cluster.capabilities),
        request=request,
        slots=len(indices),
        pack=pack,
        throttle=throttle,
        indices=json.dumps([(each.start, each.stop, each.step) for each in ranges]) if ranges else None,
    )


def new_spool(cluster: Cluster, root: str, group: str, outline: Outline) -> BatchSpool:
    """The folder that a new batch is to have."""
    return forms.for_new_batch(
        root, group, outline.token, slots=outline.slots, pack=outline.pack, capabilities=cluster.capabilities
    )


def describe(
    cluster: Cluster, outline: Outline, spool: BatchSpool, parents: Sequence[Sequence[QueuedParent]] = ()
) -> Batch:
    """What the backend is given. `parents` are each job's."""
    asked, resources = decode_request(outline.request), resources_of(outline.request)
    if resources.time:
        jobs_in_turn = min(outline.pack, outline.slots) or 1
        resources = replace(resources, time=resources.time * jobs_in_turn + spool.extra_time)
    size = count_elements(outline.slots, outline.pack)
    after = tuple(dict.fromkeys(parent.handle for own in parents for parent in own))
    one_parent_each = size == outline.slots == len(after) and all(len(own) == 1 for own in parents)
    indices = tuple(range(*bounds) for bounds in json.loads(outline.indices or "[]"))
    return Batch(
        script=script.stub(Path(spool.folder), size, cluster.capabilities, indices),
        size=size,
        name=outline.name,
        token=outline.token,
        folder=Path(spool.folder),
        resources=resources,
        native=asked.get("native", {}).get(cluster.name),
        after=after,
        paired=size > 1 and one_parent_each,
        max_running=outline.throttle if outline.throttle and outline.throttle < size else None,
        restartable=bool(asked.get("restartable")),
        files=spool.transfers(),
        indices=indices,
    )


def job_to_run(
    slot: int,
    job: JobRow,
    variables: Variables,
    scripts: KeptScripts,
    parents: Sequence[QueuedParent],
    earlier: GivenUp | None,
) -> JobToRun:
    """One job as the spool takes it."""
    fields, names = job.attempt_fields(), job_files.names(job)
    logs = job_files.log_folder(job, job.attempt)
    if job.is_worker:
        folder = layout.group_folder(job.group.spool, job.group.id)
        fields["command"] = worker_program.command(folder, job.group.worker_plan(), resources_of(job.request))
    return JobToRun(
        slot=slot,
        id=names.id,
        index=job.job_index,
        attempt=job.attempt,
        fields=fields,
        env={} if job.env is None else variables.own[job.env],
        stdin=layout.named_path(fields, "stdin", names) or os.devnull,
        streams=layout.streams(fields, logs, names),
        log_folder=logs,
        parents=[(parent.claim, parent.must_succeed) for parent in parents],
        earlier_claims=_earlier_claims(earlier),
        script=scripts.of_job(job.pk - job.group.first_job),
    )


def _earlier_claims(earlier: GivenUp | None) -> tuple[str, ...]:
    if earlier is None:
        return ()
    spool = job_files.spool_of(earlier.batch)
    return (spool.claim_path(earlier.slot),) if spool.shows_progress else ()
