"""The flags for a job's fields, made from their declarations on `JobSpec`."""

import functools
from collections.abc import Collection
from typing import Any, overload

import click

from anybatch._model.cli_flags import CliFlag
from anybatch.cli import _complete
from anybatch.cli._options import Callback, Decorator, current_client
from anybatch.cli._output.text import say
from anybatch.cli._typed_fields import FLAGS, TYPED, typed_fields

_COMPLETERS = {"files": _complete.files, "folders": _complete.folders, "ids": _complete.ids}


def _option(name: str, flag: CliFlag, without: Collection[str]) -> Decorator:
    """The click option for one field. Its value goes to the context, and not to the command's function."""

    def remember(ctx: click.Context, _: click.Parameter, value: Any) -> None:
        ctx.meta.setdefault(TYPED, {})[name] = value

    dashed = name.replace("_", "-")
    spelling = f"--{dashed}" if flag.metavar else f"--{dashed}/--no-{dashed}"
    aliases = [alias for alias in flag.aliases if alias not in without]
    return click.option(
        spelling,
        *aliases,
        f"field_{name}",
        metavar=flag.metavar,
        default=None,
        multiple=flag.repeatable,
        expose_value=False,
        callback=remember,
        shell_complete=_COMPLETERS[flag.complete] if flag.complete else None,
        help=f"{flag.help} Repeatable." if flag.repeatable else flag.help,
    )


def field_options(*, without: Collection[str] = ()) -> Decorator:
    """Add the flags that `typed_fields` reads. `without` names fields and aliases to leave out."""

    def decorate(command: Callback) -> Callback:
        for name, flag in reversed(FLAGS.items()):  # `--help` starts with the one applied last
            if name not in without:
                command = _option(name, flag, without)(command)
        return command

    return decorate


@overload
def job_options(command: Callback, /) -> Callback: ...
@overload
def job_options(*, without: Collection[str] = ()) -> Decorator: ...
def job_options(command: Callback | None = None, /, *, without: Collection[str] = ()) -> Callback:
    """Add a flag for each field of `JobSpec`, and pass the command those that were typed as `fields`.

    `JobSpec(command, **fields)` takes them. `without` leaves out fields and single spellings, as in
    `@job_options(without=["name", "-c"])`. If no scheduler is found, it says that jobs run locally.
    """
    if command is None:
        return functools.partial(job_options, without=without)

    @functools.wraps(command)
    def with_fields(*args: Any, **kwargs: Any) -> Any:
        client = current_client()
        given = typed_fields([client.backend])
        if client.found_no_scheduler:
            say(f"found no scheduler, so this machine runs the jobs (-b {client.backend} hides this note)")
        return command(*args, fields=given, **kwargs)

    return field_options(without=without)(with_fields)
