"""`anybatch update`."""

import sys

import click

from anybatch._client.client import Client
from anybatch._client.update import FIELDS
from anybatch._model.values import State
from anybatch._model.wording import counted
from anybatch.cli import _field_options, _handover, _options, _typed_fields
from anybatch.cli._exit_status import NOT_SUCCEEDED
from anybatch.cli._output.json_lines import print_json
from anybatch.cli._output.states import tally
from anybatch.cli._output.text import say, saying_if_slow


@click.command()
@_options.ids_argument()
@_options.json_option
@_options.client_options
@_field_options.field_options(without=[name for name in _typed_fields.FLAGS if name not in FIELDS])
def update(client: Client, ids: list[str], as_json: bool) -> None:
    """Change the resources of jobs that have not started.

    They keep their ids, holds and dependants, and join the scheduler's queue anew. Those that have started
    are left alone. If that is all of them, the exit status is 1.
    """
    jobs = client.select(ids)
    changes = _typed_fields.typed_fields({group.backend for group in jobs.summaries()})
    with _handover.keeper_on_exit(client), saying_if_slow():
        updated = client.select(client.update(jobs, **changes))
        client.read_records()
    others = jobs.counts() - updated.counts()
    say(f"updated {counted(len(updated))}" + (f"; left alone: {tally(others)}" if others else ""))
    if others[State.PENDING] or others[State.HELD]:
        say("a waiting job cannot be changed if it is about to start or end, or no file system is shared")
    if as_json:
        print_json(jobs.snapshots())
    if not updated:
        sys.exit(NOT_SUCCEEDED)
