"""`anybatch logs`."""

import click

from anybatch._client.client import Client
from anybatch._model.values import State
from anybatch.cli import _complete, _following, _options, _tables
from anybatch.cli._text import say, some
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
    wanted = _following.STREAMS if stdout == stderr else ["stdout" if stdout else "stderr"]
    if follow and attempt is not None:
        raise SpecError("--follow goes with the latest attempt: leave out --attempt")
    if follow:
        now = _following.Follower(client, job, wanted, from_first=False).follow()
    else:
        client.poll()
        now, attempts = _following.snapshot(client, job), job.attempts()
        if attempt is not None and not 1 <= attempt <= len(attempts):
            raise SpecError(f"{job.id} has no attempt {attempt}: it has had {some(len(attempts), 'attempt')}")
        chosen = attempts[(attempt or 0) - 1]
        _following.Output(chosen, wanted).advance(chosen, now, _following.spool_of(job))
        if attempt is not None:
            return
    if not now.started and now.state is not State.SUCCEEDED:
        say(f"{job.id} has not started; {_tables.sentence(now)}")
    elif follow and now.state is not State.SUCCEEDED:
        say(f"{job.id} {_tables.sentence(now)}")
    elif now.info and now.started and not now.stdout.exists():
        say(f"{now.stdout} is not there")
