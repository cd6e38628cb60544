"""`anybatch fetch`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from anybatch import Client, SpecError
from anybatch.cli import client_options, safe_text
from anybatch_remote._commands.notices import say

if TYPE_CHECKING:
    from anybatch_remote._ssh.link import Link

_SOME_ARE_OPEN = 3


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option("--to", metavar="FOLDER", help="Put all that they made, declared or not, in this new folder.")
@client_options
def fetch(client: Client, ids: Sequence[str], to: str | None) -> None:
    """Bring back the outputs of jobs that ran on a remote.

    Each goes to the folder that its job was submitted from, unless the file there has changed since. It
    prints their names. The exit status is 3 if some of the jobs have not ended.
    """
    raise SpecError("fetch is for jobs that ran on another host: add --remote HOST")


def from_remote(link: "Link", ids: Sequence[str], to: str | None) -> int:
    from anybatch_remote._files import fetching  # `anybatch --help` imports this module

    fetched = fetching.fetch(link, ids=ids, again=True) if to is None else fetching.fetch_to(link, ids, to)
    for path in fetched.written:
        click.echo(safe_text(os.path.relpath(path)))
    fetched.raise_if_refused(link.host)
    if fetched.unknown:
        raise SpecError(
            "these jobs were not submitted from here, so their outputs have no place: add --to FOLDER"
        )
    if fetched.still_open:
        say(f"{fetched.still_open:,} of these jobs have not ended: `anybatch wait` fetches their outputs")
        return _SOME_ARE_OPEN
    if not fetched.written:
        say(
            "nothing new to fetch"
            + ". For files that are not in --outputs, add --to FOLDER" * bool(fetched.undeclared)
        )
    return 0
