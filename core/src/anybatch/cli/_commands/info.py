"""`anybatch info`."""

import contextlib
import json
import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import click

from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._client.selection import Selection
from anybatch._client.snapshots import Snapshot
from anybatch._model.fields import RESOURCES
from anybatch._model.units import format_duration, format_size
from anybatch._model.values import Resources, State, Usage
from anybatch.cli import _complete, _options
from anybatch.cli._output import failures, rows, table
from anybatch.cli._output.follow import snapshot_of
from anybatch.cli._output.json_lines import print_json
from anybatch.cli._output.states import UNSUCCESSFUL, paint, sentence
from anybatch.cli._output.text import echo, safe_text, saying_if_slow
from anybatch.errors import SpecError

_SHOWN_APART = ("command", "name", "stdout", "stderr", *RESOURCES)
_SHOWN_IN_TENTHS = 60  # seconds
_PARENTS = ("after", "after_any")
_MOST_PARENTS = 20
_UNEXPLAINED = "pending: it is queued, and the scheduler has given no reason yet"


def _shown(name: str, value: Any) -> str:
    match value:
        case datetime():
            return value.astimezone().strftime("%Y-%m-%d %H:%M:%S %z")
        case timedelta():
            return format_duration(value)
        case bool():
            return "yes" if value else "no"
        case tuple():
            return shlex.join(value)
        case dict() if name == "env":  # the values may be secrets
            return " ".join(value)
        case dict() if name == "directives":
            return str(value["dialect"])
        case dict() if name == "native":
            return json.dumps(value, ensure_ascii=False)
        case Path() if name in ("stdout", "stderr") and value.is_symlink():  # a script's own file
            return str(value.resolve())
    return format_size(value) if name in ("memory", "disk") else str(value)


def _asked(resources: Resources) -> str:
    values = ((name, getattr(resources, name)) for name in RESOURCES)
    return ", ".join(f"{name} {_shown(name, value)}" for name, value in values if value not in (None, ()))


def _used(usage: Usage) -> str:
    parts = []
    for kind, seconds in (("wall", usage.wall_seconds), ("CPU", usage.cpu_seconds)):
        if seconds is not None:
            duration = f"{seconds:.1f}s" if seconds < _SHOWN_IN_TENTHS else format_duration(seconds)
            parts.append(f"{duration} {kind}")
    if usage.max_rss_bytes:
        parts.append(f"{format_size(usage.max_rss_bytes)} memory")
    return ", ".join(parts)


def _parents(client: Client, ids: Sequence[str]) -> str:
    """A tool's jobs go by their tags, and its hidden barriers by their names."""
    shown = []
    for id in ids[:_MOST_PARENTS]:
        with contextlib.suppress(SpecError):  # it was cleaned away
            jobs = client.select(id)
            parent = next(jobs.snapshots()) if len(jobs) == 1 else None
            if parent and (parent.tag is not None or not client.jobs(id)):
                id = parent.title
        shown.append(id)
    more = f" and {len(ids) - len(shown):,} more" if len(ids) > len(shown) else ""
    return ", ".join(shown) + more


def _facts(client: Client, job: Job, now: Snapshot, profile: str | None) -> Iterator[tuple[str, Any]]:
    spec = vars(job.spec)
    yield "id", now.id
    yield "name", now.title
    is_unexplained = now.state is State.PENDING and not now.reason
    yield "state", _UNEXPLAINED if is_unexplained else sentence(now)
    yield "latest try", now.replaced_by
    yield "command", now.command or "none: it is a barrier"
    for name, value in spec.items():
        if name in _PARENTS:
            yield name, _parents(client, value)
        elif name not in _SHOWN_APART:
            yield name, value
    yield "resources", _asked(now.resources)
    yield "backend", now.backend
    yield "profile", profile
    yield "native_id", now.native_id
    yield "host", now.host
    yield "submitted", now.submitted
    yield "started", now.started
    if now.info:
        yield "ended", now.info.ended
        yield "exit_code", now.info.exit_code
        yield "signal", now.info.signal
        yield "used", _used(now.info.usage)
    for attempt in job.attempts()[:-1]:
        if attempt.info:
            known_as = f" (native_id {attempt.native_id})" if attempt.native_id else ""
            yield f"attempt {attempt.number}", f"{attempt.info.state}: {attempt.info.reason}{known_as}"
    yield "stdout", now.stdout
    yield "stderr", now.stderr
    if isinstance(spec.get("directives"), dict) and not now.started and "stdout" not in spec:
        yield "note", "if its script names output files, these become links to them when it starts"


def _print_job(client: Client, job: Job) -> None:
    now = snapshot_of(client, job)
    profile = next((group.profile for group in client.select(job).summaries()), None)
    known = ((name, value) for name, value in _facts(client, job, now, profile) if value not in (None, ""))
    facts = {name: safe_text(_shown(name, value)) for name, value in known}
    facts["state"] = paint(now.state, facts["state"])
    width = max(map(len, facts))
    echo(f"{click.style(name.ljust(width), bold=True)}  {text}" for name, text in facts.items())
    if now.state in UNSUCCESSFUL:
        echo(failures.output_tail(now))


def _typed(job: Snapshot) -> str:
    return job.id if job.tag is None else safe_text(shlex.quote(job.title))


def _print_group(client: Client, jobs: Selection) -> None:
    groups = jobs.summaries()
    echo(table.lines(rows.for_groups(client, groups), table.terminal_width()))
    echo(failures.explain(client, groups))
    example = jobs.in_states(UNSUCCESSFUL, limit=1) or jobs.first(1)
    for job in example.snapshots():
        click.echo(f"\nFor one of its jobs: anybatch info {_typed(job)}")


@click.command()
@click.argument("id", shell_complete=_complete.ids)
@_options.json_option
@_options.client_options
def info(client: Client, id: str, as_json: bool) -> None:
    """Show all that is known of a job.

    It asks the scheduler's accounting what the job used. For a group, it gives the counts and explains
    what did not succeed.
    """
    jobs = client.select(id)
    with saying_if_slow():
        client.poll(refresh=True)
        if as_json or len(jobs) == 1:
            jobs.fetch_usage()
    unshown = jobs.unshown()
    if as_json:
        print_json(jobs.snapshots())
    elif len(jobs) > 1:
        _print_group(client, jobs)
    else:
        _print_job(client, client.get(id))
    unshown.mark_shown()
