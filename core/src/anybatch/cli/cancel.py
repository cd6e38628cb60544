"""`anybatch cancel`."""

import click

from anybatch._client import snapshots as views
from anybatch._client import summary
from anybatch._client.client import Client
from anybatch._engine import control
from anybatch.cli import _attending, _options
from anybatch.cli._text import print_json, say, some


@click.command()
@_options.ids_argument(required=False)
@click.option("-a", "--all", "everything", is_flag=True, help="Every open job of yours here.")
@_options.json_option
@_options.client_options
def cancel(client: Client, ids: list[str], everything: bool, as_json: bool) -> None:
    """Cancel jobs.

    One that has ended is no error, and one that runs takes a moment to stop. If the scheduler cannot be
    reached the exit status is 3, and the keeper delivers the cancel when it can.
    """
    _options.ids_or_all(ids, everything)
    journal = client._journal
    chosen, elsewhere = _attending.open_here(client) if everything else (summary.spans(client._pks(ids)), ())
    _attending.mention_elsewhere(elsewhere)
    with _attending.attending(client), _attending.patiently():
        client._loop.reader.read(changed=True)  # a job that has just ended is not counted
        pks = summary.members(journal, chosen, _attending.OPEN)
        control.cancel(client._loop, pks)
    stopping = len(summary.members(journal, summary.spans(pks), _attending.OPEN))
    if pks:
        say(f"cancelled {some(len(pks))}{f' ({stopping:,} still stopping)' * bool(stopping)}")
    else:
        say("nothing to cancel: " + ("no job is open" if everything else "already ended"))
    if as_json:
        print_json(views.snapshots(journal, pks if everything else summary.members(journal, chosen)))
