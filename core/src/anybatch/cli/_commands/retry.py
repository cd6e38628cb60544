"""`anybatch retry`."""

import click

from anybatch._client.client import Client
from anybatch._client.selection import Selection
from anybatch._model.values import State
from anybatch._model.wording import counted
from anybatch.cli import _field_options, _handover, _options, _typed_fields
from anybatch.cli._output.notices import announce
from anybatch.cli._output.states import tally
from anybatch.cli._output.text import say, saying_if_slow
from anybatch.errors import SpecError


def _refuse_change(option: str, typed: str | None, kept: set[str | None]) -> None:
    if typed and kept - {typed}:
        raise SpecError(f"a retry keeps each job's {option}: leave out --{option}, or submit the job anew")


def _mention_skipped(client: Client, series: set[str], old: Selection, new: Selection) -> None:
    """Say what the retry leaves undone."""
    if job := next(new.in_states([State.SKIPPED], limit=1).snapshots(), None):
        say(f"{job.id} is skipped again: it {job.reason}. Name that job in the same `anybatch retry`")
        return
    for id in sorted(series):
        if skipped := client.select(id).latest_tries().in_states([State.SKIPPED]):
            say(
                f"this leaves {counted(len(skipped), 'skipped job')} of {id}: `anybatch retry {id}` takes all"
            )
    if dependants := list(old.skipped_dependants().snapshots()):
        names = ", ".join(dict.fromkeys(job.name for job in dependants))
        ids = " ".join(job.group for job in dependants)
        say(f"what waited for them is still skipped ({names}): `anybatch retry {ids}` queues it behind them")


@click.command()
@_options.ids_argument()
@_options.json_option
@_options.client_options
@_field_options.field_options()
def retry(client: Client, ids: list[str], as_json: bool) -> None:
    """Make new jobs of those whose latest try did not succeed.

    It prints their new ids. Options change the fields: `anybatch retry last -m 16G`. Each job keeps its
    backend, profile, index and dependencies, and gets this shell's environment.
    """
    old = client.select(ids)
    groups = old.summaries()
    _refuse_change("backend", _options.typed_backend(), {group.backend for group in groups})
    _refuse_change("profile", _options.typed_profile(), {group.profile for group in groups})
    changes = _typed_fields.typed_fields({group.backend for group in groups})
    with _handover.keeper_on_exit(client), saying_if_slow():
        jobs = client.retry(ids, **changes)
        if not jobs:
            say(f"nothing to retry: {tally(client.select(ids).latest_tries().counts())}")
            return
        announce(client, jobs, as_json)
        say(f"retrying {counted(len(jobs))}")
        new = client.select(jobs)
        _mention_skipped(client, {group.series for group in groups}, old, new)
        _handover.hand_over(client, new)
