"""The hooks."""

import functools
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from pathlib import Path

from anybatch import (
    Action,
    Batch,
    Capabilities,
    ConfigError,
    ExitInfo,
    Handle,
    QueueFullError,
    RejectedError,
    Reply,
    Shell,
    State,
    Status,
    UnavailableError,
    hookimpl,
)
from anybatch_pbs import dialects, documents, ids, meaning, refusals, request, script
from anybatch_pbs.dialects import PRO, TORQUE, Dialect
from anybatch_pbs.listing import MOST_IDS, Listing
from anybatch_pbs.meaning import Job
from anybatch_pbs.options import Options

_RESOURCES = frozenset(
    {"cpus", "memory", "gpus", "nodes", "ranks_per_node", "time", "queue", "account", "priority"}
)
# Not PBS_*: PBS_SERVER, PBS_DEFAULT and PBS_CONF_FILE tell a job that submits jobs where to send them.
_JOB_VARIABLES = (
    *("PBS_JOB*", "PBS_O_*", "PBS_ARRAY*", "PBS_NODE*", "PBS_NUM_*", "PBS_NP", "PBS_QUEUE", "PBS_TASKNUM"),
    *("PBS_VNODENUM", "PBS_MOMPORT", "PBS_ENVIRONMENT", "PBS_WALLTIME", "PBS_GPUFILE", "PBS_MICFILE"),
    *("PBS_ACCOUNT", "PBS_VERSION", "NCPUS"),
)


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
        account_flag: str = "-A",
    ) -> None:
        self._shell = shell
        self._options = Options(
            gpu_resource=gpu_resource,
            gpu_type_resource=gpu_type_resource,
            disk_resource=disk_resource,
            job_wide_resources=job_wide_resources,
            account_flag=account_flag,
        )
        self._has_banner = False

    @functools.cached_property
    def _installed(self) -> tuple[Dialect, str]:
        reply = self._shell.run(["qstat", "--version"], check=False)
        self._has_banner = dialects.has_banner(reply.stdout)
        if found := dialects.recognise(reply.stdout) or dialects.recognise(reply.stderr):
            return found
        # ssh's own failure, or an answer that is empty or cut off.
        if reply.returncode == 255 or not (reply.stderr + reply.stdout).endswith("\n"):
            raise refusals.of_query(reply)
        raise ConfigError(
            "the qstat on PATH is not that of PBS Pro, OpenPBS or Torque: put theirs first, "
            f"or set path under [scheduler.commands.qstat]. It says: {reply.message[:200]}"
        )

    @property
    def _dialect(self) -> Dialect:
        return self._installed[0]

    @hookimpl
    def detect(self) -> bool:
        # Never probe qsub: it reads -help as -h -e lp, and submits a held job.
        try:
            return self._shell.which("qstat") and self._shell.which("qsub") and bool(self._installed)
        except ConfigError:
            return False

    @hookimpl
    def capabilities(self) -> Capabilities:
        dialect, version = self._installed
        reply = self._query(["qstat", "-B", "-f"])
        server = re.search(r"^Server: (\S+)\n    \w+ = ", reply.stdout, re.MULTILINE)
        if not server or "\n\n" not in reply.stdout[server.end() :]:  # a blank line ends the settings
            raise refusals.of_query(reply)
        settings = documents.attributes_of(reply.stdout[server.start() :])
        optional = {
            "gpu_type": dialect is TORQUE or self._options.gpu_type_resource,
            "disk": dialect is PRO and self._options.disk_resource,
            "hosts": dialect is TORQUE or not self._options.job_wide_resources,
        }
        return Capabilities(
            resources=_RESOURCES | {name for name, offered in optional.items() if offered},
            # Memory only where the site has set that up. Without history PBS never says why a job ended.
            enforces=frozenset({"time"} if dialects.keeps_history(dialect, settings) else ()),
            max_array_size=dialects.largest_array(dialect, settings),
            index_variable=dialect.index_variable,
            throttle=dialects.can_throttle(dialect, version),
            ordering=True,
            hosts_command='uniq "$PBS_NODEFILE"',
            job_variables=_JOB_VARIABLES,
            # Pro signals the deepest process first, so a command can exit with 0 before its script knows.
            signal_delay=timedelta(seconds=0.25) if dialect is PRO else None,
            site=server[1],
            version=f"{'PBS' if dialect is PRO else 'Torque'} {version}",
        )

    @hookimpl
    def preview(self, batch: Batch) -> str:
        parents = list(dict.fromkeys(ids.whole(handle.id) for handle in batch.after))
        return shlex.join(request.qsub(batch, self._dialect, self._options, parents))

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        # For a parent that has ended, Torque refuses the child, and Pro may accept it and then drop it.
        listing = self._list(handle.id for handle in batch.after)
        waits = list(dict.fromkeys(ids.whole(job.id) for job in listing.live(batch.after).values()))
        if len(list(self._shell.chunks(waits))) > 1:  # Torque reads 64 KB of them
            raise QueueFullError(
                f"one PBS job cannot wait for {len(waits)} others: it is sent when fewer remain"
            )
        argv = request.qsub(batch, self._dialect, self._options, waits)
        # From the root folder, because Pro copies the folder's name into its JSON and spoils that.
        reply = self._shell.run(argv, stdin=script.text(batch), check=False, cwd=Path("/"))
        if found := self._elements(reply, batch):
            return found
        raise refusals.of_submit(reply, self._dialect, self._shell.prefix)

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        if self._dialect is PRO:
            reply = self._shell.run(["qselect", "-x", "-N", batch.name], check=False)
            if refusals.NO_HISTORY in reply.stderr:
                reply = self._query(["qselect", "-N", batch.name])
            elif reply.returncode:
                raise refusals.of_query(reply)
            return self._selected(reply, batch)
        # Torque knows an array only by its elements' names. The first is made first, the last ends last.
        for suffix in ("-0", f"-{batch.size - 1}") if batch.size > 1 else ("",):
            if found := self._selected(self._query(["qselect", "-N", batch.name + suffix]), batch):
                return found
        return None

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        listing = self._list(handle.id for handle in handles)
        jobs = {handle: job for handle in handles if (job := listing.get(handle))}
        found = {
            handle: status for handle, job in jobs.items() if (status := meaning.status(job, self._dialect))
        }
        return found | self._stranded(jobs, listing)

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        listing = self._list(handle.id for handle in handles)
        jobs = {handle: job for handle in handles if (job := listing.get(handle))}
        return {handle: end for handle, job in jobs.items() if (end := meaning.exit_info(job, self._dialect))}

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        listing, jobs = self._open(handles)
        self._act(["qdel"], _fewest(jobs, listing, lambda job: not job.ended))

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        if action == "signal":
            self._signal(handles, str(value))
            return
        argv = {"hold": ["qhold"], "release": ["qrls"]}.get(action) or [
            "qalter",
            "-p",
            request.priority(value),
        ]
        listing, jobs = self._open(handles)
        # Only jobs that wait: a hold would checkpoint a running job, where a site has that.
        waiting = [job for job in jobs if job.waiting]
        if self._dialect is TORQUE:
            self._act(argv, [job.id for job in waiting])
            return
        targets = _fewest(waiting, listing, lambda job: job.waiting)
        if lone := next((job for job in targets if ids.whole(job) != job), None):
            if listing.in_doubt(lone):
                raise UnavailableError(f"qstat does not list {ids.whole(lone)} yet: try again in a minute")
            raise RejectedError(
                f"PBS cannot {action.replace('priority', 'reorder')} {lone} apart from the rest of its "
                "array: name the whole group"
            )
        self._act(argv, targets)

    def _signal(self, handles: Sequence[Handle], name: str) -> None:
        live = self._list(handle.id for handle in handles).live(handles)
        if name in script.RELAYED:
            for path in map(script.signal_file, live):
                try:
                    path.write_text(f"{name}\n")
                except OSError as error:
                    raise ConfigError(f"cannot write {path} to send the signal: {error.strerror}") from None
            name = script.BELL
        self._act(["qsig", "-s", f"SIG{name}"], [handle.id for handle in live])

    def _elements(self, reply: Reply, batch: Batch) -> list[str] | None:
        """The id of each element, from the ids that a command printed for the batch."""
        printed = [job for job in ids.printed(reply.stdout) if ids.in_array(job) == (batch.size > 1)]
        found = {ids.whole(job) for job in printed if ids.names_server(job)}
        if len(found) != 1:
            # Some sites' ids are bare numbers. Only the job's name tells those from a line of a banner.
            listing = self._list(map(ids.key, printed))
            found = {
                ids.whole(job)
                for job in printed
                for listed in listing.family(job)
                if listed["job_name"].startswith(batch.token)
            }
        return [ids.element(min(found), index) for index in range(batch.size)] if found else None

    def _selected(self, reply: Reply, batch: Batch) -> list[str] | None:
        """What `qselect` found. Only silence, or a login banner, means that there is no such job."""
        found = self._elements(reply, batch)
        only_banner = self._has_banner and reply.stdout.endswith("\n")
        if not found and reply.stdout.strip() and not only_banner:
            raise reply.unavailable()
        return found

    def _query(self, argv: list[str]) -> Reply:
        reply = self._shell.run(argv, check=False)
        if reply.returncode:
            raise refusals.of_query(reply)
        return reply

    def _list(self, jobs: Iterable[str]) -> Listing:
        return Listing(self._shell, self._dialect, jobs)

    def _open(self, handles: Sequence[Handle]) -> tuple[Listing, list[Job]]:
        """The jobs to act on: those that are ours and have not ended."""
        listing = self._list(handle.id for handle in handles)
        jobs = list(listing.live(handles).values())
        if array := next(filter(listing.unfinished, {ids.whole(job.id) for job in jobs}), None):
            raise UnavailableError(f"Torque is still making the elements of {array}: try again in a moment")
        return listing, jobs

    def _stranded(self, jobs: dict[Handle, Job], listing: Listing) -> dict[Handle, Status]:
        """Jobs that are held for a parent that has ended. Pro leaves them so if it was deleted unstarted."""
        awaited = dict.fromkeys(parent for job in jobs.values() for parent in job.awaited)
        try:
            others = self._list(parent for parent in awaited if not listing.family(parent))
        except (UnavailableError, ConfigError):  # `native` may name a parent that we are not allowed to see
            return {}
        gone = {
            parent
            for parent in awaited
            if all(job.ended for job in listing.family(parent) or others.family(parent))
            and not others.in_doubt(parent)
        }
        suspects = [handle for handle, job in jobs.items() if gone.intersection(job.awaited)]
        # A parent may have ended since its child was listed, so look at the child once more.
        again = self._list(handle.id for handle in suspects)
        return {
            handle: Status(State.SKIPPED, f"PBS holds it for {min(ended)}, which has ended", parked=True)
            for handle in suspects
            if (job := again.get(handle)) and (ended := gone.intersection(job.awaited))
        }

    def _act(self, argv: list[str], jobs: Iterable[str]) -> None:
        """Act on all jobs that PBS will act on, and then raise the first refusal."""
        refusal = None
        for chunk in self._shell.chunks(jobs, MOST_IDS):
            error = refusals.of_action(self._shell.run([*argv, *chunk], check=False))
            if isinstance(error, UnavailableError | ConfigError):
                raise error
            refusal = refusal or error
        if refusal:
            raise refusal


def _fewest(jobs: list[Job], listing: Listing, affected: Callable[[Job], bool]) -> list[str]:
    """These jobs' ids, with an array's in place of its elements where that affects no other element."""
    chosen: dict[str, list[str]] = {}
    for job in jobs:
        chosen.setdefault(ids.whole(job.id), []).append(job.id)
    targets = []
    for whole, members in chosen.items():
        others = {job.id for job in listing.family(whole) if affected(job)}.difference(members)
        targets += members if others or listing.in_doubt(whole) else [whole]
    return targets
