"""The hooks. They run the commands that the other modules build, and trust only what LSF says outright."""

import contextlib
import json
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from anybatch import (
    Action,
    Batch,
    Capabilities,
    ConfigError,
    ExitInfo,
    Handle,
    Reply,
    Shell,
    SpecError,
    State,
    Status,
    UnavailableError,
    hookimpl,
)
from anybatch_lsf import answers, bsub, history, ids, listing, resources, states
from anybatch_lsf.options import Options
from anybatch_lsf.site import READ_CONF, Site, parse_lsid, parse_settings

# Without this, every command waits for ever for a master that is down.
_ONE_TRY = {"LSB_NTRIES": "1"}
# Times are printed without a zone.
_QUERY = {**_ONE_TRY, "TZ": "UTC0"}
# Each word is a request to the server, and all of one command's must fit its time limit.
_MOST_WORDS = 500
# Nothing is submitted while `find` waits, and bhist can read event files for minutes.
_FIND_HISTORY_SECONDS = 3.0
_NO_HISTORY = re.compile("No matching job found|No such file or directory|Permission denied")

_Job = TypeVar("_Job", listing.Row, history.Record)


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
        self._shell = shell
        self._options = Options(
            memory_unit=memory_unit,
            reserve_per_slot=reserve_per_slot,
            limit_per_slot=limit_per_slot,
            gpu_resource=gpu_resource,
            gpus_per_slot=gpus_per_slot,
            select_memory=select_memory,
            history_files=history_files,
        )
        self._known: Site | None = None

    @hookimpl
    def detect(self) -> bool:
        # Slurm has a bsub and a bjobs among its wrappers, but no bparams.
        return all(self._shell.which(program) for program in ("bsub", "bparams"))

    @hookimpl
    def capabilities(self) -> Capabilities:
        site = self._survey()
        fields = resources.supported(site, self._options)
        controls: set[Action] = {"hold", "release", "signal"}
        if "priority" in fields:
            controls.add("priority")
        return Capabilities(
            resources=fields,
            enforces=site.named_limits,
            controls=frozenset(controls),
            max_array_size=site.max_array_size,
            index_variable="LSB_JOBINDEX",
            first_index=1,
            throttle=True,
            ordering=True,
            hosts_command=r"printf '%s\n%.0s' $LSB_MCPU_HOSTS",
            # blaunch and mpirun need the node's own LSF folders.
            job_variables=(*bsub.JOB_VARIABLES, "LSF_ENVDIR", "LSF_BINDIR", "LSF_LIBDIR", "LSF_SERVERDIR"),
            site=site.cluster,
            version=site.product,
        )

    @hookimpl
    def preview(self, batch: Batch) -> str:
        return shlex.join(self._bsub_argv(batch, batch.after, paired=batch.paired))

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        reply = self._bsub(batch, batch.after, paired=batch.paired)
        if batch.after and bsub.about_parents(reply):
            # A parent is forgotten, or the two arrays differ in size.
            reply = self._bsub(batch, self._live(batch.after), paired=False)
            if bsub.about_parents(reply):
                raise UnavailableError(reply.message)
        if not (number := bsub.job_number(reply)):
            raise bsub.refusal(reply, self._shell.prefix)
        return ids.elements(number, batch.size) if bsub.is_array(batch, self._site) else [number]

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        pattern = f"{batch.token}*"
        reply = self._query(["bjobs", "-a", "-w", "-J", pattern])
        rows = listing.parse_wide(reply.stdout)
        if not rows and pattern not in listing.not_found(reply):
            raise answers.failure(reply)
        found = [row.id for row in rows if batch.token in row.name]
        if not found:
            with contextlib.suppress(UnavailableError, ConfigError):
                records = self._bhist(["-a", "-J", pattern], timeout=_FIND_HISTORY_SECONDS)
                found = [record.id for record in records if batch.token in record.name]
        if not found:
            return None
        # LSB_BSUB_ERR_RETRY can submit twice. The claim lets only one of them run the command.
        number, indices = next(iter(ids.by_array(found).items()))
        return [number] if batch.size == 1 and indices == [0] else ids.elements(number, batch.size)

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        rows = self._rows(handles)
        waiting = [handle for handle, row in rows.items() if row.word == "PEND"]
        if waiting and not listing.form(self._site).has_pend_reason:
            for words in self._shell.chunks(ids.by_array(handle.id for handle in waiting), _MOST_WORDS):
                try:
                    reply = self._query(["bjobs", "-w", "-p", *words])
                except UnavailableError:  # that costs only the reasons
                    break
                explained = {row.id: row for row in listing.parse_wide(reply.stdout)}
                for handle in waiting:
                    if (row := explained.get(handle.id)) and handle.token in row.name:
                        rows[handle] = replace(rows[handle], pend_reason=row.pend_reason)
        return {handle: row.status for handle, row in rows.items()}

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        self._act(["bkill"], self._live(handles))

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        if action == "hold":
            self._act(["bstop"], self._in(handles, {"PEND", "WAIT"}))
        elif action == "release":
            self._act(["bresume"], self._in(handles, {"PSUSP", "USUSP"}))
        elif action == "signal":
            if not re.fullmatch("[A-Z][A-Z0-9]*", name := str(value).removeprefix("SIG")):
                raise SpecError(f"{value!r:.40} is not the name of a signal, such as 'USR1'")
            self._act(["bkill", "-s", name], self._in(handles, {"RUN", "USUSP", "SSUSP", "UNKWN"}))
        else:
            level = resources.priority(int(value or 0), self._site)
            self._act(["bmod", "-sp", level], self._in(handles, {"PEND", "PSUSP"}), most=1)

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        listed = self._details(handles)
        infos = {}
        for handle, record in listed.items():
            peak_kills = self._site.dialect == "volclava" and self._site.kills_for_memory
            info = history.exit_info(record.text, handle.submitted, peak_kills=peak_kills)
            if info and record.word and states.status(record.word, info.reason).state.ended:
                infos[handle] = info
        # Outside IBM LSF only the history tells a cancel from another end.
        unsure = [h for h in handles if h not in listed or (h in infos and self._site.dialect != "ibm")]
        try:
            records = self._histories(unsure)
        except UnavailableError:
            if certain := {handle: infos[handle] for handle in infos.keys() - unsure}:
                return certain
            raise
        for handle, record in records.items():
            if not (past := history.exit_info(record.text, handle.submitted)):
                continue
            if handle not in infos:
                infos[handle] = past
            elif past.state is State.CANCELLED:
                infos[handle] = replace(infos[handle], state=past.state, reason=past.reason)
        return infos

    @property
    def _site(self) -> Site:
        return self._known or self._survey()

    def _survey(self) -> Site:
        site = parse_lsid(self._query(["lsid"]))
        reply = self._query(["bparams", "-a" if site.ibm_since(9) else "-l"])
        if (
            reply.returncode
            or not reply.stdout.endswith("\n")
            or not (params := parse_settings(reply.stdout))
        ):
            raise answers.failure(reply)
        reply = self._shell.run(READ_CONF, check=False)
        # grep exits with 0 only after a whole line. Half of one could name another unit of memory.
        if reply.returncode > 2 or (not reply.returncode and not reply.stdout.endswith("\n")):
            raise answers.failure(reply)
        conf = parse_settings(reply.stdout) if reply.returncode < 2 else None
        self._known = replace(site, params=params, conf=conf)
        return self._known

    def _query(self, argv: Sequence[str], timeout: float | None = None) -> Reply:
        return self._shell.run(argv, check=False, env=_QUERY, unset=["LSB_BJOBS_*"], timeout=timeout)

    def _bsub_argv(self, batch: Batch, after: Sequence[Handle], *, paired: bool) -> list[str]:
        condition = bsub.condition([handle.id for handle in after], self._site, paired=paired)
        return bsub.argv(batch, self._site, self._options, condition)

    def _bsub(self, batch: Batch, after: Sequence[Handle], *, paired: bool) -> Reply:
        argv = self._bsub_argv(batch, after, paired=paired)
        # The job starts in this folder, so it must be one that every node has.
        return self._shell.run(
            argv, stdin=bsub.script(batch), check=False, env=_ONE_TRY, unset=bsub.UNSET, cwd=Path("/")
        )

    def _rows(self, handles: Sequence[Handle]) -> dict[Handle, listing.Row]:
        """The rows of those jobs that LSF knows. It must say of each other one that it is not found."""
        if not handles:
            return {}
        form = listing.form(self._site)
        rows: dict[str, listing.Row] = {}
        unknown: set[str] = set()
        missing = [handle.id for handle in handles]
        # Whole arrays first, then by itself each job that was left out without a word.
        for again in (False, True):
            for words in self._shell.chunks(missing if again else ids.by_array(missing), _MOST_WORDS):
                reply, found = self._list(form, words)
                rows |= {row.id: row for row in found}
                unknown |= listing.not_found(reply)
            if not (missing := _unaccounted(handles, rows.values(), unknown)):
                return _ours(handles, rows.values())
        raise answers.failure(reply, listing.about(missing[0], reply.stdout))

    def _list(self, form: listing.Form, words: Sequence[str]) -> tuple[Reply, list[listing.Row]]:
        """One answer of `bjobs` that lists a job, or says that one is not found."""
        reply = self._query(["bjobs", *form.flags, *words])
        if form is not listing.WIDE and answers.is_bad_usage(reply):
            return self._list(listing.WIDE, words)  # every release has it, and it lacks only the reasons
        try:
            rows = form.parse(reply.stdout)
        except ValueError as error:
            if isinstance(error, json.JSONDecodeError) and "\n}" in reply.stdout:
                return self._list(listing.WIDE, words)  # the document is whole, and a field's text spoils it
            raise answers.failure(reply) from None
        if not rows and not listing.not_found(reply):
            raise answers.failure(reply)
        return reply, rows

    def _details(self, handles: Sequence[Handle]) -> dict[Handle, history.Record]:
        records: list[history.Record] = []
        for words in self._shell.chunks(ids.covering(handle.id for handle in handles), _MOST_WORDS):
            reply = self._query(["bjobs", "-l", *words])
            found, absent = history.parse(reply.stdout), listing.not_found(reply)
            answered = absent | {name for record in found for name in (record.id, ids.split(record.id)[0])}
            silent = [word for word in words if answered.isdisjoint({word, ids.split(word)[0]})]
            if not found and not absent:
                raise answers.failure(reply)
            if lacking := silent + [record.id for record in found if not record.whole]:
                raise answers.failure(reply, f"no whole record of job {lacking[0]}")
            records += found
        return _ours(handles, records)

    def _histories(self, handles: Sequence[Handle]) -> dict[Handle, history.Record]:
        chunks = self._shell.chunks(ids.covering(handle.id for handle in handles), _MOST_WORDS)
        return _ours(handles, (record for words in chunks for record in self._bhist(words)))

    def _bhist(self, words: Sequence[str], timeout: float | None = None) -> list[history.Record]:
        """Nothing, where the event files are out of this host's reach."""
        if not (files := self._options.history_files):
            return []
        try:
            reply = self._query(["bhist", "-l", "-n", str(files), *words], timeout)
        except ConfigError:
            return []
        records = history.parse(reply.stdout)
        if records and not reply.returncode and all(record.whole for record in records):
            return records
        if records or not _NO_HISTORY.search(reply.stdout + reply.stderr):
            raise answers.failure(reply)
        return []

    def _live(self, handles: Sequence[Handle]) -> list[Handle]:
        rows = self._rows(handles).items()
        return [handle for handle, row in rows if row.status.parked or not row.status.state.ended]

    def _in(self, handles: Sequence[Handle], words: Collection[str]) -> list[Handle]:
        return [handle for handle, row in self._rows(handles).items() if row.word in words]

    def _act(self, command: Sequence[str], handles: Sequence[Handle], most: int = _MOST_WORDS) -> None:
        for words in self._shell.chunks(ids.exactly(handle.id for handle in handles), most):
            reply = self._shell.run([*command, *words], check=False, env=_ONE_TRY)
            answers.check_action(reply, cancelling=list(command) == ["bkill"])


def _ours(handles: Iterable[Handle], jobs: Iterable[_Job]) -> dict[Handle, _Job]:
    """Match by id and token, since ids are reused."""
    by_id: dict[str, list[_Job]] = {}
    for job in jobs:
        by_id.setdefault(job.id, []).append(job)
    return {h: job for h in handles for job in by_id.get(h.id, ()) if h.token in job.name}


def _unaccounted(
    handles: Iterable[Handle], rows: Iterable[listing.Row], unknown: Collection[str]
) -> list[str]:
    """The ids that are not listed, not called unknown, and whose number is not a stranger's now."""
    by_id = {row.id: row for row in rows}
    names = {ids.split(row.id)[0]: row.name for row in by_id.values()}
    missing = []
    for handle in handles:
        number = ids.split(handle.id)[0]
        stranger = handle.token not in names.get(number, handle.token)
        if not (handle.id in by_id or handle.id in unknown or number in unknown or stranger):
            missing.append(handle.id)
    return missing
