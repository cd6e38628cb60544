"""`anybatch retry`."""

import click

from anybatch._client import summary
from anybatch._client.client import Client
from anybatch.cli import _attending, _field_options, _options, _tables
from anybatch.cli._text import say, some
from anybatch.errors import SpecError


@click.command()
@_options.ids_argument()
@_options.json_option
@_options.client_options
@_field_options.field_options()
def retry(client: Client, ids: list[str], as_json: bool) -> None:
    """Make new jobs of those that did not succeed.

    It prints their new ids. Options change the fields: `anybatch retry last -m 16G`. Each job keeps its
    backend, profile, index and dependencies, and gets this shell's environment.
    """
    summaries = summary.summarise(client._journal, summary.spans(client._pks(ids)))
    for kind, typed in zip(("backend", "profile"), _options.choice(), strict=True):
        if typed and any(found.group[kind] != typed for found in summaries):
            raise SpecError(f"a retry keeps each job's {kind}: leave out --{kind}, or submit the job anew")
    changes = _field_options.typed_fields({found.group["backend"] for found in summaries})
    with _attending.attending(client), _attending.patiently():
        if not (jobs := client.retry(ids, **changes)):
            say(f"nothing to retry: {_tables.tally(client.counts(ids))}")
            return
        _attending.announce(client, jobs, as_json)
        say(f"retrying {some(len(jobs))}")
        _attending.hand_over(client, [job._pk for job in jobs])
