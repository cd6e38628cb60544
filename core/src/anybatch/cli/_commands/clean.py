"""`anybatch clean`."""

from datetime import timedelta

import click

from anybatch._client.client import Client
from anybatch._model.wording import counted
from anybatch.cli import _options
from anybatch.cli._output.states import tally
from anybatch.cli._output.text import say


@click.command()
@_options.ids_argument(required=False)
@click.option("--older-than", metavar="TIME", help="Only what ended at least this long ago: 12h, 30d.")
@click.option("--dry-run", is_flag=True, help="Count what would go, and remove nothing.")
@click.option("--receipts", is_flag=True, help="Also forget what farms have done, so that they run anew.")
@_options.client_options
def clean(client: Client, ids: list[str], older_than: str | None, dry_run: bool, receipts: bool) -> None:
    """Forget ended jobs, and delete their output in the spool.

    With IDs, only those submissions go, each with its retries.

    It never touches a group with an open job, a job that an open one waits for, what a running
    command or program still needs, or a file that you named with --stdout or --stderr. With
    --backend, it leaves the jobs of the others.
    """
    seconds = 0 if older_than is None else _options.seconds(older_than, "--older-than")
    age, backend = timedelta(seconds=seconds), _options.typed_backend()
    jobs = client.select(ids) if ids else None
    count = client.clean(age, jobs=jobs, backend=backend, dry_run=dry_run, receipts=receipts)
    click.echo(f"would remove {counted(count)}" if dry_run else f"removed {counted(count)}")
    if jobs is not None:
        if not dry_run and (kept := jobs.counts()):
            narrowed = ", or is outside the options given" if older_than or backend else ""
            say(f"kept {tally(kept)}: a submission stays while it is open or still needed{narrowed}")
        return
    in_use = client.overview(backend).count_removable(age) - (count if dry_run else 0)
    if in_use > 0:
        say(f"kept {counted(in_use)} that a running command or program still needs")
