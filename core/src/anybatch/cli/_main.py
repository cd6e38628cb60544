"""Finds the command that was called, and turns what it raises into a message and an exit status."""

import contextlib
import importlib
import io
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import click

from anybatch._client import installation
from anybatch.cli._commands import NAMES, _from_plugins
from anybatch.cli._exit_status import BAD_INPUT, NO_ANSWER, SIGNAL_BASE
from anybatch.cli._output.text import cause, flush_or_drop, safe_text, say, warn
from anybatch.errors import AnybatchError, BackendFault, UnavailableError, suggest


class _Commands(click.Group):
    """Imports a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*NAMES, *sorted(installation.command_plugins().keys() - NAMES)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in NAMES:
            module = importlib.import_module(f"anybatch.cli._commands.{cmd_name}")
            command: click.Command = getattr(module, cmd_name)
            return command
        plugin = installation.command_plugins().get(cmd_name)
        return _from_plugins.load_or_stand_in(plugin) if plugin else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if (command := self.get_command(ctx, args[0])) is None and not ctx.resilient_parsing:
            hint = suggest(args[0], self.list_commands(ctx), strict=True)
            raise click.UsageError(f"unknown command {args[0]!r:.80}{hint}", ctx)
        name = args[0] if command else None
        ctx.meta["anybatch.args"] = args[1:]
        return name, command, args[1:]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            message = f"options follow the command: write `anybatch COMMAND {error.option_name} ...`"
            raise click.UsageError(message, ctx) from None

    def invoke(self, ctx: click.Context) -> None:
        try:
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:  # click would exit with 1, which means that a job did not succeed
            ctx.exit(SIGNAL_BASE + signal.SIGPIPE)
        except (AnybatchError, OSError, click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:  # Python too would exit with 1
            if ctx.meta.get("anybatch.verbose"):
                _report(traceback.format_exc())
            raise click.ClickException(
                f"{ctx.invoked_subcommand} stopped on an unexpected {error!r:.300}. Jobs that were submitted "
                "go on. `anybatch doctor` looks for damage, and --verbose gives the details for a bug report"
            ) from error


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(None, "-V", "--version", package_name="anybatch", message="anybatch %(version)s")
def anybatch() -> None:
    """Write a batch job once, run it on any scheduler, and always learn how it ended.

    \b
      anybatch run -c 4 -m 8G -t 2h -- align a.fq
      anybatch submit --array 1-100 --shell 'align $ANYBATCH_INDEX.fq'
      anybatch status --watch

    An ID is the id of a job or a group, a job's name, or `last`.
    """


def _run(args: Sequence[str] | None, config: Mapping[str, Any] | None) -> int:
    try:
        return anybatch.main(args, prog_name="anybatch", standalone_mode=False, obj=config) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return BAD_INPUT
    except click.UsageError as error:
        where = f" (see `{error.ctx.command_path} --help`)" if error.ctx else ""
        say(f"error: {error.format_message().removesuffix('.')}{where}")
        return BAD_INPUT
    except click.ClickException as error:
        say(f"error: {error.format_message()}")
        return BAD_INPUT
    except click.Abort:
        raise KeyboardInterrupt from None
    except (UnavailableError, BackendFault, TimeoutError) as error:
        _report(error)
        return NO_ANSWER
    except (AnybatchError, OSError) as error:
        _report(error)
        return BAD_INPUT


def _report(error: Exception | str) -> None:
    """A scheduler's or a policy's refusal may have several lines."""
    lines = safe_text(cause(error), keep="\n").strip().replace("\n", "\n  ")
    with contextlib.suppress(OSError):
        print(f"anybatch: error: {lines}", file=sys.stderr)


def main(args: Sequence[str] | None = None, *, config: Mapping[str, Any] | None = None) -> NoReturn:
    """Run the command line, and exit. `config` has further settings, as for `Client`."""
    try:
        exit_or_interrupt(args, config)
    except KeyboardInterrupt:
        sys.exit(SIGNAL_BASE + signal.SIGINT)


def exit_or_interrupt(args: Sequence[str] | None = None, config: Mapping[str, Any] | None = None) -> NoReturn:
    """Like `main`, but after Ctrl-C it tidies up and raises `KeyboardInterrupt`."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(message)
            sys.exit(_run(args, config))
    finally:
        for stream in (sys.stdout, sys.stderr):
            flush_or_drop(stream)
