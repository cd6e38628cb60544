"""The hooks. Each hands its work to the module for that job."""

import shlex
from collections.abc import Sequence
from typing import Any

from anybatch import (
    Action,
    Batch,
    Capabilities,
    ConfigError,
    ExitInfo,
    Handle,
    Reading,
    Request,
    Script,
    Shell,
    Status,
    hookimpl,
)
from anybatch_sge import _control, _directives, _ids, _interpret, _site, _status
from anybatch_sge._accounting import Accounting
from anybatch_sge._submit import Submitter


class GridEngine:
    """Runs batches on Son of Grid Engine and its relatives.

    Args:
        shell: Runs the commands.
        memory_resource: The site's resource for `memory`. By default it is looked for in `qconf -sc`.
        disk_resource: The same, for `disk`.
        gpu_resource: The same, for `gpus`.
        gpu_type_resource: The same, for `gpu_type`.
        parallel_environments: Those to use, the preferred one first. The default is all of them.
        job_shell: What runs the script.
        verify: Whether qsub refuses a request that no queue can ever run.
        accounting: False never calls qacct.
    """

    def __init__(
        self,
        shell: Shell,
        *,
        memory_resource: str | None = None,
        disk_resource: str | None = None,
        gpu_resource: str | None = None,
        gpu_type_resource: str | None = None,
        parallel_environments: list[str] | None = None,
        job_shell: str = "/usr/bin/env",
        verify: bool = True,
        accounting: bool = True,
    ) -> None:
        if parallel_environments is not None and not parallel_environments:
            raise ConfigError(
                'parallel_environments under [backends.sge] must be a list of names, such as ["smp"]'
            )
        resource_names = {
            "memory_resource": memory_resource,
            "disk_resource": disk_resource,
            "gpu_resource": gpu_resource,
            "gpu_type_resource": gpu_type_resource,
        }
        site = _site.Site(shell, resource_names, parallel_environments)
        self._shell = shell
        self._resource_names = resource_names
        self._site = site
        self._submitter = Submitter(shell, site, job_shell=job_shell, verify=verify)
        self._accounting = Accounting(shell, enabled=accounting)

    @hookimpl
    def detect(self) -> bool:
        return _site.is_installed(self._shell)

    @hookimpl
    def capabilities(self) -> Capabilities:
        return _site.capabilities(self._shell)

    @hookimpl
    def read_script(self, script: Script) -> Reading | None:
        return _directives.read(script, self._resource_names)

    @hookimpl
    def interpret(self, request: Request) -> dict[str, Any]:
        return _interpret.interpret(request, self._site, self._resource_names)

    @hookimpl
    def preview(self, batch: Batch) -> str:
        argv = self._submitter.preview(batch)
        self._shell.refuse_forbidden(argv)
        return shlex.join(argv)

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        return self._submitter.submit(batch)

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        job = _status.list_queue(self._shell).find_job(batch.token) or self._accounting.find_job(batch)
        return _ids.element_ids(job, batch) if job else None

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        return _status.statuses(self._shell, handles)

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        return self._accounting.exit_info(handles)

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        _control.cancel(self._shell, handles)

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        _control.control(self._shell, handles, action, value)
