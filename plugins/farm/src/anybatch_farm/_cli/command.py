"""The command, and the checks of its options."""

import contextlib
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import click

from anybatch import Client, JobSpec, SpecError, State
from anybatch.cli import client_options, job_options, safe_text
from anybatch_farm._cli import files
from anybatch_farm._cli.follow import deferred_signals, follow
from anybatch_farm._cli.progress import Bar, Log, tally
from anybatch_farm._cli.source import Source, source_options
from anybatch_farm._run.batch import Batch
from anybatch_farm._run.campaign import Campaign
from anybatch_farm._run.options import Options, label_for
from anybatch_farm._run.workers import divide

_COUNT = click.IntRange(1, 1_000_000)
_INCOMPATIBLE_FLAGS = [
    ("detach", "fail-fast"),
    ("workers", "pack"),
    ("workers", "max-running"),
]
_SIGNAL_STATUS_BASE = 128  # as in a shell


def _valid_jobs(fields: dict[str, Any], source: Source, **_: Any) -> Iterator[JobSpec]:
    graph = source.load(fields)
    for task in graph.tasks:
        with contextlib.suppress(SpecError):
            yield graph.spec(task)


@click.command()
@source_options
@click.option(
    "-o", "--output", type=click.Path(writable=True), help="The file for results. The default is stdout."
)
@click.option(
    "-l", "--logging", "log_path", type=click.Path(writable=True), help="The log. The default is stderr."
)
@click.option(
    "--resume", is_flag=True, help="Keep what is up to date, rejoin what is open, and run the rest."
)
@click.option(
    "--only", metavar="NAME,...", multiple=True, help="Take these steps or rows, and what they need."
)
@click.option(
    "--force", metavar="NAME,...", multiple=True, help="Resume, and run these again with their descendants."
)
@click.option("--pack", metavar="N", type=_COUNT, help="Run N jobs in turn in each scheduler job.")
@click.option("--max-running", metavar="N", type=_COUNT, help="Run at most N at once, over all steps.")
@click.option("--fail-fast", is_flag=True, help="Cancel the rest once a job has not succeeded.")
@click.option("--detach", is_flag=True, help="Submit and leave. --resume fetches the results.")
@click.option("--dry-run", is_flag=True, help="Check the file and show what would run, and why.")
@click.option("--workers", metavar="N", type=_COUNT, help="Share N scheduler jobs, whose limit is --time.")
@click.option("--slots", metavar="N", type=_COUNT, help="Give each worker room for N jobs at once.")
@click.option("--worker-python", metavar="PATH", help="The nodes' Python, if they cannot run this one.")
@client_options(jobs=_valid_jobs)
@job_options(without=["after", "after_any"])
def farm(
    client: Client,
    fields: dict[str, Any],
    source: Source,
    output: str | None,
    log_path: str | None,
    resume: bool,
    only: tuple[str, ...],
    force: tuple[str, ...],
    pack: int | None,
    max_running: int | None,
    fail_fast: bool,
    detach: bool,
    dry_run: bool,
    workers: int | None,
    slots: int | None,
    worker_python: str | None,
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
    _check_flags(click.get_current_context().params)
    real_path = source.real_path
    files.refuse_overlap({"the jobs": real_path, "--steps": source.steps, "-o": output, "-l": log_path})
    wanted, graph = divide(source.load(fields), workers, slots, worker_python)

    options = Options(
        label=label_for(real_path),
        exclusive=real_path is not None and not source.is_sheet,  # one sheet can serve several commands
        limited=source.limit is not None,
        template=source.cmd,
        resume=resume or bool(force),
        only=only,
        force=force,
        fail_fast=fail_fast,
        pack=pack,
        max_running=max_running,
        workers=wanted,
    )
    batch = Batch(client, graph, options)
    if dry_run:
        sys.exit(_preview(batch))
    sys.exit(_run(batch, options, output, log_path, detach=detach))


def _check_flags(given: dict[str, Any]) -> None:
    def is_set(flag: str) -> bool:
        return given[flag.replace("-", "_")] not in (None, False)

    for one, other in _INCOMPATIBLE_FLAGS:
        if is_set(one) and is_set(other):
            raise click.UsageError(f"--{one} and --{other} do not go together: leave one out")
    if not is_set("workers") and (is_set("slots") or is_set("worker-python")):
        raise click.UsageError("--slots and --worker-python go with --workers")


def _preview(batch: Batch) -> int:
    """Print what would be sent, and return the exit status."""
    plan, text = batch.preview()
    print(f"# {plan}")
    if plan.new:
        print(safe_text(text, keep="\n\t"))
    if plan.reasons:
        print("\n# What would run, and why:")
        sys.stdout.writelines(f"{safe_text(line)}\n" for line in plan.explanations())
    for _, end in plan.ruled_out:
        if end.error:
            Log(sys.stderr).say(f"anybatch: invalid: {end.error}")
    return 1 if plan.ruled_out else 0


def _run(
    batch: Batch, options: Options, output_path: str | None, log_path: str | None, *, detach: bool
) -> int:
    """Start the jobs, write their results, and return the exit status."""
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(files.appending(output_path, default=sys.stdout))
        log_stream = stack.enter_context(files.appending(log_path, default=sys.stderr))
        can_draw = log_stream.isatty() and os.environ.get("TERM") != "dumb"
        log = Bar(log_stream) if can_draw else Log(log_stream)
        stack.callback(log.close)
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: log.say(f"anybatch: warning: {message}")
        signals = stack.enter_context(deferred_signals(outlive_terminal=bool(options.workers)))
        stack.callback(_leave, batch, log)

        campaign = Campaign(batch, fail_fast=options.fail_fast)
        # Only now, so that a refused start costs no earlier results.
        files.empty(output_path, output)
        if not options.resume:
            files.empty(log_path, log_stream)
        log.say(f"anybatch: {campaign.summary}")
        for line in campaign.plan.main_reasons():
            log.say(f"anybatch: {line}")
        follow(campaign, output, log, signals, detach=detach)
        log.close()
        if campaign.finished and campaign.total:
            log.say(f"anybatch: {tally(campaign.ended)}")
    if signals[:1] == [signal.SIGINT]:
        raise KeyboardInterrupt
    if signals:
        return _SIGNAL_STATUS_BASE + signals[0]
    return 0 if campaign.ended[State.SUCCEEDED] == campaign.ended.total() else 1


def _leave(batch: Batch, log: Log) -> None:
    if note := batch.leave():
        log.say(f"anybatch: {note}")
