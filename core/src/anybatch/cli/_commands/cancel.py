"""`anybatch cancel`."""

import click

from anybatch._client.client import Client
from anybatch._model.wording import counted
from anybatch.cli import _handover, _options
from anybatch.cli._output.json_lines import print_json
from anybatch.cli._output.notices import mention_other_sites
from anybatch.cli._output.text import say, saying_if_slow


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
    if everything:
        here = client.overview(_options.typed_backend()).open_here()
        mention_other_sites(here.other_sites)
        chosen = here.jobs
    else:
        chosen = client.select(ids)
    with _handover.keeper_on_exit(client), saying_if_slow():
        client.read_records()  # so that a job that has just ended is not counted
        cancelled = chosen.open()
        client.cancel(cancelled)
    if not cancelled:
        say("nothing to cancel: " + ("no job is open" if everything else "already ended"))
    elif stopping := len(cancelled.open()):
        say(f"cancelled {counted(len(cancelled))} ({stopping:,} still stopping)")
    else:
        say(f"cancelled {counted(len(cancelled))}")
    if as_json:
        shown = cancelled if everything else chosen
        print_json(shown.snapshots())
