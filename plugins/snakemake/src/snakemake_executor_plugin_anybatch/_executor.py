"""Submits Snakemake's jobs, and reports their ends."""

from __future__ import annotations

import ast
import asyncio
import contextlib
import os
import re
import shlex
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor

import anybatch  # which loads the client only when it is named: every job imports this module too
from snakemake_executor_plugin_anybatch import _names, _resources

_STEP_SECONDS = 0.2
_PYTHON_STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


class Executor(RemoteExecutor):  # type: ignore[misc]
    """Snakemake submits and cancels in its main thread, and checks in a thread of its own."""

    def __init__(self, workflow: Any, logger: Any) -> None:
        settings = workflow.executor_settings
        if workflow.remote_execution_settings.immediate_submit:
            raise WorkflowError("anybatch needs Snakemake to keep running: leave out --immediate-submit")
        self._ignored = (settings.ignore or "").replace(",", " ").split()
        self._label = f"snakemake:{os.getcwd()}"
        self._open: dict[anybatch.Job, SubmittedJobInfo] = {}
        self._latest: dict[str, anybatch.Job] = {}  # each job's latest attempt, by its key
        self._cancelled: set[str] = set()  # of what an earlier run left
        self._trouble = ""
        try:
            self._client = anybatch.Client(settings.backend, profile=settings.profile)
            if host := self._client.remote:
                raise WorkflowError(f"Snakemake's jobs need its files: run Snakemake on {host}")
            with contextlib.suppress(anybatch.UnavailableError):  # an outage is waited out
                if not self._client.capabilities.shared_filesystem:
                    raise WorkflowError("Snakemake's jobs need a backend with a shared file system")
            self._watch = self._client.watch()
            # What a Snakemake that was killed has left. Their watch keeps `clean` from them.
            left = self._client.jobs(label=self._label, state=[s for s in anybatch.State if not s.ended])
            self._left_watch = self._client.watch(left)
            self._left = {
                target: job.id
                for job in self._client.snapshots(left)
                for target in _names.targets(job.key or "")
            }
        except anybatch.AnybatchError as error:
            raise WorkflowError(str(error)) from None
        super().__init__(workflow, logger)  # last, since it starts the thread

    def run_job(self, job: Any) -> None:
        self.run_jobs([job])

    def run_jobs(self, jobs: list[Any]) -> None:
        """Those of one rule with equal resources are one array, so a refusal fails no other job."""
        arrays: dict[tuple[str | None, str], dict[Any, anybatch.JobSpec]] = {}
        for job in sorted(jobs, key=_names.key):
            self.run_job_pre(job)
            try:
                wanted = _resources.of_job(job, self._ignored)
                fields = _resources.to_fields(wanted, job.threads, self._client.backend)
                spec = self._spec(job, fields)
            except anybatch.SpecError as error:
                self._fail(SubmittedJobInfo(job), f"It was not submitted: {error}")
            else:
                arrays.setdefault((spec.name, repr(fields)), {})[job] = spec
        for array in arrays.values():
            self._submit(array)

    def _spec(self, job: Any, fields: Mapping[str, Any]) -> anybatch.JobSpec:
        if any("," in str(value) for _, wildcards in job.get_target_spec() for value in wildcards.values()):
            raise anybatch.SpecError("Snakemake cannot pass a wildcard with a comma to a job: rename it")
        # Once its run's folder is gone, as for `anybatch retry`, Snakemake does nothing and exits with 0.
        is_over = "echo 'anybatch: this job belongs to a run that has ended: run Snakemake again' >&2; exit 1"
        return anybatch.JobSpec(
            f"{self.format_job_exec(job)} && if [ ! -d {shlex.quote(self.tmpdir)} ]; then {is_over}; fi",
            name=_names.name(job),
            cwd=self.workflow.workdir_init,
            env=self.envvars(),
            join_output=True,
            retries=0,  # they are Snakemake's, whatever anybatch's configuration says
            after_any=self._left_for(job),  # or both would write the same files
            **fields,
        )

    def _left_for(self, job: Any) -> list[str]:
        """An earlier run's jobs for any of its rules and wildcards, however they were grouped."""
        return sorted({self._left[each] for each in _names.targets(_names.key(job)) if each in self._left})

    def get_job_args(self, job: Any) -> str:
        """Snakemake quotes wildcards and paths as Python does, which bash reads otherwise."""
        words = super().get_job_args(job)
        words = _PYTHON_STRING.sub(lambda quoted: shlex.quote(ast.literal_eval(quoted[0])), words)
        return f"{words} --cores {job.threads}" if job.is_group() else words  # not all of the node's

    def additional_general_args(self) -> str:
        """Only this keeps a rule's `retries` from also applying inside the job, with no more resources."""
        return "--preemptible-rules --preemptible-retries 0"

    def _submit(self, array: Mapping[Any, anybatch.JobSpec]) -> None:
        keys = [_names.key(job) for job in array]
        if left := sorted({id for job in array for id in self._left_for(job)} - self._cancelled):
            self._cancelled.update(left)
            self.logger.warning(f"Cancelling {len(left)} jobs that an earlier run left for the same files")
            self._cancel(left)
        try:
            submitted = self._client.submit_many(
                array.values(),
                label=self._label,
                keys=keys,
                captions=map(_names.caption, array),
                replaces=map(self._latest.get, keys),
            )
        except anybatch.AnybatchError as error:
            for job, spec in array.items():
                hint = ". With --anybatch-ignore disk_mb it would ask for no disk" if spec.disk else ""
                self._fail(SubmittedJobInfo(job), f"It was not submitted: {error}{hint}")
            return
        infos = {ours: SubmittedJobInfo(job, ours.id) for ours, job in zip(submitted, array, strict=True)}
        self._open.update(infos)
        self._latest.update(zip(keys, submitted, strict=True))
        for info in infos.values():
            self.report_job_submission(info)
        self._watch.add(submitted)
        run = self._client.unite([next(iter(self._latest.values())), submitted[0]])
        self.logger.info(f"Submitted {len(array)} to {self._client.backend}: see `anybatch status {run}`")

    async def check_active_jobs(self, active_jobs: list[SubmittedJobInfo]) -> AsyncIterator[SubmittedJobInfo]:
        for job, end in [(job, job.wait()) for job in self._gather_ends()]:
            info = self._open.pop(job)
            if end.state is anybatch.State.SUCCEEDED:
                self.report_job_success(info)
            elif self.wait:  # or else we have cancelled it
                logs = [str(job.stdout)] if end.started else []
                self._fail(info, f"Job {job.id} ended as {end.state}: {end.reason}", logs)
        open_ids = {job.id for job in self._open.copy()}
        for info in active_jobs:
            if info.external_jobid in open_ids:
                yield info

    def _gather_ends(self) -> list[anybatch.Job]:
        """The ends of one interval, so that the next jobs go out together. It stops when none is open."""
        deadline = time.monotonic() + self.next_seconds_between_status_checks
        ended: list[anybatch.Job] = []
        try:
            ended += self._watch.ended(_STEP_SECONDS)
            while self.wait and self._watch and time.monotonic() < deadline:
                ended += self._watch.ended(_STEP_SECONDS)
            trouble = "\n".join(map(str, self._client.problems(list(self._open))))
        except anybatch.ConfigError as error:  # such as an expired login: to stop would lose running work
            trouble = f"{error}\nThe workflow goes on once that is mended."
        if trouble and not self._trouble:
            self.logger.warning(trouble)
        self._trouble = trouble
        return ended

    async def sleep(self) -> None:
        """A check has waited out the interval already."""
        await asyncio.sleep(_STEP_SECONDS)

    def _fail(self, info: SubmittedJobInfo, why: str, logs: list[str] | None = None) -> None:
        if info.job.is_group():  # whose errors Snakemake shows without their message
            self.logger.error(why)
        self.report_job_error(info, msg=f"{why.removesuffix('.')}. ", aux_logs=logs)

    def cancel_jobs(self, active_jobs: list[SubmittedJobInfo]) -> None:
        """Snakemake's list lacks the jobs that are being checked, so `shutdown`, which follows, does this."""

    def shutdown(self) -> None:
        """No job is left to run unwatched, whether after Ctrl-C or an error."""
        self.wait = False
        if self._open:
            self._cancel([job.id for job in self._open.copy()])
        super().shutdown()

    def _cancel(self, ids: list[str]) -> None:
        try:
            self._client.cancel(ids)
        except anybatch.AnybatchError as error:  # the journal keeps the cancel, and the keeper delivers it
            self.logger.warning(str(error))
            self._client.detach()
