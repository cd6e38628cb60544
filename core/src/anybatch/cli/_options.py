"""The options that commands share. Each field of a job is a flag, made from the table here."""

import functools
import json
import logging
import os
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, overload

import click

from anybatch._client.client import Client
from anybatch._model import fields
from anybatch._model.units import parse_duration
from anybatch._plugins import discovery
from anybatch.cli import _complete
from anybatch.cli._text import safe_text, say
from anybatch.errors import SpecError

Callback = Callable[..., Any]
Decorator = Callable[[Callback], Callback]

_ID = r"[a-z][0-9][a-z0-9]{4}(?:\.[0-9]+)?"


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise SpecError(f"--prefix is split as a shell would: {str(error).lower()}") from None


def _commas(values: Sequence[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",")]


def _parents(values: Sequence[str]) -> list[str]:
    """Commas part ids. In a name they are text."""
    return [p for v in values for p in (v.split(",") if re.fullmatch(f"{_ID}(?:,{_ID})+", v) else [v])]


def _variables(values: Sequence[str]) -> dict[str, str]:
    found = {}
    for name, equals, value in (value.partition("=") for value in values):
        if not equals and name not in os.environ:
            raise SpecError("--env takes NAME=VALUE, or the NAME of a variable that is set here")
        found[name] = value if equals else os.environ[name]
    return found


def _native(values: Sequence[str]) -> Any:
    if not any(value.startswith(("{", "[")) for value in values):
        return list(values)
    try:
        (only,) = values
        return json.loads(only)
    except (ValueError, RecursionError):
        raise SpecError("--native takes one word each time, or else one valid JSON value") from None


class _Flag(NamedTuple):
    metavar: str | None  # None for a switch
    help: str
    also: tuple[str, ...] = ()
    many: bool = False
    read: Callable[[Any], Any] = lambda value: value
    complete: Callback | None = None


FLAGS = {
    "name": _Flag("TEXT", "The job's name. The default is the program's."),
    "cpus": _Flag("N", "CPUs on each node.", ("-c",)),
    "memory": _Flag("SIZE", "Memory on each node: 512M, 4G.", ("-m", "--mem")),
    "time": _Flag("TIME", "The time limit: 90s, 2h30m, 1-12:00:00.", ("-t",)),
    "queue": _Flag("NAME", "The queue or partition.", ("-q", "--partition")),
    "account": _Flag("NAME", "The account or project to charge."),
    "priority": _Flag("N", "Higher starts sooner."),
    "disk": _Flag("SIZE", "Scratch space on each node."),
    "gpus": _Flag("[TYPE:]N", "GPUs on each node: 2, a100:4."),
    "gpu_type": _Flag("TYPE", "The model of GPU."),
    "nodes": _Flag("N", "Nodes. The command runs once, on the first."),
    "ranks_per_node": _Flag("N", "How many ranks share each node's CPUs."),
    "hosts": _Flag("HOST,...", "Any one of these may run it.", many=True, read=_commas),
    "cwd": _Flag("DIR", "The working folder.", complete=_complete.folders),
    "env": _Flag("NAME[=VALUE]", "Set a variable.", many=True, read=_variables),
    "inherit_env": _Flag(None, "Give the job this shell's environment."),
    "setup": _Flag("LINE", "Run this first, in the command's shell.", many=True),
    "prefix": _Flag("WORDS", "Put these before the command: 'apptainer exec x.sif'.", read=_words),
    "stdin": _Flag("FILE", "Its input. Paths may hold {id}, {index} and {name}.", complete=_complete.files),
    "stdout": _Flag("FILE", "Its output. The default is in the spool.", complete=_complete.files),
    "stderr": _Flag("FILE", "Its errors.", complete=_complete.files),
    "join_output": _Flag(None, "Send stderr to stdout."),
    "after": _Flag("ID", "Run once this succeeded.", many=True, read=_parents, complete=_complete.ids),
    "after_any": _Flag("ID", "Run once this ended.", many=True, read=_parents, complete=_complete.ids),
    "retries": _Flag("N", "Further attempts if it does not succeed."),
    "retry_on": _Flag("STATE,...", "Retry only after these ends.", many=True, read=_commas),
    "grow": _Flag("FACTOR", "Multiply memory or time for a retry that ran out of it."),
    "warn_before": _Flag("TIME", "Signal the program this long before its limit."),
    "warn_signal": _Flag("SIGNAL", "That signal. The default is USR1."),
    "restartable": _Flag(None, "Let the scheduler start the job again."),
    "inputs": _Flag("PATH", "Carry this to the job.", many=True, complete=_complete.files),
    "outputs": _Flag("PATH", "Carry this back.", many=True, complete=_complete.files),
    "native": _Flag("WORD", "For the scheduler itself: --native=--qos=high.", many=True, read=_native),
}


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


def choice() -> tuple[str | None, str | None]:
    """The backend and the profile that were typed."""
    meta = click.get_current_context().meta
    return meta.get("anybatch.backend"), meta.get("anybatch.profile")


def _client() -> Client:
    meta = click.get_current_context().meta
    if "anybatch.client" not in meta:
        backend, profile = choice()
        meta["anybatch.client"] = Client(backend, profile=profile)
    client: Client = meta["anybatch.client"]
    return client


def choice_options(command: Callback, *, short_profile: bool = True) -> Callback:
    """Add the options that `choice` reads, and `--verbose`."""
    text = "Log each scheduler call and change of state."
    command = click.option("-v", "--verbose", is_flag=True, expose_value=False, callback=_verbose, help=text)(
        command
    )
    for name, short, complete, text in (
        ("profile", ["-p"] * short_profile, _complete.profiles, "A profile of the configuration."),
        ("backend", ["-b"], _complete.backends, "The default is the configured or detected one."),
    ):
        command = click.option(
            *(*short, f"--{name}"),
            metavar="NAME",
            expose_value=False,
            callback=_keep(name),
            shell_complete=complete,
            help=text,
        )(command)
    return command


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
        return command(*args, client=_client(), **kwargs)

    return choice_options(with_client, short_profile=short_profile)


def field_options(*, without: Collection[str] = ()) -> Decorator:
    """Add the flags that `typed_fields` reads."""

    def decorate(command: Callback) -> Callback:
        for name, flag in reversed(FLAGS.items()):
            if name in without:
                continue
            long = name.replace("_", "-")
            names = [f"--{long}" if flag.metavar else f"--{long}/--no-{long}"]
            command = click.option(
                *(*names, *(other for other in flag.also if other not in without), f"field_{name}"),
                metavar=flag.metavar,
                default=None,
                multiple=flag.many,
                expose_value=False,
                callback=_keep(f"fields.{name}"),
                shell_complete=flag.complete,
                help=flag.help + " Repeatable." * flag.many,
            )(command)
        return command

    return decorate


def typed_fields(backends: Collection[str]) -> dict[str, Any]:
    """The fields that were typed, checked. `native` is meant for these backends."""
    meta = click.get_current_context().meta
    given = {
        name: flag.read(value)
        for name, flag in FLAGS.items()
        if (value := meta.get(f"anybatch.fields.{name}")) not in (None, ())
    }
    if "native" in given:
        given["native"] = dict.fromkeys(backends, given["native"])
    return fields.normalise(given)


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
        client = _client()
        given = typed_fields([client.backend])
        if client._config.backend is None and client.backend == discovery.FALLBACK:
            say(f"found no scheduler, so this machine runs the jobs (-b {client.backend} hides this note)")
        return command(*args, fields=given, **kwargs)

    return field_options(without=without)(with_fields)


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
