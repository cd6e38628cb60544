"""The hooks."""

from collections.abc import Mapping, Sequence
from typing import Any

from anybatch import (
    Action,
    Batch,
    Capabilities,
    ConfigError,
    Defaults,
    ExitInfo,
    Handle,
    RejectedError,
    Request,
    Shell,
    Status,
    hookimpl,
)
from anybatch_htcondor import (
    _accounting,
    _control,
    _defaults,
    _description,
    _interpret,
    _site,
    _status,
    _submit,
)
from anybatch_htcondor._description import HOST_VARIABLE, INDEX_VARIABLE

_MAX_CLUSTER_SIZE = 20_000


class HTCondor:
    """Runs batches as clusters of jobs on the schedd that HTCondor's commands talk to.

    Args:
        shell: Runs those commands.
        shared_filesystem: Whether the nodes see the client's files. If not, HTCondor transfers them.
        accounting_group_user: The user to charge, if not the login name.
    """

    def __init__(
        self, shell: Shell, *, shared_filesystem: bool = True, accounting_group_user: str | None = None
    ) -> None:
        user = accounting_group_user
        if user is not None and not _description.ACCOUNTING_NAME.fullmatch(user):
            raise ConfigError(f"htcondor: accounting_group_user takes letters, digits and _.@-, not {user!r}")
        self._shell = shell
        self._shared_filesystem = shared_filesystem
        self._accounting_user = user

    @hookimpl
    def detect(self) -> bool:
        return _site.is_installed(self._shell)

    @hookimpl
    def capabilities(self) -> Capabilities:
        site = _site.read(self._shell)
        return Capabilities(
            resources={"cpus", "memory", "disk", "gpus", "gpu_type", "hosts", "time", "account", "priority"}
            | {"ranks", "ranks_per_node", "cpus_per_rank"},  # all on one machine
            controls={"hold", "release", "priority"},
            max_array_size=_MAX_CLUSTER_SIZE,
            index_variable=INDEX_VARIABLE,
            name_first=True,
            reserved_exit_codes=(),
            throttle=site.allows_factories,
            shared_filesystem=self._shared_filesystem,
            host_variable=HOST_VARIABLE,
            job_variables=(INDEX_VARIABLE, HOST_VARIABLE, *_site.STARTER_VARIABLES),
            inheritance=_site.INHERITANCE,
            site=site.name,
            controller=site.controller,
            version=site.version,
        )

    @hookimpl
    def defaults(self, environment: Mapping[str, str], own: Request, configured: Request) -> Defaults:
        return _defaults.read(environment, own, configured)

    @hookimpl
    def interpret(self, request: Request) -> dict[str, Any]:
        return _interpret.interpret(request)

    @hookimpl
    def preview(self, batch: Batch) -> str:
        return _description.describe(batch, self._accounting_user)

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        return _submit.submit(self._shell, batch, self._accounting_user)

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        return _submit.find(self._shell, batch)

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        return _status.statuses(self._shell, handles)

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        return _accounting.exit_infos(self._shell, handles)

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        _control.cancel(self._shell, handles)

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        if action == "signal":
            raise RejectedError("HTCondor cannot send a signal to a job")
        if action == "priority":
            _control.set_priority(self._shell, handles, int(value or 0))
        elif action == "hold":
            _control.hold(self._shell, handles)
        else:
            _control.release(self._shell, handles)
