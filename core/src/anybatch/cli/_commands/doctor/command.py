"""Runs the checks in order. Each needs those before it to have passed."""

import contextlib
import sys
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path

import click

from anybatch import _config
from anybatch._client.client import Client
from anybatch._config import Config
from anybatch._model.wording import counted
from anybatch._plugins import detection
from anybatch.cli import _field_options, _handover, _options, _typed_fields
from anybatch.cli._commands.doctor import folders, installation, probe_job, scheduler
from anybatch.cli._commands.doctor.finding import Finding
from anybatch.cli._output.text import say
from anybatch.errors import ConfigError

_JOB_FIELDS = {"cpus", "memory", "time", "queue", "account", "gpus", "hosts", "native"}


def _findings(with_job: bool, seconds: float, record: Path | None) -> Generator[Finding]:
    try:
        config = _config.load(_options.typed_backend(), _options.typed_profile(), _options.given_settings())
    except ConfigError as error:
        yield Finding("setting", "fail", str(error), "correct that. Until then, no command works")
        with contextlib.suppress(ConfigError):  # the site's folder may be what is wrong
            yield from installation.check_plugins({})
        return
    yield from installation.check_configuration(config)
    detected = detection.probe(config)
    yield from installation.check_plugins(detected)
    choice = installation.check_backend_choice(config, detected)
    basics = [choice, folders.check_journal(config), folders.check_spool(config)]
    yield from basics
    if "backend" in choice.facts and all(finding.status != "fail" for finding in basics):
        yield from _from_the_scheduler(config, choice.facts["backend"], with_job, seconds, record)


def _from_the_scheduler(
    config: Config, backend: str, with_job: bool, seconds: float, record: Path | None
) -> Iterator[Finding]:
    fields, given = _typed_fields.typed_fields([backend]), _options.given_settings()
    # A journal of its own keeps the user's jobs out of the recording, and the test job out of `status`.
    with tempfile.TemporaryDirectory(
        dir=config.state_dir, prefix="doctor-", ignore_cleanup_errors=True
    ) as state:
        client = Client(
            backend,
            profile=config.profile,
            state_dir=Path(state),
            spool_dir=config.spool_dir,
            config={**given, "scheduler": {**given.get("scheduler", {}), "record": record}},
            remote="",
        )
        findings = list(scheduler.check_capabilities(client))
        yield from findings
        if with_job and findings[0].status != "fail":
            yield from probe_job.check_with_a_job(client, fields, seconds)


@click.command()
@click.option("--job/--no-job", default=True, help="Run a test job. Without it, a controller is not asked.")
@click.option("--timeout", default="5m", show_default=True, metavar="TIME", help="How long to wait for it.")
@click.option(
    "--record",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Add the scheduler's calls and answers to this file, with no environment values.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per finding and line.")
@_options.choice_options
@_field_options.field_options(without=_typed_fields.FLAGS.keys() - _JOB_FIELDS)
def doctor(job: bool, timeout: str, record: Path | None, as_json: bool) -> None:
    """Check the installation, and run a test job.

    Each finding names its fix. The exit status is 0 if no check failed, 1 for a fault on the node, 2 for
    one in the set-up, and 3 if the scheduler gave no answer. The resource options are for the test job.
    """
    seconds = _options.seconds(timeout, "--timeout", plain=True)
    failures = []
    # Closing the generator cancels the test job, also after a signal.
    with _handover.signals_as_exceptions(), contextlib.closing(_findings(job, seconds, record)) as findings:
        for finding in findings:
            if as_json:
                finding.print_json()
            else:
                finding.print_text()
            if finding.status == "fail":
                failures.append(finding.exit_status)
    if record and record.exists():
        say(f"recorded to {record}. It holds user names, hosts and paths: read it before you pass it on")
    say(f"{counted(len(failures), 'check')} failed" if failures else "no check failed")
    sys.exit(max(failures, default=0))
