"""`anybatch run`."""

import contextlib
import sys
from typing import Any

import click

from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._model.values import ExitInfo, State
from anybatch.cli import _field_options, _handover, _job_command, _options
from anybatch.cli._exit_status import SIGNAL_BASE
from anybatch.cli._output.follow import STREAMS, Follower
from anybatch.cli._output.json_lines import print_json
from anybatch.cli._output.states import sentence
from anybatch.cli._output.text import cause, flush_or_drop, say, saying_if_slow
from anybatch.errors import AnybatchError, SpecError, UnavailableError

TIMED_OUT = 124
OTHER_END = 125

_FAILING_CODES = range(1, 256)
_CANCEL_SECONDS = 30


def exit_status(info: ExitInfo) -> int:
    """The job's own code where that tells how it ended. It is 0 only for a success."""
    if info.state is State.SUCCEEDED:
        return 0
    if info.state is State.TIMEOUT:
        return TIMED_OUT
    code = info.exit_code
    if not code and info.signal:
        code = SIGNAL_BASE + info.signal
    if info.state is State.FAILED and code is not None and code in _FAILING_CODES:
        return code
    return OTHER_END


def _cancel(job: Job, follower: Follower | None) -> None:
    try:
        job.cancel()
        say(f"cancelling {job.id}; press Ctrl-C again to stop waiting for that")
        with contextlib.suppress(TimeoutError):
            state = job.wait(_CANCEL_SECONDS).state
            if follower:
                with contextlib.suppress(OSError):  # Ctrl-C has also ended the rest of a pipeline
                    follower.catch_up()
                flush_or_drop(sys.stdout)
            say(f"{job.id} {state}")
    except UnavailableError as error:
        say(error)


def _follow(client: Client, job: Job, as_json: bool) -> int:
    """Show the job's output until it has ended, and return its exit status. Any other way out raises."""
    follower = None
    try:
        follower = Follower(client, job, () if as_json else STREAMS, from_first=True)
        if sys.stderr.isatty():
            say(f"submitted {job.id} to {client.backend}")
        ended = follower.follow()
        if ended.state is not State.SUCCEEDED:
            say(f"{job.id} {sentence(ended)}")
        if as_json:
            print_json([ended])
    except KeyboardInterrupt:
        _cancel(job, follower)
        raise
    except BrokenPipeError:
        say(f"nothing reads the output any more. {job.id} goes on: to stop it, `anybatch cancel {job.id}`")
        raise
    except (AnybatchError, OSError) as error:  # 2 would say that nothing was submitted
        flush_or_drop(sys.stdout)
        say(f"error: cannot follow {job.id}: {cause(error)}. To carry on, `anybatch wait {job.id}`")
        raise click.exceptions.Exit(OTHER_END) from None  # SystemExit would have the job named again
    assert ended.info
    return exit_status(ended.info)


@click.command(cls=_job_command.JobCommand)
@_job_command.command_options
@_options.json_option
@_options.client_options(jobs=_job_command.typed_job)
@_field_options.job_options
def run(
    client: Client,
    fields: dict[str, Any],
    words: list[str],
    shell: str | None,
    dependency: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Run a job, show its output, and exit as it did.

    The exit status is the job's own (128+N for a signal), 124 if it ran out of time, and 125 for any
    other end. Ctrl-C cancels the job. Losing the terminal does not. With --json, the job's stdout stays
    in its file. A script's directives, such as #SBATCH, are read, and flags beat them.
    """
    spec, indices, _ = client.plan_script(_job_command.make_spec(client, words, shell, dependency, fields))
    if indices is not None:
        raise SpecError(
            f"{words[0] if words else 'it'} asks for an array, and run follows one job: use `anybatch submit`"
        )
    if dry_run:
        _job_command.show_preview(client.preview([spec]), as_json)
        return
    with _handover.keeper_on_exit(client):
        with saying_if_slow():
            job = client.submit(spec)
        status = _follow(client, job, as_json)
    sys.exit(status)
