"""The options that commands share. The flags for a job's fields are in `_field_options`."""

import functools
import logging
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, overload

import click

from anybatch._client import remote
from anybatch._client.client import Client
from anybatch._model.spec import JobSpec
from anybatch._model.units import parse_duration
from anybatch.cli import _complete, _handover, _typed_fields
from anybatch.cli._output.text import safe_text, say
from anybatch.errors import ConfigError

Callback = Callable[..., Any]
Decorator = Callable[[Callback], Callback]
JobsOf = Callable[..., Iterable[JobSpec]]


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


def given_settings() -> Mapping[str, Any]:
    """Those that `main` was called with."""
    return click.get_current_context().find_root().obj or {}


def current_client() -> Client:
    """The one client of this command, for the backend and the profile that were typed."""
    meta = click.get_current_context().meta
    if "anybatch.client" not in meta:
        meta["anybatch.client"] = Client(
            typed_backend(), profile=typed_profile(), config=given_settings(), remote=""
        )
        click.get_current_context().find_root().call_on_close(meta["anybatch.client"].let_go)
    client: Client = meta["anybatch.client"]
    return client


def _choice_option(name: str, flags: Sequence[str], complete: Callback, help: str) -> Decorator:
    return click.option(
        *flags, metavar="NAME", expose_value=False, callback=_keep(name), shell_complete=complete, help=help
    )


def _here_or_on_remote(command: Callback, jobs: JobsOf | None) -> Callback:
    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> Any:
        meta = click.get_current_context().meta
        try:
            chosen = remote.choose(meta.get("anybatch.remote"), typed_profile(), given_settings())
        except ConfigError:
            if command.__name__ != "doctor" or meta.get("anybatch.remote"):
                raise
            chosen = None  # a file that cannot be read is one of its findings
        if chosen is None:
            return command(*args, **kwargs)

        def typed_jobs() -> Iterable[JobSpec]:
            return jobs(fields=_typed_fields.typed_fields(()), **kwargs) if jobs else ()

        transport = remote.transport(chosen)
        sys.exit(transport.run_command(chosen, meta["anybatch.args"], typed_jobs))

    return run


def choice_options(command: Callback, *, short_profile: bool = True, jobs: JobsOf | None = None) -> Callback:
    """Add the options that `typed_backend` and `typed_profile` read, `--remote` and `--verbose`."""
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
    host = click.option(
        "--remote", metavar="HOST", expose_value=False, callback=_keep("remote"), help="Work on this host."
    )
    return backend(profile(host(verbose(_here_or_on_remote(command, jobs)))))


@overload
def client_options(command: Callback, /) -> Callback: ...
@overload
def client_options(*, short_profile: bool = True, jobs: JobsOf | None = None) -> Decorator: ...
def client_options(
    command: Callback | None = None, /, *, short_profile: bool = True, jobs: JobsOf | None = None
) -> Callback:
    """Add `-b/--backend`, `-p/--profile`, `--remote` and `-v/--verbose`, and pass the command a `client`.

    Write `@client_options` below `@click.command()`, or `@client_options(short_profile=False)` to keep
    `-p` for yourself.

    With a remote, the whole command runs there. The files that its `click.Path` options name go along, and
    those that are `writable` come back. A command that submits gives `jobs`, so that theirs travel too: it
    is called with the typed `fields` and the command's other arguments, and returns the specs.
    """
    if command is None:
        return functools.partial(client_options, short_profile=short_profile, jobs=jobs)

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

    return choice_options(with_client, short_profile=short_profile, jobs=jobs)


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
