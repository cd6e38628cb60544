"""The command that `run` and `submit` are given."""

import difflib
import glob
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

import click

from anybatch._client.client import Client
from anybatch._client.job_scripts import source
from anybatch._model.spec import JobSpec
from anybatch.cli import _dependency
from anybatch.cli._options import Callback
from anybatch.cli._output.text import safe_text, warn
from anybatch.errors import SpecError, suggest

_ONLY_OF_SUBMIT = ("--max-running", "--pack", "--workers", "--slots", "--worker-time", "--worker-python")
# What people type who come from a scheduler's own commands or from `submit`, and what to type here.
_SCHEDULER_FLAGS: dict[tuple[str, ...], str] = {
    ("-J", "--job-name"): "--name",
    ("-o", "--output"): "--stdout",
    ("-e", "--error"): "--stderr",
    ("-A",): "--account",
    ("-N",): "--nodes",
    ("--ntasks-per-node",): "--ranks-per-node",
    ("-n", "--ntasks"): "--cpus, or --nodes and --ranks-per-node",
    ("--cpus-per-task",): "--cpus",
    ("--gres",): "--gpus",
    ("-D", "--chdir"): "--cwd",
    ("--wrap",): "--shell",
    ("--export",): "--env, or --no-inherit-env",
    ("--requeue",): "--restartable",
    ("--parsable",): "`anybatch submit` without it, which prints only the id",
    ("-W", "--wait"): "`anybatch run`",
    ("--test-only",): "--dry-run",
    ("-a", "--array"): "`anybatch submit --array`",
    **{(flag,): f"`anybatch submit {flag}`" for flag in _ONLY_OF_SUBMIT},
}
_SCRIPT_SUFFIXES = (".sh", ".sbatch", ".slurm", ".pbs", ".qsub", ".sge", ".lsf", ".bsub", ".job")
_LIKENESS = 0.8  # of a misspelt option, as difflib measures it


class JobCommand(click.Command):
    """Whatever follows the program's name is the program's."""

    allow_interspersed_args = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        typed = list(args)
        try:
            rest = super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            for theirs, ours in _SCHEDULER_FLAGS.items():
                if error.option_name in theirs:
                    message = f"there is no option {error.option_name}: use {ours}"
                    raise click.UsageError(message, ctx) from None
            known = [flag for param in self.params for flag in param.opts]
            if difflib.get_close_matches(error.option_name, known, cutoff=_LIKENESS):
                raise
            message = f"there is no option {error.option_name}: if it is the scheduler's, write "
            raise click.UsageError(message + _as_native(error.option_name, typed), ctx) from None
        words = ctx.params.get("words") or ()
        if words and not ctx.resilient_parsing and "--" not in typed[: -len(words)]:
            if "--dry-run" in words:
                problem = "--dry-run follows the program, so the job would really run"
                raise click.UsageError(f"{problem}: put options first, and then `--`", ctx)
            self._warn_of_late_option(words)
        return rest

    def _warn_of_late_option(self, words: Sequence[str]) -> None:
        starts = "-" if words[0].endswith(_SCRIPT_SUFFIXES) else "--"  # most programs have a -c or -t
        ours = {flag for param in self.params for flag in param.opts if flag.startswith(starts)}
        for word in words:
            flag = word.partition("=")[0]
            if flag in ours:
                warn(f"{flag} follows the program, so the program gets it: put options first, and then `--`")
                return


def _as_native(option: str, typed: Sequence[str]) -> str:
    """The flag that hands this option on. The word after it is its value, unless that is the program."""
    at = next((at for at, word in enumerate(typed) if word.startswith(option)), None)
    words = [option] if at is None else [typed[at]]
    rest = () if at is None else typed[at + 1 :]
    if words == [option] and len(rest) > 1 and not rest[0].startswith("-") and not os.path.isfile(rest[0]):
        words.append(rest[0])
    return "--native=" + shlex.quote(("=" if option.startswith("--") else " ").join(words))


def command_options(command: Callback) -> Callback:
    """Add `words`, `shell`, `dependency` and `dry_run`."""
    dry_run = click.option("--dry-run", is_flag=True, help="Show what would be sent, and send nothing.")
    shell = click.option("--shell", metavar="LINE", help="Run this in bash, with pipefail.")
    path = click.Path(readable=False)  # for completion
    words = click.argument("words", nargs=-1, type=path, metavar="-- PROGRAM [ARG]...")
    return words(shell(_dependency.option(dry_run(command))))


def _why_unlikely_to_start(words: Sequence[str], fields: Mapping[str, Any]) -> str | None:
    """It is worth only a warning, since the node may differ from this host."""
    program = words[0]
    path = os.path.join(fields.get("cwd", ""), program)
    if len(words) == 1 and " " in program and not os.path.exists(path):
        return f"{program!r:.80} is taken as one program's name: for a line of shell, use --shell"
    if "/" in program or fields.keys() & {"prefix", "setup"} or not os.path.isfile(path):
        return None
    if shutil.which(program, path=fields.get("env", {}).get("PATH")) or source.text_of(path) is not None:
        return None  # a script is run as it is
    return f"{program!r:.80} is a file here, and no program on PATH: to run that file, write `./{program}`"


def _refuse_missing_script(program: str, fields: Mapping[str, Any]) -> None:
    """It would wait its turn and then fail. A parent or a setup may yet make it, and a node have its own."""
    if not program.endswith(_SCRIPT_SUFFIXES) or os.path.isabs(program):
        return
    if any(fields.get(name) for name in ("after", "after_any", "setup", "prefix")):
        return
    path = os.path.join(os.path.expanduser(fields.get("cwd", "")), program)
    if os.path.lexists(path) or shutil.which(program, path=fields.get("env", {}).get("PATH")):
        return
    folder, name = os.path.split(path)
    near = suggest(name, glob.glob("*" + os.path.splitext(name)[1], root_dir=folder or None))
    raise SpecError(f"there is no script {path!r:.200}{near or ': correct its name, or give its full path'}")


def make_spec(
    client: Client, words: Sequence[str], shell: str | None, dependency: str | None, fields: Mapping[str, Any]
) -> JobSpec:
    """The job that was typed."""
    if (shell is None) == (not words):
        problem = "--shell takes its whole line in quotes, and no program" if words else "no command"
        message = f"{problem}: write `-- PROGRAM ARG...` or `--shell 'a | b'`"
        raise click.UsageError(message, click.get_current_context())
    fields = _dependency.added_to(fields, dependency, client)
    if words:
        with_defaults = {**client.defaults, **fields}
        if reason := _why_unlikely_to_start(words, with_defaults):
            warn(reason)
        elif not dependency:
            _refuse_missing_script(words[0], with_defaults)
    return JobSpec(words or shell, **fields)


def typed_job(
    fields: Mapping[str, Any], words: Sequence[str], shell: str | None, dependency: str | None, **_: Any
) -> list[JobSpec]:
    """The job as a remote has to know it beforehand: its files and its parents."""
    after_any = (*fields.get("after_any", ()), *_dependency.parents(dependency))
    return [JobSpec(words or shell, **{**fields, "after_any": after_any})]


def show_preview(preview: str, as_json: bool) -> None:
    """Print what `--dry-run` found. With `--json`, stdout is for jobs alone, and there are none."""
    click.echo(safe_text(preview, keep="\n\t"), err=as_json)
