"""What a submit would send, as text for `--dry-run`."""

import itertools
import shlex
from collections.abc import Iterator, Sequence

from anybatch._client import workers
from anybatch._client.draft import Draft
from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import batching, build, readiness
from anybatch._engine.dispatch.batching import Kind, PlannedBatch
from anybatch._model import fields, ranks
from anybatch._model.request import decode_request, with_field
from anybatch._model.wording import counted
from anybatch._model.workers import Workers, hosts_for

_SCRIPTS_SHOWN = 5
_BATCHES_SHOWN = 5
_JOBS_SHOWN = 3  # of each


def lines(cluster: Cluster, group: Draft, pack: int | None, max_running: int | None) -> Iterator[str]:
    """The submissions that the group needs when nothing holds it back."""
    planned = batching.plan(_kinds(group), readiness.limits_when_idle(cluster, pack, max_running))
    jobs = sum(len(batch.jobs) for batch in planned)
    for script in itertools.islice(group.job_scripts, _SCRIPTS_SHOWN):
        yield from script.report()
    yield f"# {counted(jobs, 'job')} in {counted(len(planned), 'submission')} to {cluster.name}"
    yield from _site_rules(cluster)
    for number, batch in enumerate(planned[:_BATCHES_SHOWN]):
        first = batch.jobs[0]
        has_parents = first in group.parents_within or first in group.parents_outside
        yield from _jobs(group, batch.jobs, ", after other jobs" if has_parents else "")
        indices = [group.indices[position] for position in batch.jobs]
        yield from _submission(cluster, group, batch, group.names[first], indices, with_script=number == 0)
    for batch in planned[_BATCHES_SHOWN:]:  # not shown, but the site may refuse any
        indices = [group.indices[position] for position in batch.jobs]
        list(_submission(cluster, group, batch, group.names[batch.jobs[0]], indices, with_script=False))
    if len(planned) > _BATCHES_SHOWN:
        yield f"\n# and {len(planned) - _BATCHES_SHOWN:,} more submissions"


def lines_for_workers(cluster: Cluster, group: Draft, wanted: Workers) -> Iterator[str]:
    """The workers' submission, and what they are to run."""
    staff = workers.make(cluster, group, wanted)
    positions = [position for position, request in enumerate(group.requests) if request is not None]
    for script in itertools.islice(group.job_scripts, _SCRIPTS_SHOWN):
        yield from script.report()
    size = staff.size if staff else 0
    yield f"# {counted(len(positions), 'job')} on {counted(size, 'worker')} of {cluster.name}"
    if staff:
        yield from _site_rules(cluster)
        yield from _jobs(group, positions, "")
        yield "\n# The workers:"
        hosts = hosts_for([decode_request(each) for each in set(group.requests) if each], staff.size)
        requests = [with_field(staff.request, "hosts", each) if each else staff.request for each in hosts]
        kinds = [(Kind(request, None), -number) for number, request in enumerate(requests, 1)]
        for batch in batching.plan(kinds, readiness.limits_when_idle(cluster, None, None))[:_BATCHES_SHOWN]:
            yield from _submission(cluster, group, batch, staff.name, batch.jobs, with_script=False)


def _kinds(group: Draft) -> Iterator[tuple[Kind, int]]:
    """Each job's position, with its kind. A job can only go out in a later batch than its parents."""
    depths = group.depths()
    for position, request in enumerate(group.requests):
        if request is not None:
            yield Kind(request, wave=(depths.get(position, 0), position in group.parents_outside)), position


def _site_rules(cluster: Cluster) -> Iterator[str]:
    """What the shell does to a command after the backend has built it."""
    for name, rules in sorted(cluster.config.scheduler.commands.items()):
        if rules.path or rules.extra_flags:
            yield f"# {name} is set to run as: {shlex.join([rules.path or name, *rules.extra_flags])}"
        if rules.forbidden_flags:
            yield f"# This site refuses {name} with: {shlex.join(rules.forbidden_flags)}"


def _jobs(group: Draft, positions: Sequence[int], when: str) -> Iterator[str]:
    yield f"\n# {counted(len(positions), 'job')}{when}:"
    for position in positions[:_JOBS_SHOWN]:
        yield "#   " + _command(group.specs[position]).replace("\n", "\n#   ")
    if len(positions) > _JOBS_SHOWN:
        yield f"#   and {len(positions) - _JOBS_SHOWN:,} more"


def _command(stored: str) -> str:
    job = fields.decode(stored)
    command = job["command"] if isinstance(job["command"], str) else shlex.join(job["command"])
    line = " ".join([*map(shlex.quote, job.get("prefix", ())), command])
    if launcher := job.get("launcher"):
        shown = launcher if isinstance(launcher, str) else shlex.join(launcher)
        return f"on {counted(ranks.count(job), 'rank')}, by {shown}: {line}"
    return line


def _submission(
    cluster: Cluster,
    group: Draft,
    planned: PlannedBatch[int],
    name: bytes,
    indices: Sequence[int],
    *,
    with_script: bool,
) -> Iterator[str]:
    outline = build.new_outline(
        cluster,
        name.decode(errors="replace"),
        planned.request,
        indices,
        pack=planned.pack,
        throttle=planned.throttle,
    )
    spool = build.new_spool(cluster, str(cluster.config.spool_dir), group.id, outline)
    batch = build.describe(cluster, outline, spool)
    yield (cluster.backend.preview(batch) or f"# {batch.size:,} × {planned.request}").rstrip()
    if with_script:
        yield f"# The script, which reads its commands from the spool:\n{batch.script.rstrip()}"
