"""The hooks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from anybatch import (
    Action,
    Batch,
    Capabilities,
    ConfigError,
    ExitInfo,
    Handle,
    RejectedError,
    Request,
    Shell,
    Status,
    hookimpl,
)
from anybatch_drmaa import _inheritance, _interpret, _resources, _slurm, _status, _submit
from anybatch_drmaa._ids import IdOwners
from anybatch_drmaa._session import SESSION
from anybatch_drmaa._site import Site

_MAX_BULK_SIZE = 1000
# One CPU needs none, and ranks are asked for as the CPUs of one node.
_WITHOUT_TEMPLATE = ("cpus", "ranks", "ranks_per_node", "cpus_per_rank")


class Drmaa:
    """Runs jobs through any DRMAA 1 library.

    Args:
        shell: Only checked for a prefix: the library runs in this process.
        state_dir: Holds the record of which batch got each id.
        library: The path of libdrmaa.so.
        contact: The contact string for the session.
        native_specification: Options for every job.
        resources: For each resource, a template of the options that ask for it.
        index_variable: The variable that holds a bulk job's index.
        job_variables: Patterns for the variables that describe a job.
    """

    def __init__(
        self,
        shell: Shell,
        *,
        state_dir: Path,
        library: str | None = None,
        contact: str | None = None,
        native_specification: str = "",
        resources: Mapping[str, str] | None = None,
        index_variable: str | None = None,
        job_variables: Sequence[str] = (),
    ) -> None:
        c_strings = {
            "library": library,
            "contact": contact,
            "index_variable": index_variable,
            "native_specification": native_specification,
        }
        for option, value in c_strings.items():
            if value and "\0" in value:
                raise ConfigError(f"{option} under [backends.drmaa] must be a string with no NUL character")
        self._resource_templates = dict(resources or {})
        _resources.check_templates(self._resource_templates)
        self._site = Site(SESSION, library=library, contact=contact, has_prefix=bool(shell.prefix))
        self._state_dir = Path(state_dir)
        self._native_specification = native_specification
        self._index_variable = index_variable
        self._job_variables = tuple(job_variables)

    @hookimpl
    def capabilities(self) -> Capabilities:
        index_variable = self._site.index_variable(self._index_variable)
        return Capabilities(
            resources=frozenset({*_WITHOUT_TEMPLATE, *self._resource_templates}),
            enforces=frozenset(),  # DRMAA never says why a job was killed
            controls=frozenset({"hold", "release"}),
            max_array_size=_MAX_BULK_SIZE if index_variable else 1,
            index_variable=index_variable,
            first_index=1,
            job_variables=self._job_variables + self._site.job_variables,
            inheritance=_inheritance.describe(self._site, index_variable),
            site=self._site.name,
            controller=self._site.controller,
            version=self._site.system,
        )

    @hookimpl
    def interpret(self, request: Request) -> dict[str, Any]:
        return _interpret.interpret(request, self._resource_templates) if request.native else {}

    @hookimpl
    def preview(self, batch: Batch) -> str:
        return _submit.describe(batch, self._job_template(batch))

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        if self._site.is_slurm:
            batch = replace(batch, script=_slurm.without_senders_variables(batch.script))
        ids = _submit.submit(SESSION, self._site, batch, self._job_template(batch))
        self._id_owners.record(ids, batch.token)
        return ids

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        with SESSION.connected(self._site.contact):
            states = self._open_jobs(handles)
        return _status.statuses(self._site, states)

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        with SESSION.connected(self._site.contact):
            ends = {handle: SESSION.end_of(handle.id) for handle in self._id_owners.without_reused(handles)}
        return {handle: end for handle, end in ends.items() if end}

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        self._control(handles, "terminate")

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        if action not in ("hold", "release"):
            raise RejectedError(f"DRMAA 1 has no {action} action")
        self._control(handles, action)

    def _control(self, handles: Sequence[Handle], action: str) -> None:
        with SESSION.connected(self._site.contact):
            for handle in self._open_jobs(handles):
                SESSION.control(handle.id, action)

    def _open_jobs(self, handles: Sequence[Handle]) -> dict[Handle, str]:
        return _status.open_jobs(SESSION, self._site, self._id_owners.without_reused(handles))

    def _job_template(self, batch: Batch) -> _submit.JobTemplate:
        specification = _submit.native_specification(
            self._site, batch, self._resource_templates, self._native_specification
        )
        return _submit.job_template(batch, specification)

    @property
    def _id_owners(self) -> IdOwners:
        return IdOwners(self._state_dir / "drmaa" / self._site.file_name)
