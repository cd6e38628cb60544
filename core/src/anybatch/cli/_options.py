"""The options that commands share. The flags for a job's fields are in `_field_options`."""

import functools
import logging
import re
from collections.abc import Callable, Sequence
from typing import Any, overload

import click

from anybatch._client.client import Client
from anybatch._model.units import parse_duration
from anybatch.cli import _complete, _handover
from anybatch.cli._output.text import safe_text, say

Callback = Callable[..., Any]
Decorator = Callable[[Callback], Callback]


def _keep(name: str) -> Callback:
    """A callback that keeps an option's value in the context, out of the command's own arguments."""

    def keep(ctx: click.Context, _: click.Parameter, value: Any) -> None:
        ctx.meta[f"anybatch.{name}"] = value

    return keep


class _Events(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(safe_text(record.getMessage()))


def _verbose(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        ctx.meta["anybatch.verbose"] = True
        logger, handler = logging.getLogger("anybatch"), _Events()
        ctx.call_on_close(functools.partial(logger.setLevel, logger.level))
        ctx.call_on_close(functools.partial(logger.removeHandler, handler))
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)


def typed_backend() -> str | None:
    """The value of `--backend`."""
    return click.get_current_context().meta.get("anybatch.backend")


def typed_profile() -> str | None:
    """The value of `--profile`."""
    return click.get_current_context().meta.get("anybatch.profile")


def current_client() -> Client:
    """The one client of this command, for the backend and the profile that were typed."""
    meta = click.get_current_context().meta
    if "anybatch.client" not in meta:
        meta["anybatch.client"] = Client(typed_backend(), profile=typed_profile())
        click.get_current_context().find_root().call_on_close(meta["anybatch.client"].let_go)
    client: Client = meta["anybatch.client"]
    return client


def _choice_option(name: str, flags: Sequence[str], complete: Callback, help: str) -> Decorator:
    return click.option(
        *flags, metavar="NAME", expose_value=False, callback=_keep(name), shell_complete=complete, help=help
    )


def choice_options(command: Callback, *, short_profile: bool = True) -> Callback:
    """Add the options that `typed_backend` and `typed_profile` read, and `--verbose`."""
    backend = _choice_option(
        "backend", ["-b", "--backend"], _complete.backends, "The default is the configured or detected one."
    )
    profile_flags = ["-p", "--profile"] if short_profile else ["--profile"]
    profile = _choice_option("profile", profile_flags, _complete.profiles, "A profile of the configuration.")
    verbose = click.option(
        "-v",
        "--verbose",
        is_flag=True,
        expose_value=False,
        callback=_verbose,
        help="Log each scheduler call and change of state.",
    )
    return backend(profile(verbose(command)))


@overload
def client_options(command: Callback, /) -> Callback: ...
@overload
def client_options(*, short_profile: bool = True) -> Decorator: ...
def client_options(command: Callback | None = None, /, *, short_profile: bool = True) -> Callback:
    """Add `-b/--backend`, `-p/--profile` and `-v/--verbose`, and pass the command a `client`.

    Write `@client_options` below `@click.command()`, or `@client_options(short_profile=False)` to keep
    `-p` for yourself.
    """
    if command is None:
        return functools.partial(client_options, short_profile=short_profile)

    @functools.wraps(command)
    def with_client(*args: Any, **kwargs: Any) -> Any:
        client = current_client()
        try:
            result = command(*args, client=client, **kwargs)
        except SystemExit:
            _handover.revive_keeper(client)
            raise
        _handover.revive_keeper(client)
        return result

    return choice_options(with_client, short_profile=short_profile)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object per job and line.")


def seconds(text: str, flag: str, *, plain: bool = False) -> float:
    """A duration that may be zero. With `plain`, a bare number is seconds, as in `timeout=`."""
    if re.fullmatch("0+[smhdw]?", text):
        return 0
    unit = "s" if plain and re.fullmatch(r"[0-9.]+", text) else ""
    return parse_duration(text + unit, flag).total_seconds()


def ids_argument(*, required: bool = True) -> Decorator:
    """The IDs that a command works on."""
    metavar = "ID..." if required else "[ID...]"
    return click.argument("ids", nargs=-1, required=required, metavar=metavar, shell_complete=_complete.ids)


def ids_or_all(ids: Sequence[str], everything: bool) -> None:
    """Insist on exactly one of them."""
    if bool(ids) == everything:
        message = "give IDs or --all, not both" if ids else "say which jobs: give an ID, `last` or --all"
        raise click.UsageError(message, click.get_current_context())
