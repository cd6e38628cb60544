"""`anybatch logs`."""

import click

from anybatch._client.client import Client
from anybatch._model.values import State
from anybatch._model.wording import counted
from anybatch.cli import _complete, _options
from anybatch.cli._output.follow import STREAMS, AttemptOutput, Follower, snapshot_of
from anybatch.cli._output.states import sentence
from anybatch.cli._output.text import say
from anybatch.errors import SpecError


@click.command()
@click.argument("id", shell_complete=_complete.ids)
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job has ended.")
@click.option("--stdout", is_flag=True, help="Only its stdout.")
@click.option("--stderr", is_flag=True, help="Only its stderr, on our stdout.")
@click.option("--attempt", type=int, metavar="N", help="An earlier attempt, from 1.")
@_options.client_options
def logs(client: Client, id: str, follow: bool, stdout: bool, stderr: bool, attempt: int | None) -> None:
    """Print a job's output.

    Its stdout goes to stdout and its stderr to stderr.
    """
    job = client.get(id)
    client.keep(job)
    only = ["stdout"] if stdout else ["stderr"]
    wanted = STREAMS if stdout == stderr else only
    if follow and attempt is not None:
        raise SpecError("--follow goes with the latest attempt: leave out --attempt")
    if follow:
        now = Follower(client, job, wanted, from_first=False).follow()
    else:
        client.poll()
        now, attempts = snapshot_of(client, job), job.attempts()
        number = len(attempts) if attempt is None else attempt
        if not 1 <= number <= len(attempts):
            raise SpecError(
                f"{job.id} has no attempt {attempt}: it has had {counted(len(attempts), 'attempt')}"
            )
        AttemptOutput(job.spec, attempts[number - 1], wanted).copy_new(attempts, now)
        if attempt is not None:
            return
    if not now.started and now.state is not State.SUCCEEDED:
        say(f"{job.id} has not started; {sentence(now)}")
    elif follow and now.state is not State.SUCCEEDED:
        say(f"{job.id} {sentence(now)}")
    elif now.info and now.started and not now.stdout.exists():
        say(f"{now.stdout} is not there")
