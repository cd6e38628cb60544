"""What the shell offers on Tab. It asks no scheduler, and offers nothing if something is broken."""

import contextlib

import click
from click.shell_completion import CompletionItem

from anybatch._client import installation
from anybatch._client.client import Client
from anybatch._client.lookup import LAST
from anybatch.cli._output.text import safe_text
from anybatch.errors import AnybatchError

_MOST_IDS = 100
_LONGEST_HELP = 40


def ids(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """The latest ids, `last`, and after a dot the jobs of that group."""
    found = [CompletionItem(LAST)] if LAST.startswith(typed) else []
    with contextlib.suppress(AnybatchError, UnicodeError):
        client = Client(profile=ctx.meta.get("anybatch.profile"), remote="")
        for id, name in client.overview().ids_starting(typed, _MOST_IDS).items():
            found.append(CompletionItem(id, help=safe_text(name)[:_LONGEST_HELP]))
    return found


def backends(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """The installed backends."""
    return [name for name in installation.backend_names() if name.startswith(typed)]


def profiles(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """The configured profiles."""
    with contextlib.suppress(AnybatchError):
        return [
            name for name in installation.profile_names() if name.startswith(typed) and name.isprintable()
        ]
    return []


def files(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """Leave it to the shell."""
    return [CompletionItem(typed, type="file")]


def folders(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """Leave it to the shell."""
    return [CompletionItem(typed, type="dir")]
