"""The hooks: which of Slurm's commands to run."""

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
    RejectedError,
    Reply,
    Resources,
    Shell,
    State,
    Status,
    UnavailableError,
    hookimpl,
)
from anybatch_slurm import conf, environment, failures, ids, logs, messages, rows, sbatch
from anybatch_slurm.rows import Row

# Whole lists of tasks, and times that need no zone.
FORMATS = {"SLURM_BITSTR_LEN": "0", "SLURM_TIME_FORMAT": "%s"}
# Up to this many, accounting is asked about single tasks instead of their whole arrays.
MOST_TASKS = 200
# Nothing is submitted until `find` answers, so this is all that it gives to accounting.
FIND_SECONDS = 5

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
        sbatch_variables: Environment variables that a site's wrapper or filter for sbatch reads.
    """

    def __init__(
        self,
        shell: Shell,
        *,
        cluster: str | None = None,
        memory_flag: str = "--mem",
        accounting: bool = True,
        sbatch_variables: Sequence[str] = (),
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
        if not isinstance(sbatch_variables, list | tuple) or not all(
            isinstance(name, str) and name.isascii() and name.isidentifier() for name in sbatch_variables
        ):
            raise ConfigError(
                f'[backends.slurm] sbatch_variables is a list of names, such as ["PROJECT"], '
                f"not {sbatch_variables!r}"
            )
        self._shell = shell
        self._far = bool(shell.prefix)
        self._sbatch_variables = sbatch_variables
        self._cluster = [f"--clusters={cluster}"] if cluster else []
        self._memory_flag = memory_flag
        self._accounting = accounting

    @hookimpl
    def detect(self) -> bool:
        return self._shell.which("sbatch") and self._shell.which("squeue")

    @hookimpl
    def capabilities(self) -> Capabilities:
        settings = {} if self._far else conf.read()
        here = f"--clusters={settings.get('clustername')}"
        if "clustername" not in settings or any(flag.lower() != here for flag in self._cluster):
            reply = self._run("scontrol", "show", "config")
            settings = conf.parse(reply.stdout)
            if "clustername" not in settings:
                raise failures.of_query(reply)
        return Capabilities(
            resources=frozenset(field.name for field in fields(Resources)),
            max_array_size=conf.max_array_size(settings),
            index_variable="SLURM_ARRAY_TASK_ID",
            throttle=True,
            ordering=True,
            host_variable="SLURMD_NODENAME",
            hosts_command='scontrol show hostnames "$SLURM_JOB_NODELIST" || echo "$SLURM_JOB_NODELIST"',
            # Behind a prefix, the job's user is that of the far side.
            job_variables=environment.JOB_VARIABLES + (environment.IDENTITY if self._far else ()),
            site=settings["clustername"],
            version=settings.get("slurm_version") or self._version(),
        )

    @hookimpl
    def preview(self, batch: Batch) -> str:
        return shlex.join(["sbatch", *self._cluster, *sbatch.flags(batch, self._memory_flag)])

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        flags = sbatch.flags(batch, self._memory_flag)
        if sbatch.chooses_hosts(batch.resources):
            excluded = batch.folder / sbatch.EXCLUDED_FILE
            if others := self._other_nodes(batch.resources.hosts):
                _write(excluded, others)
            else:  # sbatch refuses an empty list
                flags.remove(f"--exclude={excluded}")
        reply = self._shell.run(
            ["sbatch", *self._cluster, *flags],
            stdin=sbatch.script(batch),
            check=False,
            env=environment.added(self._sbatch_variables, far=self._far),
            unset=environment.hidden(self._sbatch_variables, far=self._far),
            give_up=failures.RETRYING,
        )
        # A site's wrapper, or a far shell's start-up file, may print a banner. If that holds a number
        # too, or the answer was cut off, `find` has to give the id.
        jobs = re.findall(r"^(\d+)(?:;\S*)?\r?(\n|\Z)", reply.stdout, re.MULTILINE | re.ASCII)
        if reply.returncode:
            raise failures.of_submit(reply, batch.size, shows_id=bool(jobs))
        if len(jobs) != 1 or not jobs[0][1]:
            raise reply.unreadable(reply.stdout)
        return ids.elements(jobs[0][0], batch.size)

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        named, tokens = f"--name={batch.name}", {batch.token}
        found = _read(self._squeue([named]), tokens, strict=False)
        # A job that the controller has forgotten is over, so nothing need wait for accounting to return.
        if not found:
            with contextlib.suppress(UnavailableError, ConfigError):
                reply = self._sacct([named, "--allocations", "--starttime=now-7days"], FIND_SECONDS)
                found = _read(reply, tokens, strict=False)
        return ids.elements(found[0].job, batch.size) if found else None

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        read_log = functools.cache(logs.read)
        return {
            handle: logs.OVER_MEMORY if _killed_for_memory(handle, row.info, read_log) else row.status
            for handle, row in rows.pairs(self._with_other_qos(self._queue(handles)), handles)
        }

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        listed = rows.match(self._with_other_qos(self._queue(handles)), handles)
        ended = [handle for handle in handles if handle not in listed or listed[handle].info.state.ended]
        try:
            history, outage = self._history(ended, listed), None
        except (UnavailableError, ConfigError) as error:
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
        queue = self._queue(handles, strict=False)
        for chunk in _targets(queue, handles, *WAITING, *STARTED):
            self._change("scancel", *chunk)

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        targets = functools.partial(_targets, self._queue(handles, strict=False), handles)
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

    def _run(self, program: str, *words: str, timeout: float | None = None) -> Reply:
        argv = [program, *self._cluster, *words]
        return self._shell.run(argv, check=False, env=FORMATS, unset=environment.DISTURBING, timeout=timeout)

    def _version(self) -> str | None:
        reply = self._shell.run(["sbatch", "--version"], check=False)
        found = re.search(r"^slurm\S* (\d\S*)", reply.stdout, re.MULTILINE)  # a wrapper may say anything
        return found[1] if found else None

    def _change(self, program: str, *words: str) -> None:
        if error := failures.of_change(self._run(program, *words)):
            raise error

    def _queue(self, handles: Sequence[Handle], *, strict: bool = True) -> list[Row]:
        """The controller sends all of the user's jobs anyway, so a long list is left out."""
        if not handles:
            return []
        jobs, tokens = dict.fromkeys(map(ids.job_of, handles)), {handle.token for handle in handles}
        chunks = list(Shell.chunks(jobs))
        selection = [f"--jobs={','.join(chunks[0])}"] if len(chunks) == 1 else []

        def ask(*options: str) -> list[Row]:
            reply = self._squeue([*selection, *options])
            if reply and (doubtful := rows.without_token(reply.stdout, tokens).intersection(jobs)):
                reply = self._with_our_names(reply, [h for h in handles if ids.job_of(h) in doubtful])
            return _read(reply, tokens, jobs, strict=strict)

        queue = ask()
        return ask("--array") if any(map(rows.is_mixed, queue)) else queue

    def _with_our_names(self, reply: Reply, handles: Sequence[Handle]) -> Reply:
        """A user or a site's plugin may rename a job. Its working folder, the batch's, has the token too."""
        folders = self._run("squeue", "--me", "--all", "--states=all", "--Format=WorkDir:")
        if folders.returncode or not rows.FOLDERS_HEADER.search(folders.stdout):
            raise failures.of_query(folders)
        for job, token in ids.by_job(handles):
            if token in folders.stdout:
                reply = replace(reply, stdout=rows.with_token(reply.stdout, job, token))
        return reply

    def _with_other_qos(self, queue: list[Row]) -> list[Row]:
        """Since 24.11 a job may name several QOS. It is not stuck just because one of them is unfit."""
        doubtful = {row.job for row in queue if row.status.parked and "QOS" in (row.status.reason or "")}
        if not doubtful:
            return queue
        reply = self._run("squeue", "--me", "--all", "--Format=ArrayJobID:|,QOS:")
        if reply.returncode:
            raise failures.of_query(reply)
        single = set(re.findall(r"^(\d+)\|[^,\n]*\n", reply.stdout, re.MULTILINE))
        return [
            rows.still_waiting(row) if row.status.parked and row.job in doubtful - single else row
            for row in queue
        ]

    def _squeue(self, selection: list[str]) -> Reply | None:
        """The reply, or `None` if the controller says that it does not know the one job."""
        options = ["--me", "--all", "--states=all", f"--Format={rows.QUEUE_FORMAT}"]
        reply = self._run("squeue", *options, *selection)
        return None if messages.UNKNOWN_JOB in failures.error_texts(reply) else reply

    def _sacct(self, selection: list[str], timeout: float | None = None) -> Reply | None:
        """The reply, or `None` where there is no accounting."""
        if not self._accounting:
            return None
        options = ["--parsable2", "--noconvert", "--duplicates", f"--format={rows.ACCOUNTING_FORMAT}"]
        try:
            reply = self._run("sacct", *options, *selection, timeout=timeout)
        except ConfigError:  # sites without accounting need not install sacct
            return None
        return None if "Slurm accounting storage is disabled" in reply.stderr.splitlines() else reply

    def _history(self, handles: Sequence[Handle], listed: Collection[Handle]) -> list[Row]:
        def ask(names: Iterable[str]) -> list[Row]:
            selections = ([f"--jobs={','.join(chunk)}"] for chunk in Shell.chunks(dict.fromkeys(names)))
            return [row for selection in selections for row in _read(self._sacct(selection), tokens, jobs)]

        jobs, tokens = set(map(ids.job_of, handles)), {handle.token for handle in handles}
        if len(handles) > MOST_TASKS:
            return ask(map(ids.job_of, handles))
        history = ask(handle.id for handle in handles)
        found = rows.match(history, handles)
        # Tasks that never started share a row, which only the array's id selects.
        return history + ask(
            ids.job_of(h) for h in handles if "_" in h.id and h not in found and h not in listed
        )

    def _other_nodes(self, hosts: Collection[str]) -> str:
        reply = self._run("sinfo", "--noheader", "--all", "--Node", "--format=node=%N")
        nodes = set(re.findall(r"^node=(\S+)\s", reply.stdout, re.MULTILINE))
        if reply.returncode or not nodes:
            raise failures.of_query(reply)
        if unknown := sorted(set(hosts) - nodes):
            raise RejectedError(f"Slurm has no node named {', '.join(unknown)}: `sinfo --Node` lists them")
        return "".join(f"{node}\n" for node in sorted(nodes - set(hosts)))


def _read(
    reply: Reply | None, tokens: Collection[str], jobs: Collection[str] = (), *, strict: bool = True
) -> list[Row]:
    """Our rows in squeue's or sacct's reply. Unless `strict`, it is enough to know which job each is."""
    if reply is None:
        return []
    if reply.returncode:
        raise failures.of_query(reply)
    parse = rows.parse_queue if reply.argv[0] == "squeue" else rows.parse_accounting
    complained = failures.error_texts(reply)
    try:
        found = list(parse(reply.stdout, tokens, jobs))
    except rows.Unreadable as error:
        raise failures.of_query(reply) if complained else reply.unreadable(str(error)) from None
    if complained and not found:
        raise failures.of_query(reply)
    if strict and (line := next((row.unread for row in found if row.unread), None)):
        raise reply.unreadable(line)
    return found


def _targets(queue: list[Row], handles: Sequence[Handle], *wanted: State) -> Iterator[list[str]]:
    """The fewest words for those of the jobs that are still ours and in these states, by command line."""
    live: Counter[str] = Counter()
    chosen = []
    for row in queue:
        state = State.PENDING if row.status.parked else row.status.state
        live[row.job] += 0 if state.ended else sum(map(len, row.tasks)) or 1
        chosen += [row] if state in wanted else []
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
