"""`anybatch run`."""

import contextlib
import signal
import sys
from typing import Any

import click

from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._model.values import ExitInfo, State
from anybatch.cli import _attending, _command, _field_options, _following, _options, _tables
from anybatch.cli._text import cause, flush_or_drop, print_json, say
from anybatch.errors import AnybatchError, UnavailableError

TIMED_OUT, OTHER_END = 124, 125
_CANCEL_SECONDS = 30


def exit_status(info: ExitInfo) -> int:
    """The job's own code where that tells how it ended. It is 0 only for a success."""
    if info.state is State.FAILED:
        code = info.exit_code or (info.signal and 128 + info.signal)
        return code if code and 0 < code < 256 else OTHER_END
    return {State.SUCCEEDED: 0, State.TIMEOUT: TIMED_OUT}.get(info.state, OTHER_END)


def _cancel(job: Job, follower: _following.Follower | None) -> None:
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


@click.command(cls=_command.JobCommand)
@_command.command_options
@_options.json_option
@_options.client_options
@_field_options.job_options
def run(
    client: Client, fields: dict[str, Any], words: list[str], shell: str | None, dry_run: bool, as_json: bool
) -> None:
    """Run a job, show its output, and exit as it did.

    The exit status is the job's own (128+N for a signal), 124 if it ran out of time, and 125 for any
    other end. Ctrl-C cancels the job. Losing the terminal does not. With --json, the job's stdout stays
    in its file.
    """
    spec = _command.make_spec(client, words, shell, fields)
    if dry_run:
        _command.show(client.preview([spec]), as_json)
        return
    with _attending.attending(client):
        with _attending.patiently():
            job = client.submit(spec)
        follower = None
        try:
            follower = _following.Follower(
                client, job, () if as_json else _following.STREAMS, from_first=True
            )
            if sys.stderr.isatty():
                say(f"submitted {job.id} to {client.backend}")
            ended = follower.follow()
            if ended.state is not State.SUCCEEDED:
                say(f"{job.id} {_tables.sentence(ended)}")
            if as_json:
                print_json([ended])
        except KeyboardInterrupt:
            _cancel(job, follower)
            raise SystemExit(128 + signal.SIGINT) from None
        except BrokenPipeError:
            say(
                f"nothing reads the output any more. {job.id} goes on: to stop it, `anybatch cancel {job.id}`"
            )
            raise
        except (AnybatchError, OSError) as error:  # 2 would say that nothing was submitted
            flush_or_drop(sys.stdout)
            say(f"error: cannot follow {job.id}: {cause(error)}. To carry on, `anybatch wait {job.id}`")
            raise SystemExit(OTHER_END) from None
    assert ended.info
    sys.exit(exit_status(ended.info))
