"""From a batch's contents to what `script` takes."""

from collections.abc import Iterable

from anybatch._spool import script
from anybatch._spool.protocol import BatchContents, JobToRun


def part(job: JobToRun) -> script.Part:
    """One job as the script sees it."""
    stdout, stderr = job.streams
    return script.Part(
        slot=job.slot,
        id=job.id,
        index=job.index,
        attempt=job.attempt,
        fields=job.fields,
        env=job.env,
        cwd=job.fields["cwd"],
        stdin=job.stdin,
        stdout=stdout,
        stderr="" if stderr == stdout else stderr,
        parents=[f"{'ok' if strict else 'any'}:{claim}" for claim, strict in job.parents],
    )


def run_file(
    contents: BatchContents,
    *,
    event_log: str,
    inherit_by_default: bool,
    sender: Iterable[str],
    pack: int,
    keeps_time_limit: bool,
    per_part: int,
) -> str:
    """What every element of the batch reads first."""
    inherits = contents.jobs[0].fields.get("inherit_env", inherit_by_default)
    return script.run_file(
        token=contents.batch.token,
        bell=event_log,
        resources=contents.resources,
        capabilities=contents.capabilities,
        inherited=contents.inherited if inherits else {},
        sender=sender,
        restartable=contents.batch.restartable,
        pack=min(pack, len(contents.jobs)),
        ticks=keeps_time_limit or any("warn_before" in job.fields for job in contents.jobs),
        per_part=per_part,
    )
