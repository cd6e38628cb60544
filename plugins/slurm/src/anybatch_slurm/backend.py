"""The hooks: which of Slurm's commands to run, and what their failures mean."""

import contextlib
import functools
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import fields, replace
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
    Resources,
    Shell,
    State,
    Status,
    UnavailableError,
    hookimpl,
)
from anybatch_slurm import conf, ids, logs, rows, sbatch
from anybatch_slurm.rows import Row

# Whole lists of tasks, and times that need no zone.
FORMATS = {"SLURM_BITSTR_LEN": "0", "SLURM_TIME_FORMAT": "%s"}
# Variables that would change a request, hide a job, or make scancel do nothing.
DISTURBING = (
    *("SBATCH_*", "SQUEUE_*", "SACCT_*", "SCANCEL_*", "SCONTROL_*", "SINFO_*"),
    *("SLURM_CLUSTERS", "SLURM_HINT", "SLURM_HOSTFILE"),
)
JOB_VARIABLES = ("SLURM_*", "SLURMD_*", "SBATCH_*", "SRUN_*")
NO_ANSWER = re.compile(
    r"timed out|Unable to contact|Zero Bytes|Connection re|Communication \w+ failure|Message \w+ failure"
    r"|Broken pipe|Transport endpoint|Unexpected (message|missing socket)|Insane message|standby mode"
    r"|authentication (error|credential)|munge|configuration source|I/O error|persistent connection"
    r"|problem talking to the database|can't be reached now|backoff|try again|Interrupted system call",
    re.IGNORECASE,
)
QUEUE_FULL = re.compile(r"(Max|Grp)Submit|temporarily (unavailable|unable)|job queue full|MaxJobCount")
# A job has ended or started since our query. scontrol then also lists the tasks that gave no trouble.
TOO_LATE = re.compile(r"already (finished|complet)|Invalid job id|no longer pending|: (No error|Success)$")
# When the controller's job table is full, sbatch says so and keeps trying for two minutes.
RETRYING = "sleeping and retrying"
# Up to this many, accounting is asked about single tasks instead of their whole arrays.
MOST_TASKS = 200

WAITING = (State.PENDING, State.HELD)
STARTED = (State.RUNNING, State.SUSPENDED)
SUSPECT = (State.FAILED, State.CANCELLED)


class Slurm:
    """Runs batches through sbatch, squeue, sacct, scancel and scontrol.

    Args:
        shell: Runs the commands.
        cluster: The cluster to use, where several share a database.
        memory_flag: `"--mem"`, or `"--mem-per-cpu"` for sites that refuse it.
        accounting: False never calls sacct.
    """

    def __init__(
        self, shell: Shell, *, cluster: str | None = None, memory_flag: str = "--mem", accounting: bool = True
    ) -> None:
        if cluster is not None and not (
            isinstance(cluster, str) and re.fullmatch(r"(?!all$)[\w.-]+", cluster)
        ):
            raise ConfigError(f"[backends.slurm] cluster must name one cluster, not {cluster!r}")
        if memory_flag not in ("--mem", "--mem-per-cpu"):
            raise ConfigError(
                f'[backends.slurm] memory_flag is "--mem" or "--mem-per-cpu", not {memory_flag!r}'
            )
        if not isinstance(accounting, bool):
            raise ConfigError(f"[backends.slurm] accounting is true or false, not {accounting!r}")
        self._shell = shell
        self._cluster = [f"--clusters={cluster}"] if cluster else []
        self._memory_flag = memory_flag
        self._accounting = accounting

    @hookimpl
    def detect(self) -> bool:
        return self._shell.which("sbatch") and self._shell.which("squeue")

    @hookimpl
    def capabilities(self) -> Capabilities:
        settings = {} if self._shell.prefix else conf.read()
        here = f"--clusters={settings.get('clustername')}"
        if "clustername" not in settings or any(flag.lower() != here for flag in self._cluster):
            reply = self._run("scontrol", "show", "config")
            settings = conf.parse(reply.stdout)
            if "known by database" in reply.stderr:
                raise ConfigError(f"[backends.slurm] cluster is wrong: {reply.message}")
            if "clustername" not in settings:
                raise reply.unavailable()
        version = (
            settings.get("slurm_version") or self._shell.run(["sbatch", "--version"], check=False).stdout
        )
        return Capabilities(
            resources=frozenset(field.name for field in fields(Resources)),
            max_array_size=conf.max_array_size(settings),
            index_variable="SLURM_ARRAY_TASK_ID",
            throttle=True,
            ordering=True,
            host_variable="SLURMD_NODENAME",
            hosts_command='scontrol show hostnames "$SLURM_JOB_NODELIST" || echo "$SLURM_JOB_NODELIST"',
            job_variables=JOB_VARIABLES,
            site=settings["clustername"],
            version=version.strip().rpartition(" ")[2] or None,
        )

    @hookimpl
    def preview(self, batch: Batch) -> str:
        return shlex.join(["sbatch", *self._cluster, *sbatch.flags(batch, self._memory_flag)])

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        flags = sbatch.flags(batch, self._memory_flag)
        _write(batch.folder / sbatch.ENVIRONMENT_FILE, sbatch.environment(batch.resources))
        if sbatch.chooses_hosts(batch.resources):
            excluded = batch.folder / sbatch.EXCLUDED_FILE
            if others := self._other_nodes(batch.resources.hosts):
                _write(excluded, others)
            else:  # sbatch refuses an empty list
                flags.remove(f"--exclude={excluded}")
        reply = self._run("sbatch", *flags, stdin=logs.noting_start(batch.script), give_up=RETRYING)
        # A site's wrapper, or a far shell's start-up file, may print a banner. If that holds a number
        # too, or the answer was cut off, `find` has to give the id.
        jobs = re.findall(r"^(\d+)(?:;\S*)?\r?(\n|\Z)", reply.stdout, re.MULTILINE | re.ASCII)
        if reply.returncode and (not jobs or "sbatch:" in reply.stderr):
            raise self._failure(reply)
        if reply.returncode or len(jobs) != 1 or not jobs[0][1]:
            raise reply.unavailable()
        return ids.elements(jobs[0][0], batch.size)

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        named, tokens = f"--name={batch.name}", {batch.token}
        found = self._squeue([named], tokens)
        # A job that the controller has forgotten is over, so nothing need wait for accounting to return.
        with contextlib.suppress(UnavailableError):
            found = found or self._sacct([named, "--allocations", "--starttime=now-7days"], tokens)
        return ids.elements(found[0].job, batch.size) if found else None

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        read_log = functools.cache(logs.read)
        return {
            handle: logs.OVER_MEMORY if _killed_for_memory(handle, row.info, read_log) else row.status
            for handle, row in rows.pairs(self._queue(handles), handles)
        }

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        listed = rows.match(self._queue(handles), handles)
        ended = [handle for handle in handles if handle not in listed or listed[handle].info.state.ended]
        try:
            history, outage = self._history(ended, listed), None
        except UnavailableError as error:
            history, outage = [], error
        accounted, arrays = rows.match(history, ended), {(row.job, row.token) for row in history}
        read_log = functools.cache(logs.read)
        infos = {}
        for handle in ended:
            now, past = (found[handle].info if handle in found else None for found in (listed, accounted))
            if past and not past.state.ended:
                if now and now.exit_code is not None and now.state in (State.SUCCEEDED, State.FAILED):
                    continue  # it left a record, and accounting is about to have its usage
                past = None
            # The controller has the true exit code, and accounting has the usage and the steps.
            if info := now or past:
                info = replace(info, usage=(past or info).usage)
                if (past or info).state is State.OUT_OF_MEMORY or _killed_for_memory(handle, info, read_log):
                    info = replace(info, state=State.OUT_OF_MEMORY, reason=logs.OVER_MEMORY.reason)
                infos[handle] = info
            elif (task := ids.task_of(handle)) in (started := read_log(handle.folder)):
                if cause := started[task]:
                    infos[handle] = ExitInfo(cause.state, reason=cause.reason)
            elif handle not in accounted and (ids.job_of(handle), handle.token) in arrays:
                # Cancelling a waiting task only strikes it from its array's list.
                infos[handle] = ExitInfo(State.CANCELLED, reason="CANCELLED")
        if outage and not infos:
            raise outage
        return infos

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        queue = self._queue(handles)
        for chunk in _targets(queue, handles, *WAITING, *STARTED):
            self._change("scancel", *chunk)

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        targets = functools.partial(_targets, self._queue(handles), handles)
        if action == "signal":
            for chunk in targets(*STARTED):
                self._change("scancel", "--batch", f"--signal={value}", *chunk)
            return
        if action == "priority":
            for chunk in targets(*WAITING):
                self._change("scontrol", "update", f"JobId={','.join(chunk)}", f"Nice={-int(value or 0)}")
        # A new nice value leaves a held job beyond the reach of `release`, until it is held again.
        for chunk in targets(State.PENDING if action == "hold" else State.HELD):
            self._change("scontrol", "release" if action == "release" else "uhold", ",".join(chunk))

    def _run(self, program: str, *words: str, stdin: str = "", give_up: str | None = None) -> Reply:
        argv = [program, *self._cluster, *words]
        return self._shell.run(argv, stdin=stdin, check=False, env=FORMATS, unset=DISTURBING, give_up=give_up)

    def _failure(self, reply: Reply) -> Exception:
        """A refusal, unless the words are of a broken connection, ours or the prefix's."""
        prefix_failed = (
            self._shell.prefix and reply.returncode == 255 and f"{reply.argv[0]}:" not in reply.stderr
        )
        if prefix_failed or not reply.message or NO_ANSWER.search(reply.stderr):
            return reply.unavailable()
        full = reply.argv[0] == "sbatch" and QUEUE_FULL.search(reply.stderr)
        return (QueueFullError if full else RejectedError)(reply.message)

    def _change(self, program: str, *words: str) -> None:
        reply = self._run(program, *words)
        lines = reply.stderr.splitlines()
        if reply.returncode and not (lines and all(map(TOO_LATE.search, lines))):
            raise self._failure(reply)

    def _queue(self, handles: Sequence[Handle]) -> list[Row]:
        """The controller sends all of the user's jobs anyway, so a long list is left out."""
        chunks = list(Shell.chunks(dict.fromkeys(map(ids.job_of, handles))))
        selection = [f"--jobs={','.join(chunks[0])}"] if len(chunks) == 1 else []
        tokens = {handle.token for handle in handles}
        queue = self._squeue(selection, tokens) if handles else []
        return self._squeue([*selection, "--array"], tokens) if any(map(rows.is_mixed, queue)) else queue

    def _squeue(self, selection: list[str], tokens: Collection[str]) -> list[Row]:
        options = ["--me", "--all", "--states=all", f"--Format={rows.QUEUE_FORMAT}"]
        reply = self._run("squeue", *options, *selection)
        return [] if "Invalid job id specified" in reply.stderr else _read(reply, rows.parse_queue, tokens)

    def _sacct(self, selection: list[str], tokens: Collection[str]) -> list[Row]:
        if not self._accounting:
            return []
        options = ["--parsable2", "--noconvert", "--duplicates", f"--format={rows.ACCOUNTING_FORMAT}"]
        try:
            reply = self._run("sacct", *options, *selection)
        except ConfigError:  # sites without accounting need not install sacct
            return []
        return [] if "storage is disabled" in reply.stderr else _read(reply, rows.parse_accounting, tokens)

    def _history(self, handles: Sequence[Handle], listed: Collection[Handle]) -> list[Row]:
        def ask(names: Iterable[str]) -> list[Row]:
            selections = ([f"--jobs={','.join(chunk)}"] for chunk in Shell.chunks(dict.fromkeys(names)))
            return [row for selection in selections for row in self._sacct(selection, tokens)]

        tokens = {handle.token for handle in handles}
        if len(handles) > MOST_TASKS:
            return ask(map(ids.job_of, handles))
        history = ask(handle.id for handle in handles)
        found = rows.match(history, handles)
        # Tasks that never started share a row, which only the array's id selects.
        return history + ask(
            ids.job_of(h) for h in handles if "_" in h.id and h not in found and h not in listed
        )

    def _other_nodes(self, hosts: Collection[str]) -> str:
        reply = self._run("sinfo", "--noheader", "--all", "--Node", "--format=%N")
        if reply.returncode:
            raise reply.unavailable()
        nodes = set(re.findall(r"^(\S+) *$", reply.stdout, re.MULTILINE))
        if unknown := sorted(set(hosts) - nodes):
            raise RejectedError(f"Slurm has no node named {', '.join(unknown)}: `sinfo --Node` lists them")
        return "".join(f"{node}\n" for node in sorted(nodes - set(hosts)))


def _read(
    reply: Reply, parse: Callable[[str, Collection[str]], Iterable[Row]], tokens: Collection[str]
) -> list[Row]:
    try:
        found = list(parse(reply.stdout, tokens))
    except ValueError:
        raise reply.unavailable() from None
    if reply.returncode or (not found and NO_ANSWER.search(reply.stderr)):
        raise reply.unavailable()
    return found


def _targets(queue: list[Row], handles: Sequence[Handle], *states: State) -> Iterator[list[str]]:
    """The fewest words for those of the jobs that are still ours and in these states, by command line."""
    live: Counter[str] = Counter()
    chosen = []
    for row in queue:
        state = State.PENDING if row.status.parked else row.status.state
        live[row.job] += 0 if state.ended else sum(map(len, row.tasks)) or 1
        chosen += [row] if state in states else []
    words = []
    for (job, _), tasks in ids.by_job(rows.match(chosen, handles)).items():
        numbers = [task for task in tasks if task is not None]
        words += ids.compress(job, numbers) if 0 < len(numbers) < live[job] else [job]
    return Shell.chunks(words)


def _killed_for_memory(handle: Handle, info: ExitInfo, read_log: Callable[[Path], logs.Stops]) -> bool:
    """Under OverMemoryKill, Slurm's state says only that the job failed or was cancelled."""
    return info.state in SUSPECT and read_log(handle.folder).get(ids.task_of(handle)) == logs.OVER_MEMORY


def _write(path: Path, text: str) -> None:
    try:
        path.write_bytes(os.fsencode(text))
    except OSError as error:
        raise ConfigError(
            f"cannot write {path}: {error.strerror}. Free some space, or set spool_dir"
        ) from None
