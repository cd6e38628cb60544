"""Makes new jobs of those that did not succeed."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from anybatch._client import lookup, snapshots, submit
from anybatch._client.context import Context
from anybatch._client.in_use import Keeping
from anybatch._client.job import Job, jobs_for
from anybatch._journal.rows import JobRow, Phase
from anybatch._model import fields
from anybatch._model.request import decode_request
from anybatch._model.spec import JobSpec
from anybatch._model.values import State
from anybatch.errors import SpecError


def resubmit(context: Context, pks: Iterable[int], changes: Mapping[str, Any]) -> list[Job]:
    """One new group for each old one, on its backend and under its profile."""
    wanted, keeping = set(pks), context.in_use.new_keeping()
    keeping.add(context.journal.jobs.group_keys(wanted))
    jobs = context.journal.jobs.load(wanted)
    unsuccessful = (job for job in jobs if job.phase is Phase.ENDED and job.state is not State.SUCCEEDED)
    resubmission = _Resubmission(context, changes, keeping)
    made = []
    for _, of_group in itertools.groupby(unsuccessful, lambda job: job.group.pk):
        made += resubmission.submit_again(list(of_group))
    return made


class _Resubmission:
    """Remembers each old job's successor, so that dependencies among them are kept."""

    def __init__(self, context: Context, changes: Mapping[str, Any], keeping: Keeping) -> None:
        self._keeping = keeping
        self._context = context
        self._changes = changes
        self._successors: dict[int, Job | JobSpec] = {}  # a spec, until its group is submitted

    def submit_again(self, jobs: Sequence[JobRow]) -> list[Job]:
        """These jobs, which are of one group."""
        group, specs = jobs[0].group, []
        for job in jobs:
            specs.append(self._new_spec(job))
            self._successors[job.pk] = specs[-1]
        variables = self._context.variables_of(group)
        options = submit.Options(
            indices=[job.job_index for job in jobs] if group.numbered else None,
            index_range=variables.indices if variables else None,
            submit_folder=variables.submit_folder if variables else None,
            pack=group.pack,
            max_running=group.max_running,
            label=group.label,
            keys=[job.key for job in jobs if job.key is not None] or None,
            use_defaults=False,
        )
        cluster = self._context.clusters.get(group.backend, group.profile)
        made = submit.submit_group(self._context, cluster, specs, options)
        self._successors.update(zip((job.pk for job in jobs), made, strict=True))
        self._context.told([job.pk for job in jobs])
        return made

    def _new_spec(self, job: JobRow) -> JobSpec:
        """With the resources of its last attempt, which `grow` may have raised."""
        last_request = {
            name: value for name, value in decode_request(job.request).items() if name != "native"
        }
        old = vars(snapshots.spec(self._context, job)) | last_request
        if job.env is not None and "env" not in old and "env" not in self._changes:
            raise SpecError(f"the variables of {job.id} were deleted with its spool: give its env again")
        strict_parents = old.get("after", ())
        for kind in old.keys() & {"after", "after_any"}:
            old[kind] = self._new_parents(old[kind])
        if "after" not in self._changes:
            self._require_proof_of_parents(job, strict_parents)
        return JobSpec(**{"command": None, **fields.layer(old, self._changes)})

    def _require_proof_of_parents(self, job: JobRow, ids: Iterable[str]) -> None:
        """Of a parent that was cleaned away, only its child's start shows that it succeeded."""
        info = job.exit_info()
        if job.attempt > 1 or (info and info.started):
            return
        for id in ids:
            if not lookup.is_id(self._context.journal, id):
                raise SpecError(
                    f"{job.id} needs {id} to have succeeded, which was removed by `anybatch clean`: "
                    "submit that work again and name it in --after, or submit this job anew"
                )

    def _new_parents(self, ids: Iterable[str]) -> list[Job | JobSpec]:
        """Those that are retried too are replaced, and those that were cleaned away are left out."""
        journal = self._context.journal
        pks = [pk for id in ids if lookup.is_id(journal, id) for pk in lookup.find(journal, id)]
        self._keeping.add(journal.jobs.group_keys(pks))
        return [self._successors.get(parent._pk, parent) for parent in jobs_for(self._context, pks)]
