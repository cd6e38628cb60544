"""`anybatch release`."""

import click

from anybatch._client import snapshots as views
from anybatch._client import summary
from anybatch._client.client import Client
from anybatch._engine import control
from anybatch._model.values import State
from anybatch.cli import _attending, _options
from anybatch.cli._text import print_json, say, some


@click.command()
@_options.ids_argument()
@_options.json_option
@_options.client_options
def release(client: Client, ids: list[str], as_json: bool) -> None:
    """Let held jobs start.

    It also undoes a hold that was set with the scheduler's own commands.
    """
    pks = sorted(set(client._pks(ids)))
    held = summary.members(client._journal, summary.spans(pks), [State.HELD])
    with _attending.attending(client), _attending.patiently():
        control.release(client._loop, pks)
        say(f"released {some(len(held))}" if held else "none of these jobs was known to be held")
        _attending.hand_over(client, held)
    if as_json:
        print_json(views.snapshots(client._journal, pks))
