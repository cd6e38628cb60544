"""`anybatch doctor`."""

import contextlib
import json
import sys
import tempfile
import textwrap
from collections.abc import Generator, Iterator
from pathlib import Path

import click

from anybatch import _config as config
from anybatch._client.client import Client
from anybatch._config import Config
from anybatch._plugins import detection, discovery
from anybatch._plugins.backend import load_backend
from anybatch.cli import _attending, _checks, _field_options, _options, _tables, _trial
from anybatch.cli._checks import Finding
from anybatch.cli._text import safe_text, say, some
from anybatch.errors import AnybatchError, ConfigError

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
_FIELDS = {"cpus", "memory", "time", "queue", "account", "gpus", "hosts", "native"}


def _choose(settings: Config, answers: dict[str, bool | AnybatchError]) -> Finding:
    try:
        name = settings.backend or detection.choose(answers)
        load_backend(name, settings, policies=False)
    except AnybatchError as error:
        fix = 'write backend = "NAME" in the site\'s configuration, for a backend that is installed and loads'
        return Finding("backend", "fail", str(error), fix)
    how = f"from {settings.sources['backend',]}" if settings.backend else "detected"
    if not settings.backend and name == discovery.FALLBACK:
        how = "since no scheduler was found"
    return Finding("backend", "ok", f"{name}, {how}", facts={"backend": name})


def _findings(job: bool, seconds: float, record: Path | None) -> Generator[Finding]:
    try:
        settings = config.load(*_options.choice())
    except ConfigError as error:
        yield Finding("setting", "fail", str(error), "correct that. Until then, no command works")
        yield from _checks.plugins({})
        return
    yield from _checks.configuration(settings)
    yield from _checks.plugins(answers := detection.probe(settings))
    basics = [_choose(settings, answers), _checks.journal(settings), _checks.spool_folder(settings)]
    yield from basics
    if all(finding.status != "fail" for finding in basics):
        yield from _from_the_scheduler(settings, basics[0].facts["backend"], job, seconds, record)


def _from_the_scheduler(
    settings: Config, backend: str, job: bool, seconds: float, record: Path | None
) -> Iterator[Finding]:
    fields = _field_options.typed_fields([backend])
    # A journal of its own keeps the user's jobs out of the recording, and the test job out of `status`.
    with tempfile.TemporaryDirectory(
        dir=settings.state_dir, prefix="doctor-", ignore_cleanup_errors=True
    ) as state:
        client = Client(
            backend,
            profile=settings.profile,
            state_dir=Path(state),
            spool_dir=settings.spool_dir,
            config={"scheduler": {"record": record}},
        )
        yield from (found := list(_trial.scheduler(client)))
        if job and found[0].status != "fail":
            yield from _trial.test_job(client, fields, seconds)


def _print(finding: Finding, as_json: bool) -> None:
    if as_json:
        keys = ("check", "status", "detail", "fix", "facts")
        click.echo(json.dumps({key: getattr(finding, key) for key in keys}))
        return
    mark = click.style(f"{finding.status:4}", fg=_COLOURS[finding.status], bold=finding.status != "ok")
    texts = [safe_text(text) for text in (finding.detail, finding.fix and f"fix: {finding.fix}") if text]
    if width := _tables.terminal_width():
        wrapper = textwrap.TextWrapper(max(20, width - 18), break_long_words=False, break_on_hyphens=False)
        texts = [line for text in texts for line in wrapper.wrap(text)]
    _tables.echo([f"{mark}  {finding.check:10}  " + f"\n{'':18}".join(texts)])


@click.command()
@click.option("--job/--no-job", default=True, help="Run a test job. Without it, a controller is not asked.")
@click.option("--timeout", default="5m", show_default=True, metavar="TIME", help="How long to wait for it.")
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Add the scheduler's calls and answers to this file, with no environment values.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per finding and line.")
@_options.choice_options
@_field_options.field_options(without=_field_options.FLAGS.keys() - _FIELDS)
def doctor(job: bool, timeout: str, record: Path | None, as_json: bool) -> None:
    """Check the installation, and run a test job.

    Each finding names its fix. The exit status is 0 if no check failed, 1 for a fault on the node, 2 for
    one in the set-up, and 3 if the scheduler gave no answer. The resource options are for the test job.
    """
    seconds, failures = _options.seconds(timeout, "--timeout", plain=True), []
    with _attending.unwinding(), contextlib.closing(_findings(job, seconds, record)) as findings:
        for finding in findings:
            _print(finding, as_json)
            if finding.status == "fail":
                failures.append(finding.exit_status)
    if record and record.exists():
        say(f"recorded to {record}. It holds user names, hosts and paths: read it before you pass it on")
    say(f"{some(len(failures), 'check')} failed" if failures else "no check failed")
    sys.exit(max(failures, default=0))
