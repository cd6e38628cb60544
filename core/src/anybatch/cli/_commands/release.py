"""`anybatch release`."""

import click

from anybatch._client.client import Client
from anybatch._model.values import State
from anybatch._model.wording import counted
from anybatch.cli import _handover, _options
from anybatch.cli._output.json_lines import print_json
from anybatch.cli._output.text import say, saying_if_slow


@click.command()
@_options.ids_argument()
@_options.json_option
@_options.client_options
def release(client: Client, ids: list[str], as_json: bool) -> None:
    """Let held jobs start.

    It also undoes a hold that was set with the scheduler's own commands.
    """
    jobs = client.select(ids)
    held = jobs.in_states([State.HELD])
    with _handover.keeper_on_exit(client), saying_if_slow():
        client.release(jobs)
        say(f"released {counted(len(held))}" if held else "none of these jobs was known to be held")
        _handover.hand_over(client, held)
    if as_json:
        print_json(jobs.snapshots())
