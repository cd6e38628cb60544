"""Makes new jobs of those whose latest try did not succeed."""

import dataclasses
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from anybatch._client import lookup, snapshots, submit
from anybatch._client.context import Context
from anybatch._client.job import Job, jobs_for
from anybatch._journal.rows import GroupRow, JobRow, Phase
from anybatch._model import fields, ranks
from anybatch._model.caption import Caption
from anybatch._model.placement import without_policies
from anybatch._model.request import decode_request
from anybatch._model.spec import JobSpec
from anybatch._model.values import State
from anybatch._model.workers import Workers
from anybatch.errors import SpecError

_KINDS = ("after", "after_any")


def resubmit(context: Context, pks: Iterable[int], changes: Mapping[str, Any]) -> list[Job]:
    """Each goes out on its own backend and under its own profile. A series gives one new group if it can."""
    journal = context.journal
    resubmission = _Resubmission(context, changes)
    wanted = set(journal.tries.latest(pks).values())
    resubmission.keep(wanted)
    unsuccessful = [
        job
        for job in journal.jobs.load(wanted)
        if job.phase is Phase.ENDED and job.state is not State.SUCCEEDED
    ]
    unsuccessful.sort(key=lambda job: (job.group.series, job.job_index))
    made = []
    for planned in resubmission.plan(unsuccessful):
        made += resubmission.submit_again(planned.jobs)
    return made


@dataclass
class _PlannedGroup:
    """Old jobs whose next tries can be one group."""

    jobs: list[JobRow] = field(default_factory=list)
    indices: set[int] = field(default_factory=set)


def _shared_in_group(group: GroupRow) -> tuple[object, ...]:
    route = group.backend, group.profile
    return (
        group.series,
        route,
        group.label,
        group.numbered,
        group.pack,
        group.max_running,
        group.workers_wanted,
    )


class _Resubmission:
    """Remembers each old job's successor, so that dependencies among them are kept."""

    def __init__(self, context: Context, changes: Mapping[str, Any]) -> None:
        self._keeping = context.in_use.new_keeping()
        self._context = context
        self._journal = context.journal
        self._changes = changes
        self._named: dict[str, dict[int, int]] = {}  # by a parent's id, the latest try of each job it means
        self._successors: dict[int, Job | JobSpec] = {}  # a spec, until its group is submitted

    def keep(self, pks: Iterable[int]) -> None:
        self._keeping.add(self._journal.jobs.group_keys(pks))

    def plan(self, jobs: Sequence[JobRow]) -> list[_PlannedGroup]:
        """Put each job in the first group that suits it, and that comes after none of its parents'."""
        groups: list[_PlannedGroup] = []
        alike_groups: dict[tuple[object, ...], list[int]] = {}
        places: dict[int, int] = {}
        for job, parents in self._parents_first(jobs):
            earliest = max((places.get(parent, 0) for parent in parents), default=0)
            alike = _shared_in_group(job.group)
            candidates = alike_groups.setdefault(alike, [])
            free = (n for n in candidates if n >= earliest and job.job_index not in groups[n].indices)
            if (place := next(free, None)) is None:
                candidates.append(place := len(groups))
                groups.append(_PlannedGroup())
            groups[place].jobs.append(job)
            groups[place].indices.add(job.job_index)
            places[job.pk] = place
        return groups

    def _parents_first(self, jobs: Sequence[JobRow]) -> Iterator[tuple[JobRow, list[int]]]:
        """A parent's latest try may be younger than its child. Hidden barriers are made anew as well."""
        waiting = {job.pk: job for job in jobs}
        seen: set[int] = set()
        stack: list[tuple[JobRow, list[int] | None]] = [(job, None) for job in reversed(jobs)]
        while stack:
            job, parents = stack.pop()
            if parents is not None:
                yield job, parents
            elif job.pk not in seen:
                seen.add(job.pk)
                old = job.submitted_fields()
                parents = [pk for kind in _KINDS for pk in self._parent_keys(job, old.get(kind, ()))]
                waiting.update((barrier.pk, barrier) for barrier in self._journal.jobs.hidden_among(parents))
                stack.append((job, parents))
                stack += [(waiting[pk], None) for pk in parents if pk in waiting]

    def _parent_keys(self, child: JobRow, ids: Iterable[str]) -> list[int]:
        """Their latest tries. Those that were cleaned away are left out."""
        found = []
        for id in ids:
            if id not in self._named:
                pks = lookup.find(self._journal, id) if lookup.is_id(self._journal, id) else ()
                self._named[id] = self._journal.tries.latest(pks)
            # A job may wait for the very try that it has replaced.
            found += [pk if latest == child.pk else latest for pk, latest in self._named[id].items()]
        return found

    def submit_again(self, jobs: Sequence[JobRow]) -> list[Job]:
        """These jobs, parents first, which can be one group. Returns the new ones that are not hidden."""
        group, specs = jobs[0].group, []
        for job in jobs:
            specs.append(self._new_spec(job))
            self._successors[job.pk] = specs[-1]
        variables = self._context.variables_of(group)
        earlier_changes = {job.group.retry_changes for job in jobs}
        changed = {name for names in earlier_changes if names for name in json.loads(names)}
        options = submit.Options(
            indices=[job.job_index for job in jobs] if group.numbered else None,
            index_range=variables.indices if variables else None,
            submit_folder=variables.submit_folder if variables else None,
            pack=group.pack,
            max_running=group.max_running,
            workers=self._workers(group),
            label=group.label,
            keys=[job.key for job in jobs] if any(job.key is not None for job in jobs) else None,
            captions=[self._caption(job) for job in jobs],
            replaces=[job.pk for job in jobs],
            receipts=group.receipts,
            retry_changes=sorted(changed | self._changes.keys() | self._changed_variables(jobs)),
            use_defaults=False,
        )
        cluster = self._context.clusters.get(group.backend, group.profile)
        made = submit.submit_group(self._context, cluster, specs, options)
        self._successors.update(zip((job.pk for job in jobs), made, strict=True))
        return [new for new, old in zip(made, jobs, strict=True) if not old.hidden]

    def _workers(self, group: GroupRow) -> Workers | None:
        """As before, unless the jobs are now to have more time than those had."""
        if not group.workers:
            return None
        wanted, time = group.worker_plan(), self._changes.get("time")
        if time and wanted.seconds and time.total_seconds() > wanted.seconds:
            return dataclasses.replace(wanted, seconds=None)
        return wanted

    def _changed_variables(self, jobs: Sequence[JobRow]) -> set[str]:
        """Those that the new jobs inherit with another value than the old ones did, each as `$NAME`."""
        changed = set()
        for group in {job.group.pk: job.group for job in jobs if job.group.receipts}.values():
            if variables := self._context.variables_of(group):
                changed |= {f"${name}" for name, _ in variables.inherited.items() ^ os.environ.items()}
        return changed

    def _caption(self, job: JobRow) -> Caption:
        return Caption(job.tag, None if "command" in self._changes else job.caption, job.hidden)

    def _new_spec(self, job: JobRow) -> JobSpec:
        """With the resources of its last attempt, which `grow` may have raised."""
        changes = {} if job.hidden else self._changes
        last_request = {
            name: value for name, value in decode_request(job.request).items() if name != "native"
        }
        old = vars(snapshots.spec(self._context, job)) | last_request
        old = without_policies(old, job.submitted_fields())
        if job.env is not None and "env" not in old and "env" not in changes:
            raise SpecError(f"the variables of {job.id} were deleted with its spool: give its env again")
        strict_parents = old.get("after", ())
        for kind in old.keys() & _KINDS:
            old[kind] = self._new_parents(self._parent_keys(job, old[kind]))
        if "after" not in changes:
            self._require_proof_of_parents(job, strict_parents)
        old = ranks.beneath_changes(old, changes)
        return JobSpec(**{"command": None, **fields.layer(old, changes)})

    def _require_proof_of_parents(self, job: JobRow, ids: Iterable[str]) -> None:
        """Of a parent that was cleaned away, only its child's start shows that it succeeded."""
        info = job.exit_info()
        if job.attempt > 1 or job.state is State.SUCCEEDED or (info and info.started):
            return
        for id in ids:
            if not lookup.is_id(self._journal, id):
                raise SpecError(
                    f"{job.id} needs {id} to have succeeded, which was removed by `anybatch clean`: "
                    "submit that work again and name it in --after, or submit this job anew"
                )

    def _new_parents(self, pks: Sequence[int]) -> list[Job | JobSpec]:
        """Those that are retried too are replaced."""
        self.keep(pks)
        return [self._successors.get(parent._pk, parent) for parent in jobs_for(self._context, pks)]
