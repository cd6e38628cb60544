"""`anybatch hold`."""

import click

from anybatch._client import snapshots as views
from anybatch._client import summary
from anybatch._client.client import Client
from anybatch._engine import control
from anybatch._model.values import State
from anybatch.cli import _attending, _options, _tables
from anybatch.cli._text import print_json, say, some


@click.command()
@_options.ids_argument()
@_options.json_option
@_options.client_options
def hold(client: Client, ids: list[str], as_json: bool) -> None:
    """Keep jobs from starting.

    Those that have started are left alone. `anybatch release` undoes it.
    """
    pks = sorted(set(client._pks(ids)))
    with _attending.patiently():
        control.hold(client._loop, pks)
    counts = summary.total(summary.summarise(client._journal, summary.spans(pks)))
    held = counts.pop(State.HELD, 0)
    say(f"{some(held)} held{f'; left alone: {_tables.tally(counts)}' * bool(counts)}")
    if as_json:
        print_json(views.snapshots(client._journal, pks))
