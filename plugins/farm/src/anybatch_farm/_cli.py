"""`anybatch farm`."""

import contextlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any, TextIO

import click

from anybatch import Client, ConfigError, SpecError, State
from anybatch.cli import client_options, job_options, safe_text
from anybatch_farm import _inputs
from anybatch_farm._api import nameless
from anybatch_farm._attending import attend, noting_signals
from anybatch_farm._batch import Batch
from anybatch_farm._campaign import Campaign, Options, Runner
from anybatch_farm._progress import Bar, Log, tally

_COUNT = click.IntRange(1, 1_000_000)
_EXCLUSIVE = [
    ("cmd", "steps"),
    ("detach", "fail-fast"),
    *(("workers", other) for other in ("detach", "pack", "max-running")),
]


@click.command()
@click.argument("file", required=False, type=click.Path())
@click.option("-i", "--input", "source", type=click.Path(), help="The same as FILE. The default is stdin.")
@click.option("-o", "--output", type=click.Path(), help="The file for results. The default is stdout.")
@click.option("-l", "--logging", "log_path", type=click.Path(), help="The log. The default is stderr.")
@click.option("--cmd", metavar="COMMAND", help="Run this for each row of a sheet, with its {column}s.")
@click.option("--steps", type=click.Path(), help="A TOML file of steps for each row of a sheet.")
@click.option("--encoding", metavar="NAME", help="The file's encoding, if it is not UTF-8 or UTF-16.")
@click.option("--resume", is_flag=True, help="Keep what succeeded, rejoin what is open, and run the rest.")
@click.option("--limit", metavar="N", type=_COUNT, help="Take only the first N rows or jobs.")
@click.option("--pack", metavar="N", type=_COUNT, help="Run N jobs in turn in each scheduler job.")
@click.option("--max-running", metavar="N", type=_COUNT, help="Run at most N at once, over all steps.")
@click.option("--fail-fast", is_flag=True, help="Cancel the rest once a job has not succeeded.")
@click.option("--detach", is_flag=True, help="Submit and leave. --resume fetches the results.")
@click.option("--dry-run", is_flag=True, help="Check the file and show what would be sent.")
@click.option(
    "--workers", metavar="N", type=_COUNT, help="Run the commands on N jobs, each as one comes free."
)
@click.option(
    "--slots", metavar="N", type=_COUNT, help="Each worker runs N commands at once. The default is 1."
)
@click.option("--listen", metavar="HOST", help="The address by which workers reach this machine.")
@click.option("--interface", metavar="NAME", help="Or the network interface that they use, such as ib0.")
@client_options
@job_options(without=["after", "after_any"])
def farm(
    client: Client,
    fields: dict[str, Any],
    file: str | None,
    source: str | None,
    output: str | None,
    log_path: str | None,
    cmd: str | None,
    steps: str | None,
    encoding: str | None,
    resume: bool,
    limit: int | None,
    pack: int | None,
    max_running: int | None,
    fail_fast: bool,
    detach: bool,
    dry_run: bool,
    workers: int | None,
    slots: int | None,
    listen: str | None,
    interface: str | None,
) -> None:
    """Run a file of jobs, and print each with its result.

    \b
      anybatch farm commands.txt       one command a line
      anybatch farm jobs.jsonl         one object a line: {"cmd": "make", "memory": "4G"}
      anybatch farm samples.csv --cmd 'align {sample} > {sample}.bam'
      anybatch farm samples.csv --steps steps.toml

    The job options are defaults for every job. Ctrl-C cancels the jobs. Losing the terminal does not:
    run the same command with --resume. The exit status is 1 if a job did not succeed.
    """
    given = click.get_current_context().params
    for pair in _EXCLUSIVE:
        if all(given[name.replace("-", "_")] not in (None, False) for name in pair):
            raise click.UsageError("--{} and --{} do not go together: leave one out".format(*pair))
    if workers is None and (slots, listen, interface) != (None, None, None):
        raise click.UsageError("--slots, --listen and --interface go with --workers")
    if file is not None and source is not None:
        raise click.UsageError("give the jobs as FILE or with -i, not both")
    path = next(name for name in (file, source, "-") if name is not None)
    real = _inputs.regular(path)
    _protect({"the jobs": real, "--steps": steps, "-o": output, "-l": log_path})
    if path == "-" and sys.stdin and sys.stdin.isatty():
        Log(sys.stderr).say("anybatch: reading jobs from the terminal; Ctrl-D ends them")
    graph = _inputs.load(path, fields, cmd=cmd, steps=steps, limit=limit, encoding=encoding)
    options = Options(
        label=f"farm {real}" if real else nameless(),
        exclusive=bool(real) and cmd is None and steps is None,  # one sheet can serve several commands
        resume=resume,
        fail_fast=fail_fast,
        pack=pack,
        max_running=max_running,
    )
    runner: Runner = Batch(client, graph, options)
    if workers:
        if importlib.util.find_spec("anybatch_dask") is None:
            raise ConfigError("--workers needs Dask: pip install 'anybatch-farm[workers]'")
        from anybatch_farm._workers import Workers

        runner = Workers(
            client, graph, options, workers, slots or 1, {"host": listen, "interface": interface}
        )
    if dry_run:
        ruled_out, text = runner.preview()
        print(safe_text(text, keep="\n\t"))
        for _, end in ruled_out:
            if end.error:
                Log(sys.stderr).say(f"anybatch: invalid: {end.error}")
        sys.exit(bool(ruled_out))
    with contextlib.ExitStack() as stack:
        results = stack.enter_context(_writing(output, sys.stdout))
        stream = stack.enter_context(_writing(log_path, sys.stderr))
        log = Bar(stream) if stream.isatty() and os.environ.get("TERM") != "dumb" else Log(stream)
        stack.callback(log.close)
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: log.say(f"anybatch: warning: {message}")
        signals = stack.enter_context(noting_signals(outlive_terminal=bool(workers)))
        stack.callback(_leave, runner, log)
        campaign = Campaign(graph, runner, fail_fast=fail_fast)
        # Only now, so that a refused start costs no earlier results.
        for name, opened in ((output, results), (None if resume else log_path, stream)):
            if name not in (None, "-") and _inputs.regular(name or ""):
                opened.truncate(0)
        log.say(f"anybatch: {campaign.summary}")
        attend(campaign, results, log, signals, detach=detach)
        log.close()
        if campaign.finished and campaign.total:
            log.say(f"anybatch: {tally(campaign.ended)}")
    sys.exit(128 + signals[0] if signals else campaign.ended[State.SUCCEEDED] != campaign.ended.total())


def _leave(runner: Runner, log: Log) -> None:
    if note := runner.leave():
        log.say(f"anybatch: {note}")


def _protect(paths: dict[str, str | None]) -> None:
    seen: dict[object, str] = {}
    for role, path in paths.items():
        if path and path != "-" and (os.path.isfile(path) or not os.path.exists(path)):
            same = os.stat(path)[1:3] if os.path.exists(path) else os.path.realpath(path)
            if seen.setdefault(same, role) != role:
                raise SpecError(f"{path} is given for both {seen[same]} and {role}: choose another name")


@contextlib.contextmanager
def _writing(path: str | None, default: TextIO) -> Iterator[TextIO]:
    if path is None or path == "-":
        yield default
        return
    try:
        file = open(path, "a", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
    except OSError as error:
        raise SpecError(f"cannot write {path}: {error.strerror}") from None
    with file:
        yield file
