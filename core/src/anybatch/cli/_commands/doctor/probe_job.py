"""Runs one test job, judges it, and leaves nothing of it behind."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from anybatch._client import clean
from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._client.snapshots import Snapshot
from anybatch._engine import job_files
from anybatch._engine.cluster import failures
from anybatch._journal.sites import Failure
from anybatch._model.spec import JobSpec
from anybatch._model.units import format_duration
from anybatch._model.values import State
from anybatch.cli._commands.doctor import node, scheduler
from anybatch.cli._commands.doctor.finding import Finding
from anybatch.cli._exit_status import NO_ANSWER, NOT_SUCCEEDED
from anybatch.cli._output.failures import last_lines
from anybatch.cli._output.follow import snapshot_of
from anybatch.cli._output.json_lines import as_json
from anybatch.cli._output.states import sentence
from anybatch.errors import AnybatchError, ConfigError, RejectedError, SpecError

# The test job asks for the first of these that is not refused: some sites take no short jobs.
_TIME_LIMITS = (timedelta(minutes=2), timedelta(minutes=5), timedelta(minutes=30))
# Seconds between polls while it waits, which double.
_FIRST_PAUSE = 2.0
_LONGEST_PAUSE = 20.0


def check_with_a_job(client: Client, fields: Mapping[str, Any], seconds: float) -> Iterator[Finding]:
    """The client's journal is a throwaway."""
    submitted = time.time()
    with _leaving_no_job(client):  # a signal may come once the job runs, but before its submit returns
        try:
            job = _submit(client, fields)
        except AnybatchError as error:
            yield _not_submitted(error)
            return
        if failure := _wait(client, job, seconds):
            yield scheduler.failed_call(client._context.cluster(), failure)
        else:
            yield from _judge(client, job, seconds, submitted)


@contextlib.contextmanager
def _leaving_no_job(client: Client) -> Iterator[None]:
    try:
        yield
    finally:
        with contextlib.suppress(AnybatchError):  # without its folder, a job that starts later does nothing
            client.cancel(client.jobs())
        journal = client._context.journal
        clean.remove_groups(journal, journal.groups.after(0))


def _not_submitted(error: AnybatchError) -> Finding:
    if isinstance(error, ConfigError):
        return Finding("test job", "fail", f"not submitted: {error}", "correct that, and run doctor again")
    if isinstance(error, SpecError):
        return Finding(
            "test job", "fail", f"not submitted: {error}", "correct the option, or the [defaults] above"
        )
    fix = "give it what the site asks for, as in `anybatch doctor --account NAME --queue NAME --time 1h`"
    return Finding("test job", "fail", f"refused: {error}", fix)


def _submit(client: Client, typed: Mapping[str, Any]) -> Job:
    config, offered = client._context.config, client.capabilities
    fields: dict[str, Any] = {"name": "anybatch-doctor", "retries": 0}
    if offered.shared_filesystem:  # so that the current folder is not what is tested
        fields["cwd"] = config.spool_dir
    fields |= typed
    if "time" not in offered.resources or "time" in config.defaults or "time" in fields:
        return client.submit(JobSpec(node.COMMAND, **fields))
    refusals = []
    for limit in sorted({min(each, config.limits.get("time", each)) for each in _TIME_LIMITS}):
        try:
            return client.submit(JobSpec(node.COMMAND, **fields, time=limit))
        except RejectedError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _wait(client: Client, job: Job, seconds: float) -> Failure | None:
    """Wait for the end, or for so long. Returns why the scheduler is of no use, if it is not."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    cluster, group = client._context.cluster(), job._row().group
    while not (failed := cluster.failures_delaying([group.pk])):
        try:
            job.wait(max(0.0, min(pause, deadline - time.monotonic())))
        except ConfigError:
            if not cluster.health.denied_hooks:  # a denial is the next round's finding
                raise
        except TimeoutError:
            if time.monotonic() >= deadline:
                return None
            client.poll(refresh=True)
            pause = min(2 * pause, _LONGEST_PAUSE)
        else:
            return _list_the_queue(client, job)
    return failed[0]


def _list_the_queue(client: Client, job: Job) -> Failure | None:
    """A short job is settled by its record alone, which says nothing of whether the queue can be read."""
    handle = job_files.handle(job._row())
    try:
        client._context.cluster().backend.monitor([handle] if handle else [])
    except AnybatchError as error:
        return failures.from_error(error)
    return None


def _judge(client: Client, job: Job, seconds: float, submitted: float) -> Iterator[Finding]:
    seen, now = time.time(), snapshot_of(client, job)
    if finding := _why_it_failed(client, job, now, seconds):
        yield finding
        return
    shared = client.capabilities.shared_filesystem
    detail = f"ran as {client.backend}'s job {now.native_id}"
    yield Finding("test job", "ok", f"{detail} on {now.host}" if now.host else detail, facts=as_json(now))
    yield node.check_tools(now.stdout, shared_filesystem=shared)
    if now.info and now.info.started and now.info.ended:
        ended = now.info.ended.timestamp()
        if not shared:  # then the record comes with the next poll, whenever that is
            seen = min(seen, ended)
        yield node.check_clock(submitted, now.info.started.timestamp(), ended, seen)
    if handle := job_files.handle(job._row()):
        yield scheduler.check_accounting(client._context.cluster(), handle)


def _why_it_failed(client: Client, job: Job, now: Snapshot, seconds: float) -> Finding | None:
    row = job._row()
    outcome = " ".join([sentence(now), *(last_lines(now.stderr) or last_lines(now.stdout))[-1:]])
    if not now.info and row.left_queue_at is None:
        detail = f"not ended after {format_duration(seconds)}; {outcome}"
        fix = "choose a queue with a free node with --queue, or raise --timeout"
        return Finding("test job", "fail", detail, fix, exit_status=NO_ANSWER)
    left_no_trace = not row.started and not now.stdout.exists()
    if client.capabilities.shared_filesystem and left_no_trace and now.state is not State.CANCELLED:
        spool = client._context.config.spool_dir
        detail = f"it cannot see the spool, or has no bash: the test job left no trace in {spool}"
        detail += f" ({outcome})" if now.info else " and is gone from the queue"
        fix = (
            "set spool_dir to a folder that every node mounts at the same path, and check that bash is there"
        )
        return Finding("node", "fail", detail, fix, exit_status=NOT_SUCCEEDED)
    if now.state is not State.SUCCEEDED:
        fix = "check the [defaults] above, such as setup and prefix, and try `anybatch run -v -- true`"
        return Finding("test job", "fail", outcome, fix, exit_status=NOT_SUCCEEDED)
    return None
