"""`anybatch clean`."""

import click

from anybatch import cleaning
from anybatch.cli import _options
from anybatch.cli._text import some
from anybatch.client import Client
from anybatch.units import parse_duration


@click.command()
@click.option("--older-than", metavar="TIME", help="Only what ended at least this long ago: 12h, 30d.")
@click.option("--dry-run", is_flag=True, help="Count what would go, and remove nothing.")
@_options.client_options
def clean(client: Client, older_than: str | None, dry_run: bool) -> None:
    """Forget ended jobs, and delete their output in the spool.

    It never touches a group with an open job, a job that an open one waits for, or a file that you
    named with --stdout or --stderr.
    """
    age = None if older_than is None else parse_duration(older_than, "--older-than")
    if dry_run:
        client.poll()
        groups = cleaning.removable(client._journal, age.total_seconds() if age else 0)
        click.echo(f"would remove {some(sum(group['size'] for group in groups))}")
    else:
        click.echo(f"removed {some(client.clean(age))}")
