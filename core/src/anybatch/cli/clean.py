"""`anybatch clean`."""

import contextlib

import click

from anybatch._client import clean as cleaning
from anybatch._client.client import Client
from anybatch.cli import _options
from anybatch.cli._text import some
from anybatch.errors import ConfigError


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
    with contextlib.suppress(ConfigError):  # a full disk is a reason to clean
        client.poll()
    backend = _options.choice()[0]
    groups = [g for g in cleaning.removable(client._journal, age) if backend in (None, g["backend"])]
    if dry_run:
        click.echo(f"would remove {some(sum(group['size'] for group in groups))}")
    else:
        click.echo(f"removed {some(cleaning.clean(client._journal, groups))}")
