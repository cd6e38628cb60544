"""Checks what the scheduler says of itself, and of a job that has ended."""

import time
from collections.abc import Iterator
from dataclasses import replace

from anybatch._client.client import Client
from anybatch._engine.cluster import Cluster, failures
from anybatch._journal.sites import Failure, FailureKind
from anybatch._model.fields import RESOURCES
from anybatch._model.units import format_duration
from anybatch._model.values import ExitInfo, Handle
from anybatch.cli._commands.doctor.finding import Finding
from anybatch.cli._exit_status import NO_ANSWER
from anybatch.errors import AnybatchError, UnavailableError

_ACCOUNTING_PAUSES = (0.5, 1.0, 2.0, 4.0, 4.0, 0.0)  # after each question


def failed_call(cluster: Cluster, failure: Failure) -> Finding:
    """The finding for a call that failed."""
    if failure.kind is FailureKind.DENIED:
        return Finding("scheduler", "fail", failure.message, "mend that, and run doctor again")
    if failure.kind is FailureKind.UNREADABLE:
        fix = f"upgrade anybatch and its {cluster.name} backend, or report this with the recording"
    else:
        fix = "start the scheduler's controller, or check this host's way to it. Jobs wait until it answers"
    return Finding("scheduler", "fail", cluster.describe(failure), fix, exit_status=NO_ANSWER)


def check_capabilities(client: Client) -> Iterator[Finding]:
    """Its version and limits."""
    try:
        offered = client.capabilities
    except UnavailableError as error:
        yield failed_call(client._context.cluster(), failures.from_error(error))
        return
    except AnybatchError as error:
        yield Finding(
            "scheduler", "fail", str(error), "correct that, or choose another backend with --backend"
        )
        return
    title = f"{client.backend} {offered.version}" if offered.version else client.backend
    if offered.site:
        title += f" at the site {offered.site!r}"
    if offered.controller:
        title += f", controlled by {offered.controller}"
    facts = {"backend": client.backend, "version": offered.version, "site": offered.site}
    yield Finding("scheduler", "ok", title, facts=facts)
    resources = [name for name in RESOURCES if name in offered.resources]
    yield Finding("scheduler", "ok", f"takes {', '.join(resources)}", facts={"resources": resources})
    limits = [
        f"arrays of up to {offered.max_array_size:,}" if offered.max_array_size > 1 else "no arrays",
        "orders jobs itself" if offered.ordering else "a client orders jobs",
        "a shared file system" if offered.shared_filesystem else "files are carried",
        f"a query every {format_duration(client._context.cluster().budget.interval)}",
    ]
    yield Finding("scheduler", "ok", "; ".join(limits), facts={"max_array_size": offered.max_array_size})


def check_accounting(cluster: Cluster, handle: Handle) -> Finding:
    """Whether it knows, within a few seconds, how a job ended and what it used."""
    reported: ExitInfo | None = None
    last_error: AnybatchError | None = None
    for pause in _ACCOUNTING_PAUSES:
        try:
            reported = cluster.backend.exit_info([handle]).get(handle)
            last_error = None
        except AnybatchError as error:
            last_error = error
        if reported and (reported.usage.cpu_seconds is not None or reported.usage.max_rss_bytes is not None):
            return Finding("accounting", "ok", "it knows how the job ended and what it used")
        time.sleep(pause)
    if last_error and failures.kind_of(last_error) is not FailureKind.OUTAGE:
        return replace(failed_call(cluster, failures.from_error(last_error)), check="accounting")
    if last_error:
        fix = "start the scheduler's accounting service, or switch it off in the backend's settings"
        return Finding("accounting", "fail", f"no answer: {last_error}", fix, exit_status=NO_ANSWER)
    detail = (
        "it knows how the job ended, but not what it used" if reported else "it knows nothing of the job yet"
    )
    fix = "for figures on memory, turn on the scheduler's accounting, if it has any"
    return Finding("accounting", "warn", detail, fix)
