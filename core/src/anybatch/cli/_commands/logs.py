"""`anybatch logs`."""

from collections.abc import Sequence

import click

from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._model.values import State
from anybatch._model.wording import counted
from anybatch.cli import _options
from anybatch.cli._output.follow import STREAMS, AttemptOutput, Follower, snapshot_of
from anybatch.cli._output.many_logs import print_logs
from anybatch.cli._output.states import UNSUCCESSFUL, sentence, tally
from anybatch.cli._output.text import say
from anybatch.errors import SpecError


def _attempt_with_id(job: Job, typed: Sequence[str]) -> int | None:
    """The scheduler's id of an earlier attempt asks for that attempt's output."""
    for attempt in job.attempts()[:-1]:
        if attempt.native_id and (attempt.native_id in typed or _is_short_for(attempt.native_id, typed)):
            return attempt.number
    return None


def _is_short_for(native_id: str, typed: Sequence[str]) -> bool:
    """As `64` is for `64_3`, `64[3]` and `64.server`."""
    return any(native_id.startswith((f"{id}.", f"{id}_", f"{id}[")) for id in typed)


def _print_one(
    client: Client, job: Job, wanted: Sequence[str], *, follow: bool, attempt: int | None, tail: int | None
) -> None:
    if follow:
        now = Follower(client, job, wanted, from_first=False, tail=tail).follow()
    else:
        now, attempts = snapshot_of(client, job), job.attempts()
        number = len(attempts) if attempt is None else attempt
        if not 1 <= number <= len(attempts):
            raise SpecError(
                f"{job.id} has no attempt {attempt}: it has had {counted(len(attempts), 'attempt')}"
            )
        AttemptOutput(job.spec, attempts[number - 1], wanted, tail).copy_new(attempts, now)
        if attempt is not None:
            return
    if not now.started and now.state is not State.SUCCEEDED:
        say(f"{job.id} has not started; {sentence(now)}")
    elif follow and now.state is not State.SUCCEEDED:
        say(f"{job.id} {sentence(now)}")
    elif now.info and now.started and not now.stdout.exists():
        say(f"{now.stdout} is not there")
    if now.replaced_by:
        say(f"{job.id} has a later try: anybatch logs {now.replaced_by}")


@click.command()
@_options.ids_argument()
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job has ended.")
@click.option("--failed", is_flag=True, help="Only the jobs that ended and did not succeed.")
@click.option("-n", "--tail", type=click.IntRange(0), metavar="N", help="Only each file's last N lines.")
@click.option("--stdout", is_flag=True, help="Only its stdout.")
@click.option("--stderr", is_flag=True, help="Only its stderr, on our stdout.")
@click.option("--attempt", type=int, metavar="N", help="An earlier attempt, from 1.")
@_options.client_options
def logs(
    client: Client,
    ids: list[str],
    follow: bool,
    failed: bool,
    tail: int | None,
    stdout: bool,
    stderr: bool,
    attempt: int | None,
) -> None:
    """Print the output of jobs.

    One job's stdout goes to stdout and its stderr to stderr. Of several, each file goes to stdout under a
    heading.
    """
    jobs = client.select(ids)
    client.keep(jobs)
    only = ["stdout"] if stdout else ["stderr"]
    wanted = STREAMS if stdout == stderr else only
    if follow and attempt is not None:
        raise SpecError("--follow goes with the latest attempt: leave out --attempt")
    if len(jobs) > 1 and (follow or attempt is not None):
        example, flag = next(jobs.snapshots()).id, "--follow" if follow else "--attempt"
        raise SpecError(f"{flag} is for one job, and these are {len(jobs):,}: name one, such as {example}")
    if failed or not follow:
        client.poll()
    chosen = jobs.in_states(UNSUCCESSFUL) if failed else jobs
    if not chosen:
        say(f"no job has failed: {tally(jobs.counts())}")
    elif len(jobs) > 1:
        print_logs(chosen.snapshots(), wanted, tail)
    else:
        job = client.get(next(jobs.snapshots()).id)
        if attempt is None and not follow and (attempt := _attempt_with_id(job, ids)):
            say(f"that is attempt {attempt} of {job.id}")
        _print_one(client, job, wanted, follow=follow, attempt=attempt, tail=tail)
