"""The command that `run` and `submit` are given."""

import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

import click

from anybatch._client.client import Client
from anybatch._model.spec import JobSpec
from anybatch.cli._options import Callback
from anybatch.cli._text import safe_text, warn

# What people type who come from a scheduler's own commands.
_HABITS = {
    habit: ours
    for ours, habits in {
        "--name": "-J --job-name",
        "--stdout": "-o --output",
        "--stderr": "-e --error",
        "--account": "-A",
        "--nodes": "-N",
        "--ranks-per-node": "--ntasks-per-node",
        "--cpus, or --nodes and --ranks-per-node": "-n --ntasks",
        "--cpus": "--cpus-per-task",
        "--gpus": "--gres",
        "--cwd": "-D --chdir",
        "--after": "-d --dependency",
        "--shell": "--wrap",
        "`anybatch submit --array`": "-a --array",
    }.items()
    for habit in habits.split()
}


class JobCommand(click.Command):
    """Whatever follows the program's name is the program's."""

    allow_interspersed_args = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        typed = list(args)
        try:
            rest = super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if ours := _HABITS.get(error.option_name):
                raise click.UsageError(f"there is no option {error.option_name}: use {ours}", ctx) from None
            raise
        words = ctx.params.get("words") or ()
        if words and not ctx.resilient_parsing and "--" not in typed[: -len(words)]:
            flags = {flag for param in self.params for flag in param.opts if flag.startswith("--")}
            if late := next((flag for word in words if (flag := word.partition("=")[0]) in flags), None):
                warn(f"{late} follows the program, so the program gets it: put options first, and then `--`")
        return rest


def command_options(command: Callback) -> Callback:
    """Add `words`, `shell` and `dry_run`."""
    command = click.option("--dry-run", is_flag=True, help="Show what would be sent, and send nothing.")(
        command
    )
    command = click.option("--shell", metavar="LINE", help="Run this in bash, with pipefail.")(command)
    words = click.Path(readable=False)  # for completion
    return click.argument("words", nargs=-1, type=words, metavar="-- PROGRAM [ARG]...")(command)


def _doubt(words: Sequence[str], fields: Mapping[str, Any]) -> str | None:
    """Why the program is unlikely to start. It is only a doubt, since the node may differ from this host."""
    program = words[0]
    path = os.path.join(fields.get("cwd", ""), program)
    if len(words) == 1 and " " in program and not os.path.exists(path):
        return f"{program!r:.80} is taken as one program's name: for a line of shell, use --shell"
    if "/" in program or fields.keys() & {"prefix", "setup"} or not os.path.isfile(path):
        return None
    if shutil.which(program, path=fields.get("env", {}).get("PATH")):
        return None
    fix = f"./{program}" if os.access(path, os.X_OK) else f"bash {program}"
    return f"{program!r:.80} is a file here, and no program on PATH: to run that file, write `{fix}`"


def make_spec(client: Client, words: Sequence[str], shell: str | None, fields: Mapping[str, Any]) -> JobSpec:
    """The job that was typed."""
    if (shell is None) == (not words):
        problem = "--shell takes its whole line in quotes, and no program" if words else "no command"
        message = f"{problem}: write `-- PROGRAM ARG...` or `--shell 'a | b'`"
        raise click.UsageError(message, click.get_current_context())
    if words and (doubt := _doubt(words, {**client._config.defaults, **fields})):
        warn(doubt)
    return JobSpec(words or shell, **fields)


def show(preview: str, as_json: bool) -> None:
    """Print what `--dry-run` found. With `--json`, stdout is for jobs alone, and there are none."""
    click.echo(safe_text(preview, keep="\n\t"), err=as_json)
