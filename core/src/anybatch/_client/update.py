"""Checks new resources for jobs that have not started, as those of a new job are checked."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from anybatch._client import snapshots
from anybatch._client.context import Context
from anybatch._client.resolve import Resolver
from anybatch._engine import update
from anybatch._engine.update import Update
from anybatch._journal.rows import JobRow
from anybatch._model import fields, ranks, workers
from anybatch._model.placement import without_policies
from anybatch._model.request import decode_request
from anybatch._model.spec import JobSpec
from anybatch._model.wording import counted
from anybatch._spool.scripts.copies import KeptScripts
from anybatch.errors import QueueClosedError, RejectedError, SpecError, UnavailableError

FIELDS = (*fields.RESOURCES, "native")
"""Those that can be changed."""

_ON_WORKERS = (*workers.SIZES, "time", "hosts")
_KEPT = ("name", "after", "after_any")  # the journal has these apart from the job's fields too


def change(context: Context, pks: Sequence[int], changes: Mapping[str, Any]) -> list[int]:
    """Returns the keys of the jobs that now have these fields, and had not started."""
    if others := [name for name in changes if name not in FIELDS]:
        raise SpecError(
            f"only what a job asks of the scheduler can be updated: for another {others[0]}, "
            "cancel the job and retry it with that"
        )
    if not changes:
        raise SpecError("say what to change, such as time, memory or queue")
    began = time.time()
    context.loop.step(refresh=True, wait=True)  # to learn of starts, and of holds that others have set
    planner = _Planner(context, changes)
    planned = [planner.plan(job) for job in context.journal.jobs.load(set(pks)) if update.can_change(job)]
    needed = [each for each in planned if each.request != each.job.request]
    try:
        update.try_out(context.loop, needed, since=began)
    except (RejectedError, QueueClosedError) as error:
        raise RejectedError(f"nothing was changed, since the scheduler refuses that: {error}") from None
    except UnavailableError as error:
        raise UnavailableError(f"nothing was changed, so try again later: {error}") from None
    changed = update.apply(context.loop, needed)
    _raise_if_undone(context.journal.jobs.load(changed), {each.job.pk: each for each in needed})
    return changed + [each.job.pk for each in planned if each.request == each.job.request]


def _raise_if_undone(jobs: Iterable[JobRow], updates: Mapping[int, Update]) -> None:
    """A scheduler may accept the trial, or be too full for one, and refuse the jobs."""
    undone = [job for job in jobs if job.spec != updates[job.pk].spec]
    if undone:
        raise RejectedError(
            f"the scheduler refused the change for {counted(len(undone))}, such as {undone[0].id}, "
            "which went back as before"
        )


class _Planner:
    """Applies the policies and limits under which each job was submitted. Most of a group's are alike."""

    def __init__(self, context: Context, changes: Mapping[str, Any]) -> None:
        self._context = context
        self._changes = changes
        self._resolvers: dict[int, Resolver] = {}
        self._known: dict[tuple[object, ...], tuple[str, str]] = {}

    def plan(self, job: JobRow) -> Update:
        alike = job.group.pk, job.spec, job.request, job.env
        if alike not in self._known:
            self._known[alike] = self._resolve(job)
        return Update(job, *self._known[alike])

    def _resolve(self, job: JobRow) -> tuple[str, str]:
        """It starts from the resources of the coming attempt, which `grow` may have raised."""
        if job.group.workers and (names := [name for name in self._changes if name not in _ON_WORKERS]):
            raise SpecError(
                f"{job.id} is for workers, whose {names[0]} stays as it is: "
                "cancel the jobs, and retry them with it"
            )
        group = job.group
        if group.pk not in self._resolvers:
            cluster, pack = self._context.clusters.sender(group.route), min(group.pack or 1, group.size)
            self._resolvers[group.pk] = Resolver(cluster, use_defaults=False, pack=pack)
        asked = {name: value for name, value in decode_request(job.request).items() if name != "native"}
        old = without_policies(vars(snapshots.spec(self._context, job)) | asked, job.submitted_fields())
        new, request, _ = self._resolvers[group.pk].resolve(
            JobSpec(**fields.layer(ranks.beneath_changes(old, self._changes), self._changes)),
            _script_copy(job, old),
        )
        assert request is not None
        if new.pop("env", None) != old.get("env"):
            raise RejectedError(
                f"a site policy gives {job.id} other variables with these resources: "
                "cancel it, and retry it with them"
            )
        new = {name: value for name, value in new.items() if name not in _KEPT}
        return fields.encode(new | {name: old[name] for name in _KEPT if name in old}), request


def _script_copy(job: JobRow, submitted: Mapping[str, Any]) -> str | None:
    """The script that the job is to run, if its directives were read. The file may have changed since."""
    if not isinstance(submitted.get("directives"), Mapping):
        return None
    kept = KeptScripts(job.group.spool, job.group.id).of_job(job.pk - job.group.first_job)
    return kept.copy if kept else None
