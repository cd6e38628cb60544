"""`anybatch submit`."""

import re
from typing import Any

import click

from anybatch._client.client import Client
from anybatch._client.submit import MAX_JOBS
from anybatch.cli import _attending, _command, _field_options, _options
from anybatch.errors import SpecError

_NUMBER = "[0-9]{1,15}"
_RANGE = re.compile(f"({_NUMBER})(?:-({_NUMBER})(?::({_NUMBER}))?)?")


def parse_array(text: str) -> tuple[list[int], int | None]:
    """The indices and the throttle in `1-9:2,20%4`."""
    wrong = SpecError(f"--array {text!r:.60} cannot be read: write it like 1-100, 1,5,9, 0-90:10 or 1-100%20")
    ranges, percent, throttle = text.replace(" ", "").partition("%")
    if percent and not (re.fullmatch(_NUMBER, throttle) and int(throttle)):
        raise wrong
    indices: list[int] = []
    for part in ranges.split(","):
        if not (match := _RANGE.fullmatch(part)) or not int(match[3] or 1):
            raise wrong
        if not (span := range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))):
            raise SpecError(f"--array {part} runs backwards: put the lower index first")
        if len(indices) + len(span) > MAX_JOBS:
            raise SpecError(f"--array makes more than {MAX_JOBS:,} jobs: split it over several submits")
        indices += span
    if len(set(indices)) < len(indices):
        raise SpecError(f"--array {text!r:.60} has an index twice: let its ranges not overlap")
    return indices, int(throttle) if percent else None


@click.command(cls=_command.JobCommand)
@_command.command_options
@click.option("--array", metavar="1-100[%20]", help="Make a group. Each job finds its $ANYBATCH_INDEX.")
@click.option("--max-running", metavar="N", type=int, help="Run at most N of the group at once, as %N does.")
@click.option("--pack", metavar="N", type=int, help="Run N of the group in turn in each scheduler job.")
@_options.json_option
@_options.client_options
@_field_options.job_options
def submit(
    client: Client,
    fields: dict[str, Any],
    words: list[str],
    shell: str | None,
    dry_run: bool,
    array: str | None,
    max_running: int | None,
    pack: int | None,
    as_json: bool,
) -> None:
    """Submit a job or a group, and print its id.

    It exits with 0 once the jobs are safe in the journal. If some cannot be sent yet it says so, and the
    keeper sends them when it can.
    """
    spec = _command.make_spec(client, words, shell, fields)
    indices, throttle = ([0], None) if array is None else parse_array(array)
    if array is None and (pack, max_running) != (None, None):
        raise SpecError("--pack and --max-running apply to a group: add --array")
    if throttle and max_running not in (None, throttle):
        raise SpecError(f"%{throttle} and --max-running {max_running} disagree: leave one out")
    options: dict[str, Any] = {"indices": indices, "max_running": throttle or max_running, "pack": pack}
    if dry_run:
        _command.show(client.preview([spec] * len(indices), **options), as_json)
        return
    with _attending.attending(client), _attending.patiently():
        jobs = (
            [client.submit(spec)] if array is None else client.submit_many([spec] * len(indices), **options)
        )
        _attending.announce(client, jobs, as_json)
        _attending.hand_over(client, [job._pk for job in jobs])
