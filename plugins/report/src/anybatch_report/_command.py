"""The `report` command."""

import contextlib
import dataclasses
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import click

from anybatch import Client, Snapshot, SpecError, parse_duration
from anybatch.cli import client_options
from anybatch_report import _failed_jobs, _figures, _logs, _selection
from anybatch_report._attempts import gather, of_workers
from anybatch_report._page import page


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--since", metavar="WHEN", help="Jobs submitted since a date, or in a time such as 7d.")
@click.option("--until", metavar="WHEN", help="Jobs submitted before a date, or that long ago.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write a page with charts and logs.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
@client_options
def report(
    client: Client,
    ids: tuple[str, ...],
    since: str | None,
    until: str | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Say what ran and what it cost.

    With no ID and no period, it covers the whole journal.
    """
    subject = _selection.select(client, ids, _parse_moment(since, "--since"), _parse_moment(until, "--until"))
    attempts, waits = gather(subject.jobs, subject.snapshots)
    errors = _logs.errors(subject.latest)
    figures = _figures.report(
        subject.latest,
        attempts,
        waits,
        len(subject.jobs) - len(subject.latest),
        errors,
        of_workers(client, subject.jobs),
    )
    if html:
        failed, failed_in_all = _failed_jobs.choose(subject.latest, errors)
        title = _title(ids, subject.snapshots)
        _write_page(html, page(title, figures, attempts, waits, failed, failed_in_all))
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(figures)))
    else:
        # `anybatch --help` imports this module, and should not wait for rich.
        from anybatch_report._terminal import print_report

        print_report(figures)


def _parse_moment(text: str | None, flag: str) -> datetime | None:
    """Read a date, or a duration that stands for that long ago."""
    if text is None:
        return None
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone()
    try:
        return datetime.now(UTC) - parse_duration(text, flag)
    except SpecError as error:
        raise SpecError(f"{error}; or give a date such as 2030-01-31") from None


def _title(ids: Sequence[str], snapshots: Sequence[Snapshot]) -> str:
    subject = " ".join(ids) or "Jobs"
    first, last = _local_minute(snapshots[0].submitted), _local_minute(snapshots[-1].submitted)
    period = first if first == last else f"{first} to {last}"
    return f"{subject}, submitted {period}"


def _local_minute(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M")


def _write_page(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise SpecError(f"cannot write {path}: {error.strerror}. Give --html another path") from None
