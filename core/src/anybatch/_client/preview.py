"""What a submit would send, as text for `--dry-run`."""

import itertools
import shlex
from collections.abc import Iterator

from anybatch._client.draft import Draft
from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import batching, build, readiness
from anybatch._engine.dispatch.batching import Kind, PlannedBatch
from anybatch._model import fields, ranks
from anybatch._model.wording import counted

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
        yield from _jobs(group, batch)
        yield from _submission(cluster, group, batch, with_script=number == 0)
    if len(planned) > _BATCHES_SHOWN:
        yield f"\n# and {len(planned) - _BATCHES_SHOWN:,} more submissions"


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
            yield f"# This site runs {name} as: {shlex.join([rules.path or name, *rules.extra_flags])}"
        if rules.forbidden_flags:
            yield f"# This site refuses {name} with: {shlex.join(rules.forbidden_flags)}"


def _jobs(group: Draft, batch: PlannedBatch[int]) -> Iterator[str]:
    has_parents = batch.jobs[0] in group.parents_within or batch.jobs[0] in group.parents_outside
    when = ", after other jobs" if has_parents else ""
    yield f"\n# {counted(len(batch.jobs), 'job')}{when}:"
    for position in batch.jobs[:_JOBS_SHOWN]:
        yield "#   " + _command(group.specs[position]).replace("\n", "\n#   ")
    if len(batch.jobs) > _JOBS_SHOWN:
        yield f"#   and {len(batch.jobs) - _JOBS_SHOWN:,} more"


def _command(stored: str) -> str:
    job = fields.decode(stored)
    command = job["command"] if isinstance(job["command"], str) else shlex.join(job["command"])
    line = " ".join([*map(shlex.quote, job.get("prefix", ())), command])
    if launcher := job.get("launcher"):
        shown = launcher if isinstance(launcher, str) else shlex.join(launcher)
        return f"on {counted(ranks.count(job), 'rank')}, by {shown}: {line}"
    return line


def _submission(
    cluster: Cluster, group: Draft, planned: PlannedBatch[int], *, with_script: bool
) -> Iterator[str]:
    name = group.names[planned.jobs[0]].decode(errors="replace")
    indices = [group.indices[position] for position in planned.jobs]
    outline = build.new_outline(
        cluster, name, planned.request, indices, pack=planned.pack, throttle=planned.throttle
    )
    spool = build.new_spool(cluster, str(cluster.config.spool_dir), group.id, outline)
    batch = build.describe(cluster, outline, spool)
    yield (cluster.backend.preview(batch) or f"# {batch.size:,} × {planned.request}").rstrip()
    if with_script:
        yield f"# The script, which reads its commands from the spool:\n{batch.script.rstrip()}"
