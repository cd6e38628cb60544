"""The hooks: which commands are run, and in what order."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from anybatch import (
    Action,
    AnybatchError,
    Batch,
    Capabilities,
    ConfigError,
    ExitInfo,
    Handle,
    QueueClosedError,
    RejectedError,
    Reply,
    Shell,
    State,
    Status,
    UnreadableError,
    hookimpl,
    unknown_state,
)
from anybatch_sge import _accounting, _answers, _queue, _receipt, _submit
from anybatch_sge._fields import Fields, parse_fields
from anybatch_sge._site import Site

_VERSION = re.compile(r"^(?:SGE|GE|OGS/GE|UGE|AGE|OCS|GCS) [0-9]\S*", re.MULTILINE)
# The cluster's name, and the first master: unlike the acting one, it survives a fail-over.
# The marks set them apart from a login banner, and show that they are whole.
_IDENTIFY = """echo '<site>'
if cd "${SGE_ROOT:-/var/lib/gridengine}/${SGE_CELL:-default}/common" 2>/dev/null; then
    cat cluster_name 2>/dev/null || echo "${SGE_CELL:-default}"
    cat shadow_masters act_qmaster 2>/dev/null | head -n 1
fi
echo '</site>'"""
# What qdel, qhold, qrls and qalter say of a job that has ended, and how they start any other complaint.
_GONE = _answers.own(
    r'(?:denied: )?job "[0-9]+"(?: task "[0-9]+")? does not exist(?: for user\(s\) .*)?',
    r'job "[0-9]+" task id range "\S+" comprises no tasks(?: under user\(s\) .*)?',
    r"The job \S+ of user\(s\) .* does not exist",
    "job [0-9]+ is already in deletion",
)
_COMPLAINT = re.compile(r"(?:denied|error|job rejected|qdel|qhold|qrls|qalter): |ERROR! |alternation of job ")
_FIND_SECONDS = 3.0  # that `find` waits for accounting, while nothing else can be submitted
_CAPABILITIES = Capabilities(
    resources=frozenset(
        {"cpus", "memory", "disk", "gpus", "gpu_type", "nodes", "ranks_per_node", "hosts"}
        | {"time", "queue", "account", "priority"}
    ),
    enforces=frozenset({"time"}),  # under h_vmem, one large allocation merely fails
    controls=frozenset({"hold", "release", "priority"}),
    max_array_size=75_000,
    index_variable="SGE_TASK_ID",
    first_index=1,
    throttle=True,
    ordering=True,
    hosts_command='[ -z "${PE_HOSTFILE-}" ] || cut -d" " -f1 "$PE_HOSTFILE"',
    job_variables=(
        *("SGE_TASK_*", "SGE_O_*", "SGE_STD*_PATH", "SGE_HGR_*", "SGE_JOB_*", "SGE_CWD_PATH", "SGE_BINDING*"),
        *(
            "SGE_ACCOUNT",
            "SGE_ARCH",
            "SGE_BINARY_PATH",
            "SGE_RSH_COMMAND",
            "JOB_ID",
            "JOB_NAME",
            "JOB_SCRIPT",
        ),
        *("NSLOTS", "NHOSTS", "NQUEUES", "PE", "PE_HOSTFILE", "QUEUE", "REQNAME", "REQUEST", "RESTARTED"),
        *("ARC", "TMPDIR", "TMP"),
    ),
)


class GridEngine:
    """Son of Grid Engine and its relatives. The keywords are the keys of `[backends.sge]`."""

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
        names = {
            "memory_resource": memory_resource,
            "disk_resource": disk_resource,
            "gpu_resource": gpu_resource,
            "gpu_type_resource": gpu_type_resource,
        }
        for option, name in (names | {"job_shell": job_shell}).items():
            _require(option, name is None or isinstance(name, str), "a string")
        for option, switch in (("verify", verify), ("accounting", accounting)):
            _require(option, isinstance(switch, bool), "true or false")
        pes = parallel_environments
        listed = pes is None or (isinstance(pes, list) and pes and all(isinstance(pe, str) for pe in pes))
        _require("parallel_environments", bool(listed), 'a list of names, such as ["smp"]')
        self._shell = shell
        self._site = Site(shell, names, pes)
        self._job_shell = job_shell
        self._verify = verify
        self._accounting = accounting

    @hookimpl
    def detect(self) -> bool:
        # Never `qsub -help`: PBS reads that as `-h -e lp` and submits a job.
        return all(map(self._shell.which, ("qconf", "qsub", "qstat"))) and self._version() is not None

    @hookimpl
    def capabilities(self) -> Capabilities:
        reply = self._shell.run(["sh", "-c", _IDENTIFY])
        if not (names := re.search("<site>(.*)</site>", reply.stdout, re.DOTALL)):
            raise reply.unavailable()
        return replace(_CAPABILITIES, site="@".join(names[1].split()), version=self._version())

    @hookimpl
    def preview(self, batch: Batch) -> str:
        return shlex.join(self._qsub_argv(batch, _submit.can_pair(batch), self._verify))

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        pair, verify = _submit.can_pair(batch), self._verify
        reply = self._qsub(batch, pair, verify)
        if pair and _receipt.cannot_pair(reply):  # the parents are only the start of their array
            pair = False
            reply = self._qsub(batch, pair, verify)
        if _receipt.no_suitable_queue(reply):
            # That is also the answer while a site drains its queues, so ask why.
            trial = _answers.answered(
                self._shell.run(_submit.trial_argv(batch), check=False, cwd=batch.folder)
            )
            if reason := _receipt.closed_for(trial):
                raise QueueClosedError(f"Grid Engine has no slot for any such job now: it {reason}")
            if verify and _receipt.lacks_a_default(trial):
                reply = self._qsub(batch, pair, verify=False)
        try:
            return _receipt.parse_ids(reply, batch.size)
        except RejectedError:
            # A wrapper's refusal looks like a failure of the prefix, but then no command gets through.
            unsure = self._shell.prefix and not _receipt.is_from_qsub(reply)
            if unsure and (number := self._list().number_of(batch.token)):
                return _receipt.element_ids(number, batch.size)
            raise

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        number = self._list().number_of(batch.token) or self._ended_number(batch.token)
        return _receipt.element_ids(number, batch.size) if number else None

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        rows, doubts = self._locate(handles)
        if doubts and not rows:  # the answer says nothing of use
            raise next(iter(doubts.values()))
        found = {handle: _queue.status_of(row.letters) for handle, row in rows.items()}
        if behind := [h for h, status in found.items() if status.state is State.HELD and rows[h].has_parents]:
            held = self._list("hu").locate(behind)
            found |= {h: Status(State.PENDING, "waiting for other jobs") for h in behind if h not in held}
        if parked := [handle for handle, status in found.items() if status.parked]:
            errors = self._errors(rows[handle].number for handle in parked)
            for handle in parked:
                number, task = _queue.split_id(handle.id)
                reason = errors.get((number, task or 1), found[handle].reason)
                found[handle] = replace(found[handle], reason=f"{rows[handle].letters}: {reason}")
        return found | {handle: unknown_state("a job without a name") for handle in doubts}

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        records = self._records({handle.token for handle in handles})
        limits = cache(self._queue_limits)
        endings = {
            h: _accounting.ending(records[h.id, h.token], limits)
            for h in handles
            if (h.id, h.token) in records
        }
        return {handle: info for handle, info in endings.items() if info}

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        self._change_ours("qdel", handles)

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        if action not in _CAPABILITIES.controls:
            raise RejectedError("Grid Engine has no command that sends a signal to a job")
        if action != "priority":
            self._change_ours("qhold" if action == "hold" else "qrls", handles)
            return
        queue = self._list()
        ours = queue.locate(handles)
        if doubts := queue.doubts(handle for handle in handles if handle not in ours):
            raise next(iter(doubts.values()))
        numbers = {row.number for row in ours.values()}
        waiting = {row for row in queue.rows if row.number in numbers and "q" in row.letters}
        if sum(len(span) for row in waiting for span in row.tasks) > sum(
            row in waiting for row in ours.values()
        ):
            raise RejectedError(
                "Grid Engine keeps one priority for a whole array: set it for all of its jobs"
            )
        self._change(["qalter", "-p", str(value)], sorted(numbers))

    def _version(self) -> str | None:
        match = _VERSION.search(self._shell.run(["qstat", "-help"], check=False).stdout)
        return match[0] if match else None

    def _qsub_argv(self, batch: Batch, pair: bool, verify: bool) -> list[str]:
        return _submit.qsub_argv(batch, self._site, shell=self._job_shell, verify=verify, pair=pair)

    def _qsub(self, batch: Batch, pair: bool, verify: bool) -> Reply:
        # Run in the batch's folder: a .sge_request where the client happens to be must not count.
        argv = self._qsub_argv(batch, pair, verify)
        return self._shell.run(argv, stdin=_submit.script_for(batch), check=False, cwd=batch.folder)

    def _list(self, states: str = "prs") -> _queue.Queue:
        # qstat itself expands $user. Both filters override those of sge_qstat files.
        argv = ["qstat", "-xml", "-r", "-u", "$user", "-s", states]
        return _queue.parse_queue(self._shell.run(argv, check=False))

    def _locate(
        self, handles: Sequence[Handle]
    ) -> tuple[dict[Handle, _queue.Row], dict[Handle, UnreadableError]]:
        """The rows of these jobs, and an error for each job that may or may not be in the queue."""
        if not handles:
            return {}, {}
        queue = self._list()
        rows = queue.locate(handles)
        return rows, queue.doubts(handle for handle in handles if handle not in rows)

    def _errors(self, numbers: Iterable[str]) -> dict[tuple[str, int], str]:
        errors: dict[tuple[str, int], str] = {}
        for chunk in self._shell.chunks(sorted(set(numbers))):
            errors |= _queue.parse_errors(self._answered(["qstat", "-j", ",".join(chunk)]).stdout)
        return errors

    def _records(self, tokens: set[str], timeout: float | None = None) -> dict[tuple[str, str], Fields]:
        if not (self._accounting and tokens):
            return {}
        argv = ["qacct", "-j", _accounting.name_pattern(tokens)]
        reply = self._shell.run(argv, check=False, env={"TZ": "UTC0"}, timeout=timeout)
        return _accounting.parse_records(reply, tokens)

    def _ended_number(self, token: str) -> str | None:
        try:
            records = self._records({token}, _FIND_SECONDS)
        except AnybatchError:
            return None
        return next((record["jobnumber"] for record in records.values()), None)

    def _queue_limits(self, queue: str) -> Fields:
        """A site that keeps them from its users costs a job only the name of its limit."""
        try:
            return parse_fields(self._answered(["qconf", "-sq", queue]).stdout) if queue else {}
        except (ConfigError, RejectedError):
            return {}

    def _answered(self, argv: list[str]) -> Reply:
        return _answers.answered(self._shell.run(argv, check=False))

    def _change_ours(self, command: str, handles: Sequence[Handle]) -> None:
        """A job that may be a stranger's is left alone, and does not keep the others from their change."""
        rows, doubts = self._locate(handles)
        self._change([command], _queue.id_words(rows))
        if doubts:
            raise next(iter(doubts.values()))

    def _change(self, command: list[str], words: list[str]) -> None:
        for chunk in self._shell.chunks(words):
            reply = self._answered([*command, *chunk])
            if not reply.returncode:
                continue
            if not (reply.stdout or reply.stderr).endswith("\n"):
                raise reply.unavailable()
            lines = _answers.text_of(reply).splitlines()
            complaints = [line for line in lines if _COMPLAINT.match(line) and not _GONE.match(line)]
            # A job that has ended explains the status, so the rest is a login banner or tells of success.
            if complaints or not any(map(_GONE.match, lines)):
                raise RejectedError(
                    f"{command[0]}: {_answers.printable('; '.join(complaints)) or reply.message}"
                )


def _require(option: str, met: bool, shape: str) -> None:
    if not met:
        raise ConfigError(f"{option} under [backends.sge] must be {shape}")
