"""The command that `run` and `submit` are given."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import click

from anybatch.cli._options import Callback
from anybatch.cli._text import safe_text, warn
from anybatch.spec import JobSpec

SETTINGS = {"allow_interspersed_args": False}
"""Whatever follows the program's name is the program's."""


def command_options(command: Callback) -> Callback:
    """Add `words`, `shell` and `dry_run`."""
    command = click.option("--dry-run", is_flag=True, help="Show what would be sent, and send nothing.")(
        command
    )
    command = click.option("--shell", metavar="LINE", help="Run this in bash, with pipefail.")(command)
    words = click.Path(readable=False)  # for completion
    return click.argument("words", nargs=-1, type=words, metavar="-- PROGRAM [ARG]...")(command)


def make_spec(words: Sequence[str], shell: str | None, fields: Mapping[str, Any]) -> JobSpec:
    """The job that was typed."""
    if (shell is None) == (not words):
        problem = "--shell takes its whole line in quotes, and no program" if words else "no command"
        message = f"{problem}: write `-- PROGRAM ARG...` or `--shell 'a | b'`"
        raise click.UsageError(message, click.get_current_context())
    if (
        len(words) == 1
        and " " in words[0]
        and not os.path.exists(os.path.join(fields.get("cwd", ""), words[0]))
    ):
        warn(f"{words[0]!r:.80} is taken as one program's name: for a line of shell, use --shell")
    return JobSpec(words or shell, **fields)


def show(preview: str) -> None:
    """Print what `--dry-run` found."""
    click.echo(safe_text(preview, keep="\n\t"))
