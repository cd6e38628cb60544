"""The hooks of the PBS backend."""

import shlex
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from anybatch import (
    Action,
    Batch,
    Capabilities,
    ConfigError,
    ExitInfo,
    Handle,
    Inheritance,
    Reading,
    Request,
    Script,
    Shell,
    Status,
    hookimpl,
)
from anybatch_pbs import _accounting, _control, _directives, _ids, _interpret, _status, _submit
from anybatch_pbs._dialects import PRO
from anybatch_pbs._options import AccountFlag, Options
from anybatch_pbs._site import Site, read_server, recognise
from anybatch_pbs._submit import command, resources

# Not PBS_*: PBS_SERVER, PBS_DEFAULT and PBS_CONF_FILE tell a job that submits jobs where to send them.
_JOB_VARIABLES = (
    *("PBS_JOB*", "PBS_O_*", "PBS_ARRAY*", "PBS_NODE*", "PBS_NUM_*", "PBS_NP", "PBS_QUEUE", "PBS_TASKNUM"),
    *("PBS_VNODENUM", "PBS_MOMPORT", "PBS_ENVIRONMENT", "PBS_WALLTIME", "PBS_GPUFILE", "PBS_MICFILE"),
    *("PBS_ACCOUNT", "PBS_VERSION", "NCPUS"),
)
# Pro signals the deepest process first, so a command can exit with 0 before its script knows.
_PRO_SIGNAL_DELAY = timedelta(seconds=0.25)


class PBS:
    """PBS Pro, OpenPBS and Torque. The keywords describe a Pro site; Torque needs none.

    Args:
        gpu_resource: The resource that counts GPUs.
        gpu_type_resource: The one that names their model. Without it `gpu_type` is refused.
        disk_resource: The one for scratch space. Without it `disk` is refused.
        job_wide_resources: Ask with `-l ncpus=` and `-l mem=`, at a site that refuses `-l select`.
        account_flag: The option that takes `account`: `-A`, `-P` or `-W group_list`.
    """

    def __init__(
        self,
        shell: Shell,
        *,
        gpu_resource: str = "ngpus",
        gpu_type_resource: str | None = None,
        disk_resource: str | None = None,
        job_wide_resources: bool = False,
        account_flag: AccountFlag = "-A",
    ) -> None:
        self._shell = shell
        self._options = Options(
            gpu_resource=gpu_resource,
            gpu_type_resource=gpu_type_resource,
            disk_resource=disk_resource,
            job_wide_resources=job_wide_resources,
            account_flag=account_flag,
        )
        self._cached_site: Site | None = None

    def _site(self) -> Site:
        """Return which PBS this is. The first call asks `qstat`."""
        if self._cached_site is None:
            self._cached_site = recognise(self._shell)
        return self._cached_site

    @hookimpl
    def detect(self) -> bool:
        # Never probe qsub: it reads -help as -h -e lp, and submits a held job.
        try:
            if not (self._shell.which("qstat") and self._shell.which("qsub")):
                return False
            self._site()
        except ConfigError:  # another scheduler's qstat
            return False
        return True

    @hookimpl
    def capabilities(self) -> Capabilities:
        site = self._site()
        server = read_server(site)
        return Capabilities(
            resources=resources.supported_fields(site.dialect, self._options),
            # Memory only where the site has set that up. Without history PBS never says why a job ended.
            enforces=frozenset({"time"} if server.keeps_history else ()),
            max_array_size=server.max_array_size,
            index_variable=site.dialect.index_variable,
            name_first=site.dialect is PRO,  # Torque's qstat shows the end of a long name
            reserved_exit_codes=frozenset(range(128, 256)),  # which stand for signals
            throttle=site.can_throttle,
            ordering=True,
            hosts_command='uniq "$PBS_NODEFILE"',
            slots_command='cat "$PBS_NODEFILE"',
            job_variables=_JOB_VARIABLES,
            inheritance=Inheritance(
                copies_variables=False,
                default_variables=("OMP_NUM_THREADS",),  # Pro sets it to `ncpus`
                id_variable="PBS_JOBID",
                folder_variable="PBS_O_WORKDIR",
                # PBS_JOBID names the element. With the job's own index, the array's id would name a sibling.
                array_variables={site.dialect.index_variable: "index", "PBS_ARRAY_ID": "id"},
            ),
            signal_delay=_PRO_SIGNAL_DELAY if site.dialect is PRO else None,
            site=server.name,
            # A server is named after its host, which tells two apart unless it is this.
            controller="localhost" if server.name.partition(".")[0] == "localhost" else None,
            version=f"{site.dialect.name} {site.version}",
        )

    @hookimpl
    def read_script(self, script: Script) -> Reading | None:
        return _directives.read(script, self._options)

    @hookimpl
    def interpret(self, request: Request) -> dict[str, Any]:
        return _interpret.interpret(request, self._options)

    @hookimpl
    def preview(self, batch: Batch) -> str:
        parents = _ids.whole_jobs(handle.id for handle in batch.after)
        dialect = self._site().dialect
        argv = command.argv(batch, dialect, self._options, parents)
        command.refuse_forbidden(self._shell, argv, dialect)
        return shlex.join(argv)

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        return _submit.submit(self._site(), self._options, batch)

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        return _submit.find(self._site(), batch)

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        return _status.statuses(self._site(), handles)

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        return _accounting.exit_infos(self._site(), handles)

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        _control.cancel(self._site(), handles)

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        if action == "hold":
            _control.hold(self._site(), handles)
        elif action == "release":
            _control.release(self._site(), handles)
        elif action == "signal":
            _control.send_signal(self._site(), handles, str(value))
        else:
            _control.set_priority(self._site(), handles, value)
