"""What `doctor` learns from the scheduler and from one test job."""

import contextlib
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

from anybatch._client import clean as cleaning
from anybatch._client import snapshots as views
from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._engine import entries
from anybatch._engine import poll as asking
from anybatch._engine.troubles import Kind, Trouble
from anybatch._model.spec import JobSpec
from anybatch._model.units import format_duration
from anybatch._model.values import ExitInfo, State, Status
from anybatch.cli import _following, _tables
from anybatch.cli._checks import Finding
from anybatch.cli._main import NO_ANSWER, NOT_SUCCEEDED
from anybatch.errors import AnybatchError, ConfigError, RejectedError, SpecError, UnavailableError

_PROBE = 'echo "bash $BASH_VERSION"; for t in date mkdir mv sleep; do type -P $t || echo "lacks $t"; done'
# The test job asks for the first of these that is not refused: some sites take no short jobs.
_TIMES = (timedelta(minutes=2), timedelta(minutes=5), timedelta(minutes=30))
_SKEW, _LAG = 5.0, 90.0  # seconds: what clocks may differ by, and what NFS may take to show a record
_ACCOUNTING_PAUSES = (0.5, 1.0, 2.0, 4.0, 4.0)


def _troubled(client: Client, trouble: Trouble) -> Finding:
    if trouble.kind is Kind.DENIED:
        return Finding("scheduler", "fail", trouble.message, "mend that, and run doctor again")
    detail = client._site.describe(trouble)
    fix = "start the scheduler's controller, or check this host's way to it. Jobs wait until it answers"
    if trouble.kind is Kind.UNREADABLE:
        fix = f"upgrade anybatch and its {client.backend} backend, or report this with the recording"
    return Finding("scheduler", "fail", detail, fix, {}, NO_ANSWER)


def scheduler(client: Client) -> Iterator[Finding]:
    """Its version and limits."""
    try:
        able, site = client.capabilities, client._site
    except UnavailableError as error:
        yield _troubled(client, Trouble.of(error))
        return
    except AnybatchError as error:
        yield Finding(
            "scheduler", "fail", str(error), "correct that, or choose another backend with --backend"
        )
        return
    title = " ".join(filter(None, [client.backend, able.version]))
    facts = {"backend": client.backend, "version": able.version, "site": able.site}
    yield Finding("scheduler", "ok", title + f" at the site {able.site!r}" * bool(able.site), facts=facts)
    resources = [name for name in entries.RESOURCES if name in able.resources]
    yield Finding("scheduler", "ok", f"takes {', '.join(resources)}", facts={"resources": resources})
    limits = [
        f"arrays of up to {able.max_array_size:,}" if able.max_array_size > 1 else "no arrays",
        "orders jobs itself" if able.ordering else "a client orders jobs",
        "a shared file system" if able.shared_filesystem else "files are carried",
        f"a query every {format_duration(site.interval)}",
    ]
    yield Finding("scheduler", "ok", "; ".join(limits), facts={"max_array_size": able.max_array_size})


def _submit(client: Client, fields: Mapping[str, Any]) -> Job:
    settings, able = client._config, client.capabilities
    ours: dict[str, Any] = {"name": "anybatch-doctor", "retries": 0}
    if able.shared_filesystem:  # so that the current folder is not what is tested
        ours["cwd"] = settings.spool_dir
    if "time" not in able.resources or "time" in settings.defaults or "time" in fields:
        return client.submit(JobSpec(_PROBE, **{**ours, **fields}))
    refusals = []
    for limit in sorted({min(each, settings.limits.get("time", each)) for each in _TIMES}):
        try:
            return client.submit(JobSpec(_PROBE, **{**ours, **fields}, time=limit))
        except RejectedError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _await(client: Client, job: Job, seconds: float) -> Trouble | None:
    """Wait for the end. Returns why the scheduler is of no use, if it is not."""
    until, pause = time.monotonic() + seconds, 2.0
    site, groups = client._site, [job._row()["grp"]]
    while not (troubles := site.troubles(groups)):
        try:
            job.wait(max(0.0, min(pause, until - time.monotonic())))
        except ConfigError:
            if not site.denied:
                raise
        except TimeoutError:
            if time.monotonic() >= until:
                return None
            client._loop.step(refresh=True, wait=True)
            pause = min(2 * pause, 20.0)
        else:
            return _list_the_queue(client, job)
    return troubles[0]


def _list_the_queue(client: Client, job: Job) -> Trouble | None:
    """A short job is settled by its record alone, which says nothing of whether the queue can be read."""
    row = job._row()
    try:
        asking.answers(client._site, "monitor", [entries.handle(row)] if row["native_id"] else [], Status)
    except AnybatchError as error:
        return Trouble.of(error)
    return None


def clock(submitted: float, started: float, ended: float, seen: float) -> Finding:
    """Whether the node's times, `started` and `ended`, lie between ours."""
    ahead, behind = ended - seen, max(submitted - started, seen - ended - _LAG)
    if max(ahead, behind) <= _SKEW:
        return Finding("clock", "ok", "the node agrees on the time")
    how = f"{format_duration(int(max(ahead, behind)))} {'ahead of' if ahead > behind else 'behind'}"
    fix = "synchronise both hosts, as with NTP, or the times that jobs report will be wrong"
    return Finding("clock", "fail", f"the node's clock is at least {how} this host's", fix, {}, NOT_SUCCEEDED)


def _accounting(client: Client, job: Job) -> Finding:
    handle, word, problem = entries.handle(job._row()), None, None
    for pause in (*_ACCOUNTING_PAUSES, 0):
        try:
            word, problem = asking.answers(client._site, "exit_info", [handle], ExitInfo).get(handle), None
        except AnybatchError as error:
            problem = error
        if word and (word.usage.cpu_seconds, word.usage.max_rss_bytes) != (None, None):
            return Finding("accounting", "ok", "it knows how the job ended and what it used")
        time.sleep(pause)
    if problem and Kind.of(problem) is not Kind.OUTAGE:
        return replace(_troubled(client, Trouble.of(problem)), check="accounting")
    if problem:
        fix = "start the scheduler's accounting service, or switch it off in the backend's settings"
        return Finding("accounting", "fail", f"no answer: {problem}", fix, {}, NO_ANSWER)
    detail = "it knows how the job ended, but not what it used" if word else "it knows nothing of the job yet"
    return Finding("accounting", "warn", detail, "turn on the scheduler's accounting for figures on memory")


def _judge(client: Client, job: Job, seconds: float, submitted: float) -> Iterator[Finding]:
    seen, now = time.time(), _following.snapshot(client, job)
    shared, folder = client.capabilities.shared_filesystem, client._config.spool_dir
    told = " ".join([_tables.sentence(now), *_tables.last_lines(now.stderr)[-1:]])
    if not now.info and job._row()["gone"] is None:
        fix = "choose a queue with a free node with --queue, or raise --timeout"
        detail = f"not ended after {format_duration(seconds)}; {told}"
        yield Finding("test job", "fail", detail, fix, {}, NO_ANSWER)
        return
    if shared and not job._row()["started"] and not now.stdout.exists() and now.state is not State.CANCELLED:
        detail = f"it cannot see the spool, or has no bash: the test job left no trace in {folder}"
        detail += f" ({told})" if now.info else " and is gone from the queue"
        fix = (
            "set spool_dir to a folder that every node mounts at the same path, and check that bash is there"
        )
        yield Finding("node", "fail", detail, fix, {}, NOT_SUCCEEDED)
        return
    if not now.info or now.state is not State.SUCCEEDED:
        fix = "check the [defaults] above, such as setup and prefix, and try `anybatch run -v -- true`"
        yield Finding("test job", "fail", told, fix, {}, NOT_SUCCEEDED)
        return
    detail = f"ran as {client.backend}'s job {now.native_id}{f' on {now.host}' * bool(now.host)}"
    yield Finding("test job", "ok", detail, facts=views.as_json(now))
    output = "\n".join(_tables.last_lines(now.stdout))
    version = re.search(r"^bash (\d+)\.(\d+)", output, re.MULTILINE)
    if (lacking := re.findall(r"^lacks (\w+)", output, re.MULTILINE)) or not version:
        detail = (
            f"it lacks {', '.join(lacking)}" if lacking else f"the job's output did not reach {now.stdout}"
        )
        fix = "give every node coreutils on PATH, and the spool"
        yield Finding("node", "fail", detail, fix, {}, NOT_SUCCEEDED)
    elif (int(version[1]), int(version[2])) < (3, 2):
        yield Finding("node", "fail", f"it has {version[0]}", "install bash 3.2 or later", {}, NOT_SUCCEEDED)
    else:
        yield Finding(
            "node", "ok", f"it {'sees the spool' if shared else 'sent files back'}, and has {version[0]}"
        )
    if now.info.started and now.info.ended:
        # Where files are carried, the record comes with the next query, whenever that is.
        ended = now.info.ended.timestamp()
        yield clock(submitted, now.info.started.timestamp(), ended, seen if shared else min(seen, ended))
    yield _accounting(client, job)


def test_job(client: Client, fields: Mapping[str, Any], seconds: float) -> Iterator[Finding]:
    """Run one job, judge it, and leave nothing of it behind. The client's journal is a throwaway."""
    submitted = time.time()
    try:
        job = _submit(client, fields)
    except ConfigError as error:
        yield Finding("test job", "fail", f"not submitted: {error}", "correct that, and run doctor again")
        return
    except SpecError as error:
        yield Finding(
            "test job", "fail", f"not submitted: {error}", "correct the option, or the [defaults] above"
        )
        return
    except AnybatchError as error:
        fix = "give it what the site asks for, as in `anybatch doctor --account NAME --queue NAME --time 1h`"
        yield Finding("test job", "fail", f"refused: {error}", fix)
        return
    try:
        if trouble := _await(client, job, seconds):
            yield _troubled(client, trouble)
        else:
            yield from _judge(client, job, seconds, submitted)
    finally:
        with contextlib.suppress(AnybatchError):  # without its folder, a job that starts later does nothing
            job.cancel()
        cleaning.clean(client._journal, client._journal.rows("SELECT * FROM groups"))
