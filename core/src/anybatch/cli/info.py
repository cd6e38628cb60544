"""`anybatch info`."""

import shlex
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import click

from anybatch._client import snapshots as views
from anybatch._client import summary
from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._client.snapshots import Snapshot
from anybatch._engine import entries
from anybatch._model.units import format_duration, format_size
from anybatch._model.values import ExitInfo, Resources
from anybatch.cli import _attending, _complete, _following, _options, _tables
from anybatch.cli._text import print_json, safe_text

_SHOWN_APART = ("command", "name", "stdout", "stderr", *entries.RESOURCES)


def _value(name: str, value: Any) -> str:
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
    return format_size(value) if name in ("memory", "disk") else str(value)


def _asked(resources: Resources) -> str:
    values = ((name, getattr(resources, name)) for name in entries.RESOURCES)
    return ", ".join(f"{name} {_value(name, value)}" for name, value in values if value not in (None, ()))


def _used(info: ExitInfo) -> str:
    usage = info.usage
    parts = [
        f"{f'{seconds:.1f}s' if seconds < 60 else format_duration(seconds)} {kind}"
        for kind, seconds in (("wall", usage.wall_seconds), ("CPU", usage.cpu_seconds))
        if seconds is not None
    ]
    return ", ".join(parts + [f"{format_size(size)} memory" for size in [usage.max_rss_bytes] if size])


def _facts(job: Job, now: Snapshot) -> Iterator[tuple[str, Any]]:
    spec, row = vars(job.spec), job._row()
    yield from {"id": now.id, "name": now.name, "state": _tables.sentence(now)}.items()
    yield "command", spec.get("command", "none: it is a barrier")
    yield from ((name, value) for name, value in spec.items() if name not in _SHOWN_APART)
    yield "resources", _asked(now.resources)
    yield from {"backend": now.backend, "profile": row["profile"], "native_id": now.native_id}.items()
    yield from {"host": now.host, "submitted": now.submitted, "started": now.started}.items()
    if info := now.info:
        yield from {"ended": info.ended, "exit_code": info.exit_code, "signal": info.signal}.items()
        yield "used", _used(info)
    for attempt in job.attempts()[:-1]:
        if ended := attempt.info:
            yield f"attempt {attempt.number}", f"{ended.state}: {ended.reason}"
    yield from {"stdout": now.stdout, "stderr": now.stderr}.items()


@click.command()
@click.argument("id", shell_complete=_complete.ids)
@_options.json_option
@_options.client_options
def info(client: Client, id: str, as_json: bool) -> None:
    """Show all that is known of a job.

    It asks the scheduler's accounting what the job used. For a group, it gives the counts and explains
    what did not succeed.
    """
    journal, pks = client._journal, client._pks(id)
    with _attending.patiently():
        client._loop.step(refresh=True, wait=True)
        if as_json or len(pks) == 1:
            client._accountant.complete(pks)
    if as_json:
        print_json(views.snapshots(journal, pks))
    elif len(pks) > 1:
        summaries = summary.summarise(journal, chosen := summary.spans(pks))
        _tables.echo(_tables.table(_tables.group_lines(journal, chosen, summaries), _tables.terminal_width()))
        _tables.echo(_tables.explain(journal, chosen, summaries))
        example = summary.members(journal, chosen, _tables.UNSUCCESSFUL, 1) or pks[:1]
        click.echo(f"\nFor one of its jobs: anybatch info {client._jobs(example)[0].id}")
    else:
        job = client.get(id)
        now = _following.snapshot(client, job)
        facts = {n: safe_text(_value(n, value)) for n, value in _facts(job, now) if value not in (None, "")}
        facts["state"] = _tables.paint(now.state, facts["state"])
        width = max(map(len, facts))
        _tables.echo(f"{click.style(name.ljust(width), bold=True)}  {text}" for name, text in facts.items())
        if now.state in _tables.UNSUCCESSFUL:
            _tables.echo(_tables.stderr_tail(now))
