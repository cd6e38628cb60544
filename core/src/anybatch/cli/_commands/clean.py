"""`anybatch clean`."""

from datetime import timedelta

import click

from anybatch._client.client import Client
from anybatch._model.wording import counted
from anybatch.cli import _options


@click.command()
@click.option("--older-than", metavar="TIME", help="Only what ended at least this long ago: 12h, 30d.")
@click.option("--dry-run", is_flag=True, help="Count what would go, and remove nothing.")
@_options.client_options
def clean(client: Client, older_than: str | None, dry_run: bool) -> None:
    """Forget ended jobs, and delete their output in the spool.

    It never touches a group with an open job, a job that an open one waits for, or a file that you
    named with --stdout or --stderr. With --backend, it leaves the jobs of the others.
    """
    age = 0 if older_than is None else _options.seconds(older_than, "--older-than")
    count = client.clean(timedelta(seconds=age), backend=_options.typed_backend(), dry_run=dry_run)
    click.echo(f"would remove {counted(count)}" if dry_run else f"removed {counted(count)}")
