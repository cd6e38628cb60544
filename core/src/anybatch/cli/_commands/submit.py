"""`anybatch submit`."""

import re
from typing import Any, NamedTuple

import click

from anybatch._client.arguments import MAX_JOBS
from anybatch._client.client import Client
from anybatch.cli import _field_options, _handover, _job_command, _options
from anybatch.cli._output.notices import announce
from anybatch.cli._output.text import saying_if_slow
from anybatch.errors import SpecError

_NUMBER = "[0-9]{1,15}"
_RANGE = re.compile(f"(?P<first>{_NUMBER})(?:-(?P<last>{_NUMBER})(?::(?P<step>{_NUMBER}))?)?")


class Array(NamedTuple):
    """What `--array` says."""

    indices: list[int]
    throttle: int | None


def parse_array(text: str) -> Array:
    """The indices and the throttle in `1-9:2,20%4`."""
    unreadable = SpecError(
        f"--array {text!r:.60} cannot be read: write it like 1-100, 1,5,9, 0-90:10 or 1-100%20"
    )
    ranges, percent, throttle = text.replace(" ", "").partition("%")
    if percent and not (re.fullmatch(_NUMBER, throttle) and int(throttle) > 0):
        raise unreadable
    indices: list[int] = []
    for part in ranges.split(","):
        match = _RANGE.fullmatch(part)
        if not match or (step := int(match["step"] or 1)) == 0:
            raise unreadable
        span = range(int(match["first"]), int(match["last"] or match["first"]) + 1, step)
        if not span:
            raise SpecError(f"--array {part} runs backwards: put the lower index first")
        if len(indices) + len(span) > MAX_JOBS:
            raise SpecError(f"--array makes more than {MAX_JOBS:,} jobs: split it over several submits")
        indices += span
    if len(set(indices)) < len(indices):
        raise SpecError(f"--array {text!r:.60} has an index twice: let its ranges not overlap")
    return Array(indices, int(throttle) if percent else None)


@click.command(cls=_job_command.JobCommand)
@_job_command.command_options
@click.option("--array", metavar="1-100[%20]", help="Make a group. Each job finds its $ANYBATCH_INDEX.")
@click.option("--max-running", metavar="N", type=int, help="Run at most N of the group at once, as %N does.")
@click.option("--pack", metavar="N", type=int, help="Run N of the group in turn in each scheduler job.")
@click.option("--workers", metavar="N", type=int, help="Run the group in N scheduler jobs that share it out.")
@click.option("--slots", metavar="N", type=int, help="Give each worker room for N jobs at once.")
@click.option("--worker-time", metavar="TIME", help="Each worker's time limit.")
@click.option("--worker-python", metavar="PATH", help="The nodes' Python, if they cannot run this one.")
@_options.json_option
@_options.client_options(jobs=_job_command.typed_job)
@_field_options.job_options
def submit(
    client: Client,
    fields: dict[str, Any],
    words: list[str],
    shell: str | None,
    dependency: str | None,
    dry_run: bool,
    array: str | None,
    max_running: int | None,
    pack: int | None,
    as_json: bool,
    **workers: Any,
) -> None:
    """Submit a job or a group, and print its id.

    It exits with 0 once the jobs are safe in the journal. If some cannot be sent yet it says so, and the
    keeper sends them when it can. A script's directives, such as #SBATCH, are read, and flags beat them.
    """
    spec = _job_command.make_spec(client, words, shell, dependency, fields)
    indices, throttle = (None, None) if array is None else parse_array(array)
    if throttle and max_running not in (None, throttle):
        raise SpecError(f"%{throttle} and --max-running {max_running} disagree: leave one out")
    planned = client.plan_script(spec, indices, throttle or max_running)
    if planned.indices is None and (pack is not None or max_running is not None):
        raise SpecError("--pack and --max-running apply to a group: add --array")
    if planned.indices is None and any(value is not None for value in workers.values()):
        raise SpecError("--workers and its options apply to a group: add --array")
    specs = planned.specs
    options: dict[str, Any] = {"indices": planned.indices, "max_running": planned.max_running, "pack": pack}
    options |= {**workers, "max_running": planned.throttle_beside(workers["workers"], workers["slots"])}
    if dry_run:
        _job_command.show_preview(client.preview(specs, **options), as_json)
        return
    with _handover.keeper_on_exit(client), saying_if_slow():
        jobs = (
            [client.submit(planned.spec)] if planned.indices is None else client.submit_many(specs, **options)
        )
        announce(client, jobs, as_json)
        _handover.hand_over(client, client.select(jobs))
