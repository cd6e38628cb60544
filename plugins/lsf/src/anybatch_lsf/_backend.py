"""The hooks of the LSF backend."""

import contextlib
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from anybatch import (
    Action,
    Batch,
    Capabilities,
    Defaults,
    ExitInfo,
    Handle,
    Inheritance,
    Reading,
    Request,
    Script,
    Shell,
    Status,
    UnavailableError,
    hookimpl,
)
from anybatch_lsf import _accounting, _control, _defaults, _directives, _interpret, _site, _status, _submit
from anybatch_lsf._cluster import Cluster
from anybatch_lsf._options import Options
from anybatch_lsf._submit import command, resources

# blaunch and mpirun need the node's own LSF folders, and not those of the submit host.
_NODE_VARIABLES = ("LSF_ENVDIR", "LSF_BINDIR", "LSF_LIBDIR", "LSF_SERVERDIR")
# LSB_MCPU_HOSTS is "host slots host slots ...". The `%.0s` drops every second word.
_PRINT_HOSTS = r"printf '%s\n%.0s' $LSB_MCPU_HOSTS"
_PRINT_SLOTS = """\
set -- $LSB_MCPU_HOSTS
while (($# > 1)); do
    for ((slot = 0; slot < $2; slot++)); do echo "$1"; done
    shift 2
done"""


class LSF:
    """IBM LSF 9 and 10, Volclava and OpenLava.

    Args:
        shell: Runs the commands.
        memory_unit: The cluster's `LSF_UNIT_FOR_LIMITS`, in place of what `lsf.conf` says.
        reserve_per_slot: Whether `rusage` counts for each slot, in place of what `bparams` says.
        limit_per_slot: Whether the site multiplies `-M` by the slots on a host.
        gpu_resource: Ask for GPUs as this resource in `rusage`, and not with `-gpu`.
        gpus_per_slot: Whether that resource counts for each slot, and not for each node.
        select_memory: Also ask for memory in `select[mem>N]`, for an esub that demands it.
        history_files: How many event files `bhist` searches. With 0 it is not used.
    """

    def __init__(
        self,
        shell: Shell,
        *,
        memory_unit: str | None = None,
        reserve_per_slot: bool | None = None,
        limit_per_slot: bool = False,
        gpu_resource: str | None = None,
        gpus_per_slot: bool | None = None,
        select_memory: bool = False,
        history_files: int = 10,
    ) -> None:
        options = Options(
            memory_unit=memory_unit,
            reserve_per_slot=reserve_per_slot,
            limit_per_slot=limit_per_slot,
            gpu_resource=gpu_resource,
            gpus_per_slot=gpus_per_slot,
            select_memory=select_memory,
            history_files=history_files,
        )
        self._cluster = Cluster(shell, options)

    @hookimpl
    def detect(self) -> bool:
        # Slurm has a bsub and a bjobs among its wrappers, but no bparams.
        return all(self._cluster.shell.which(program) for program in ("bsub", "bparams"))

    @hookimpl
    def capabilities(self) -> Capabilities:
        site = self._cluster.read_site()
        fields = resources.supported_fields(site, self._cluster.options)
        controls: set[Action] = {"hold", "release", "signal"}
        if "priority" in fields:
            controls.add("priority")
        return Capabilities(
            resources=fields,
            enforces=site.reported_limits,
            controls=frozenset(controls),
            max_array_size=site.max_array_size,
            index_variable="LSB_JOBINDEX",
            first_index=1,
            # The token stays first, since Volclava's bjobs shows only the end of a long name. All exit codes
            # from 64 on stay reserved, since each queue may requeue on codes of its own.
            throttle=True,
            ordering=True,
            hosts_command=_PRINT_HOSTS,
            slots_command=_PRINT_SLOTS,
            job_variables=(*command.JOB_VARIABLES, *_NODE_VARIABLES),
            inheritance=Inheritance(
                # Behind a prefix, bsub copies the far side's login.
                default_variables=("*",) if self._cluster.shell.prefix else (),
                id_variable="LSB_JOBID",
                folder_variable="LS_SUBCWD",
                array_variables={
                    "LSB_JOBINDEX": "index",
                    "LSB_JOBINDEX_END": "last",
                    "LSB_JOBINDEX_STEP": "step",
                },
                elements_share_id=True,
            ),
            site=site.cluster_name,
            controller=_site.controller(self._cluster.shell),
            version=site.product,
        )

    @hookimpl
    def defaults(self, environment: Mapping[str, str], own: Request, configured: Request) -> Defaults:
        return _defaults.read(environment, own, configured)

    @hookimpl
    def read_script(self, script: Script) -> Reading | None:
        return _directives.read(script, self._cluster.options)

    @hookimpl
    def interpret(self, request: Request) -> dict[str, Any]:
        if not request.native:
            return {}
        site = None
        with contextlib.suppress(UnavailableError):
            site = self._cluster.site
        return _interpret.interpret(request, site, self._cluster.options)

    @hookimpl
    def preview(self, batch: Batch) -> str:
        site, options = self._cluster.site, self._cluster.options
        argv = command.argv(batch, site, options, batch.after, paired=batch.paired)
        self._cluster.shell.refuse_forbidden(argv)
        return shlex.join(argv)

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        return _submit.submit(self._cluster, batch)

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        return _submit.find(self._cluster, batch)

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        return _status.statuses(self._cluster, handles)

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        _control.cancel(self._cluster, handles)

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        if action == "hold":
            _control.hold(self._cluster, handles)
        elif action == "release":
            _control.release(self._cluster, handles)
        elif action == "signal":
            _control.send_signal(self._cluster, handles, str(value))
        else:
            _control.set_priority(self._cluster, handles, int(value or 0))

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        return _accounting.exit_infos(self._cluster, handles)
