"""`anybatch hold`."""

import click

from anybatch._client.client import Client
from anybatch._model.values import State
from anybatch._model.wording import counted
from anybatch.cli import _options
from anybatch.cli._output.json_lines import print_json
from anybatch.cli._output.states import tally
from anybatch.cli._output.text import say, saying_if_slow


@click.command()
@_options.ids_argument()
@_options.json_option
@_options.client_options
def hold(client: Client, ids: list[str], as_json: bool) -> None:
    """Keep jobs from starting.

    Those that have started are left alone. `anybatch release` undoes it.
    """
    jobs = client.select(ids)
    with saying_if_slow():
        client.hold(jobs)
    others = jobs.counts()
    held = counted(others.pop(State.HELD, 0))
    say(f"{held} held; left alone: {tally(others)}" if others else f"{held} held")
    if as_json:
        print_json(jobs.snapshots())
