"""The hooks. Each hands its work to the module for that job."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from anybatch import (
    Action,
    Batch,
    Capabilities,
    ConfigError,
    Defaults,
    ExitInfo,
    Handle,
    Reading,
    Request,
    Script,
    Shell,
    Status,
    hookimpl,
)
from anybatch_slurm import _control, _defaults, _ids, _interpret, _site, _site_variables, _status, _submit
from anybatch_slurm._accounting import Accounting
from anybatch_slurm._commands import Commands
from anybatch_slurm._script import reading


class Slurm:
    """Runs batches through sbatch, squeue, sacct, scancel and scontrol.

    Args:
        shell: Runs the commands.
        cluster: The cluster to use, where several share a database.
        memory_flag: `"--mem"`, or `"--mem-per-cpu"` for sites that refuse it.
        accounting: False never calls sacct.
        sbatch_variables: Environment variables that a site's wrapper or filter for sbatch reads.
    """

    def __init__(
        self,
        shell: Shell,
        *,
        cluster: str | None = None,
        memory_flag: Literal["--mem", "--mem-per-cpu"] = "--mem",
        accounting: bool = True,
        sbatch_variables: Sequence[str] = (),
    ) -> None:
        if cluster is not None and (cluster == "all" or not re.fullmatch(r"[\w.-]+", cluster)):
            raise ConfigError(f"[backends.slurm] cluster must name one cluster, not {cluster!r}")
        if not all(name.isascii() and name.isidentifier() for name in sbatch_variables):
            raise ConfigError(
                '[backends.slurm] sbatch_variables is a list of names, such as ["PROJECT"], '
                f"not {sbatch_variables!r}"
            )
        self._commands = Commands(shell, cluster)
        self._accounting = Accounting(self._commands, enabled=accounting)
        self._memory_flag = memory_flag
        self._sbatch_variables = sbatch_variables

    @hookimpl
    def detect(self) -> bool:
        return _site.is_installed(self._commands.shell)

    @hookimpl
    def capabilities(self) -> Capabilities:
        return _site.capabilities(self._commands)

    @hookimpl
    def defaults(self, environment: Mapping[str, str], own: Request, configured: Request) -> Defaults:
        _defaults.refuse_impossible(self._commands, environment)
        return _site_variables.record(self._sbatch_variables, environment, own, configured)

    @hookimpl
    def interpret(self, request: Request) -> dict[str, Any]:
        return _interpret.interpret(_site_variables.without_recorded(request))

    @hookimpl
    def read_script(self, script: Script) -> Reading | None:
        return reading.read(script, self._commands.cluster, self._memory_flag)

    @hookimpl
    def preview(self, batch: Batch) -> str:
        batch, variables = _site_variables.recorded(self._sbatch_variables, batch)
        settings = [variable for variable in variables if "=" in variable]
        shell = self._commands.shell
        argv = self._commands.argv("sbatch", *_submit.allowed_flags(shell, batch, self._memory_flag))
        shell.refuse_forbidden(argv)
        return shlex.join(["env", *settings, *argv] if settings else argv)

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        batch, variables = _site_variables.recorded(self._sbatch_variables, batch)
        return _submit.submit(self._commands, batch, self._memory_flag, variables)

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        job = _status.find_job(self._commands, batch) or self._accounting.find_job(batch)
        return _ids.element_ids(job, batch.size, batch.indices) if job else None

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        return _status.statuses(self._commands, handles)

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        return self._accounting.exit_info(handles)

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        _control.cancel(self._commands, handles)

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        _control.control(self._commands, handles, action, value)
