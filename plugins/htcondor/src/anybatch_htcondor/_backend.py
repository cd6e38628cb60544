"""The hooks. Every query and removal names the batch's token, so a reused id is never taken for ours."""

import contextlib
import fcntl
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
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
    Shell,
    State,
    Status,
    UnavailableError,
    hookimpl,
)
from anybatch_htcondor import _ads, _description
from anybatch_htcondor._ads import Ad
from anybatch_htcondor._description import CANCEL_MARK, EVENTS, HOLD_MARK, TOKEN

_THROTTLED = "throttled"  # an empty file in the batch's folder; other batches are spared a query
_MAY_THROTTLE = "SCHEDD_ALLOW_LATE_MATERIALIZE"
_CHUNK = 500
_NO_MATCH = re.compile(r"Couldn't find/\w+ all jobs|Failed to set attribute .* by constraint")
_DENIED = re.compile(r"permission denied|not authorized", re.IGNORECASE)
_FULL = re.compile(r"MAX_JOBS_(PER_OWNER|PER_SUBMISSION|SUBMITTED)")
_REFUSED = re.compile(r"Failed to commit job submission into the queue\.\s+ERROR: (?!.*(CEDAR|SECMAN))\S")


class HTCondor:
    """Runs batches as clusters of jobs on the schedd that HTCondor's commands talk to.

    Args:
        shell: Runs those commands.
        shared_filesystem: Whether the nodes see the client's files. If not, HTCondor carries them.
        accounting_group_user: The user to charge, if not the login name.
    """

    def __init__(
        self, shell: Shell, *, shared_filesystem: bool = True, accounting_group_user: str | None = None
    ) -> None:
        user = accounting_group_user
        if not isinstance(shared_filesystem, bool):
            raise ConfigError(f"htcondor: shared_filesystem is true or false, not {shared_filesystem!r}")
        if user is not None and not (isinstance(user, str) and _description.NAME.fullmatch(user)):
            raise ConfigError(f"htcondor: accounting_group_user takes letters, digits and _.@-, not {user!r}")
        self._shell, self._shared, self._user = shell, shared_filesystem, user

    @hookimpl
    def detect(self) -> bool:
        return self._shell.which("condor_submit") and self._shell.which("condor_q")

    @hookimpl
    def capabilities(self) -> Capabilities:
        names = ["FULL_HOSTNAME", "SCHEDD_HOST", "COLLECTOR_HOST", _MAY_THROTTLE, "CONDOR_VERSION"]
        reply = self._shell.run(["condor_config_val", "-verbose", *names], check=False)  # 1 if any is unset
        config = dict(re.findall(r"^(\w+) = (.+?)\r?\n # at: ", reply.stdout, re.MULTILINE))
        schedd = config.get("SCHEDD_HOST") or config.get("FULL_HOSTNAME")
        if not schedd or "CONDOR_VERSION" not in config:  # it comes last: half an answer names another site
            raise reply.unavailable()
        return Capabilities(
            resources={"cpus", "memory", "disk", "gpus", "gpu_type", "hosts", "time", "account", "priority"},
            controls={"hold", "release", "priority"},
            max_array_size=20_000,
            index_variable=_description.INDEX,
            throttle=config.get(_MAY_THROTTLE, "true").strip().lower() in ("true", "t", "yes", "1"),
            shared_filesystem=self._shared,
            host_variable=_description.HOST,
            job_variables=(_description.INDEX, _description.HOST, *_JOB_VARIABLES),
            site=f"{schedd} in {config.get('COLLECTOR_HOST', 'no pool')}",  # each schedd has its own queue
            version=config["CONDOR_VERSION"],
        )

    @hookimpl
    def preview(self, batch: Batch) -> str:
        return _description.describe(batch, self._user)

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        description, cwd = _description.describe(batch, self._user), _description.working_folder(batch)
        try:
            (batch.folder / _description.SCRIPT).write_text(batch.script)
            if _description.throttled(batch):
                (batch.folder / _THROTTLED).touch()
        except OSError as error:
            raise UnavailableError(f"cannot write to the spool: {error}") from error
        if batch.native:
            self._check(description, cwd)
        # Without -factory, a schedd that forbids throttles takes the batch and starts all of it.
        argv = ["condor_submit", "-terse", *(["-factory"] if _description.throttled(batch) else []), "-"]
        reply = self._shell.run(argv, stdin=description, cwd=cwd, check=False)
        if "Late materialization is not" in reply.stderr:  # with an exit status of 0
            raise RejectedError(
                f"{reply.message}, so it cannot keep max_running: set _CONDOR_{_MAY_THROTTLE}=false in the "
                "environment, and anybatch holds jobs back itself"
            )
        if not reply.returncode:
            if found := re.search(rf"^(\d+)\.0 - \1\.{batch.size - 1}\r?\n", reply.stdout, re.MULTILINE):
                return _ids(found[1], batch.size)
        elif _FULL.search(reply.stderr):
            raise QueueFullError(reply.message)
        elif _REFUSED.search(reply.stderr):
            raise RejectedError(reply.message)
        else:
            self._check(description, cwd)  # condor_submit also blames the description when the schedd dies
        raise reply.unavailable()

    def _check(self, description: str, cwd: Path) -> None:
        """Refuse a faulty description, and a misspelt key, of which a real submit would only warn."""
        one = re.sub(r"^max_materialize = .*\n|(?<=^queue )\d+$", "", description, flags=re.MULTILINE)
        reply = self._shell.run(
            ["condor_submit", "-dry-run", "/dev/null", "-"], stdin=one, cwd=cwd, check=False
        )
        if (reply.returncode and "ERROR" in reply.stderr) or "Is it a typo?" in reply.stderr:
            raise RejectedError(reply.message)
        if reply.returncode:
            raise reply.unavailable()

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        # In the order in which a job passes through them. The log outlives the history.
        ads = self._factories([batch.token] if _description.throttled(batch) else []) or self._queue(
            [batch.token]
        )
        clusters = [ad["ClusterId"] for ad in ads] or [job.partition(".")[0] for job in _events(batch.folder)]
        clusters = clusters or [ad["ClusterId"] for ad in self._history([f'{TOKEN} == "{batch.token}"'], 1)]
        return _ids(clusters[0], batch.size) if clusters else None

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        # Factories first: an element that is made in between is then in both answers, not in neither.
        factories = self._factory_of(handles)
        queued = _match(handles, self._queue(h.token for h in handles))
        found = {h: _ads.status(ad) for h, ad in queued.items()}
        for handle, factory in factories.items():
            if handle not in found and _is_unmade(handle, factory):
                found[handle] = _ads.unmade_status(factory, _proc(handle))
            elif found.get(handle) == Status(State.PENDING):
                found[handle] = _ads.marked_status(factory, _proc(handle)) or found[handle]
        return found

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        unmade = self._unmade(handles)
        ads = _match(handles, self._queue(h.token for h in handles))
        gone = [h for h in handles if h not in ads and h not in unmade]
        ads = {h: ad for h, ad in ads.items() if _ads.status(ad).state.ended}
        for chunk in _chunks(gone):
            ads |= _match(chunk, self._history(_terms(chunk), len(chunk)))
        ends = {h: end for h, ad in ads.items() if (end := _ads.exit_info(ad))}
        for handle, factory in unmade.items():
            if (status := _ads.unmade_status(factory, _proc(handle))).state.ended:
                ends[handle] = ExitInfo(status.state, reason=status.reason)
        forgotten = [h for h in gone if h not in ads]
        logs = {folder: _events(folder) for folder in {h.folder for h in forgotten}}
        return ends | {h: end for h in forgotten if (end := _logged_end(h, logs[h.folder]))}

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        unmade = self._unmade(handles)
        queue = self._queue(h.token for h in unmade)
        asked = {(h.token, h.id) for h in handles}
        for token, factory in {h.token: factory for h, factory in unmade.items()}.items():
            cluster = factory["ClusterId"]
            left = [ad["ProcId"] for ad in queue if ad[TOKEN] == token]
            left += range(factory["JobMaterializeNextProcId"], factory["TotalSubmitProcs"])
            if all(
                (token, f"{cluster}.{n}") in asked or _ads.has_mark(factory, CANCEL_MARK, n) for n in left
            ):
                self._act(["condor_rm", str(cluster)])  # only this form stops the factory
                unmade = {h: other for h, other in unmade.items() if h.token != token}
        self._mark(unmade, CANCEL_MARK, True)
        self._act_on(handles, f"JobStatus != {_ads.REMOVED}", "condor_rm")

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        if action == "signal":
            raise RejectedError("HTCondor cannot send a signal to a job")
        if action == "priority":
            if unmade := self._unmade(handles):
                raise RejectedError(
                    f"HTCondor job {next(iter(unmade)).id} waits under max_running and does not exist yet: "
                    "give the priority when you submit"
                )
            self._act_on(handles, "true", "condor_qedit", f"JobPrio={int(value or 0)}")
        elif action == "hold":
            self._mark(self._unmade(handles), HOLD_MARK, True)
            self._act_on(handles, f"JobStatus == {_ads.IDLE}", "condor_hold")  # it would kill a running job
        else:
            self._mark(self._factory_of(handles), HOLD_MARK, False)
            self._act_on(handles, f"JobStatus == {_ads.HELD}", "condor_release")

    def _query(
        self, tokens: Iterable[str], kind: list[str], layout: list[str], *numbers: str
    ) -> Iterator[Ad]:
        for chunk in Shell.chunks((f'"{token}"' for token in sorted(set(tokens))), _CHUNK):
            argv = ["condor_q", "-allusers", *kind, "-constraint", f"member({TOKEN}, {{{','.join(chunk)}}})"]
            as_json, as_xml = [*argv, "-json", *layout], [*argv, "-xml", "-attributes", "ClusterId"]
            ads = _ads.parse_ads(self._shell.run(as_json, check=False), *numbers)
            if not ads and not _ads.lists_none(self._shell.run(as_xml, check=False)):
                reply = self._shell.run(as_json, check=False)  # a throttle may have made a job in between
                if not (ads := _ads.parse_ads(reply, *numbers)):
                    raise reply.unavailable()
            yield from ads

    def _queue(self, tokens: Iterable[str]) -> list[Ad]:
        return list(self._query(tokens, [], ["-attributes", _ads.ATTRIBUTES], "ProcId", "JobStatus"))

    def _factories(self, tokens: Iterable[str]) -> list[Ad]:
        return list(self._query(tokens, ["-factory"], [], "JobMaterializeNextProcId", "TotalSubmitProcs"))

    def _history(self, terms: Iterable[str], most: int) -> list[Ad]:
        options = ["-json", "-attributes", _ads.ATTRIBUTES, "-match", str(most)]
        reply = self._shell.run(["condor_history", *options, "-constraint", " || ".join(terms)], check=False)
        # A site may keep no history. The event log then has the answer.
        return [] if reply.returncode else _ads.parse_ads(reply, "ProcId", "JobStatus")

    def _factory_of(self, handles: Sequence[Handle]) -> dict[Handle, Ad]:
        """The ad of each throttled element's cluster."""
        folders = {h.token: h.folder for h in handles}
        ads = self._factories(token for token, folder in folders.items() if (folder / _THROTTLED).exists())
        found = {(ad[TOKEN], str(ad["ClusterId"])): ad for ad in ads}
        return {h: ad for h in handles if (ad := found.get((h.token, _cluster(h))))}

    def _unmade(self, handles: Sequence[Handle]) -> dict[Handle, Ad]:
        return {h: factory for h, factory in self._factory_of(handles).items() if _is_unmade(h, factory)}

    def _mark(self, handles: Iterable[Handle], mark: str, value: bool) -> None:
        procs = defaultdict(set)
        for handle in handles:
            procs[handle.token, handle.folder].add(_proc(handle))
        for (token, folder), chosen in procs.items():
            with _locked(folder / _THROTTLED):  # or two clients could undo each other's marks
                for ad in self._factories([token]):
                    marks = (
                        value if n in chosen else _ads.has_mark(ad, mark, n)
                        for n in range(ad["TotalSubmitProcs"])
                    )
                    if (text := "".join("01"[each] for each in marks).rstrip("0")) != ad.get(mark, ""):
                        self._act(["condor_qedit", str(ad["ClusterId"]), f'{mark}="{text}"'])

    def _act_on(self, handles: Sequence[Handle], condition: str, command: str, *words: str) -> None:
        for chunk in _chunks(handles):
            self._act([command, "-constraint", f"{condition} && ({' || '.join(_terms(chunk))})", *words])

    def _act(self, argv: list[str]) -> None:
        reply = self._shell.run(argv, check=False)
        if reply.returncode and _DENIED.search(reply.stderr):
            raise RejectedError(reply.message)
        if reply.returncode and not _NO_MATCH.search(reply.stderr):
            raise reply.unavailable()


# What the starter sets for each job. Other _CONDOR_ variables are the user's settings.
_JOB_VARIABLES = (
    "_CONDOR_ANCESTOR_*",
    "_CONDOR_Assigned*",
    "_CONDOR_BIN",
    "_CONDOR_CHIRP_CONFIG",
    "_CONDOR_CREDS",
    "_CONDOR_JOB_*",
    "_CONDOR_MACHINE_AD",
    "_CONDOR_SCRATCH_DIR",
    "_CONDOR_SLOT*",
    "_CONDOR_WRAPPER_ERROR_FILE",
    "_CHIRP_*",
    "BATCH_SYSTEM",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "NVIDIA_VISIBLE_DEVICES",
)


def _ids(cluster: object, size: int) -> list[str]:
    return [f"{cluster}.{proc}" for proc in range(size)]


def _cluster(handle: Handle) -> str:
    return handle.id.partition(".")[0]


def _proc(handle: Handle) -> int:
    return int(handle.id.partition(".")[2])


def _chunks(handles: Sequence[Handle]) -> Iterator[Sequence[Handle]]:
    return (handles[start : start + _CHUNK] for start in range(0, len(handles), _CHUNK))


def _terms(handles: Iterable[Handle]) -> list[str]:
    """Constraints that together match these jobs and no others."""
    procs = defaultdict(list)
    for handle in handles:
        procs[handle.token, _cluster(handle)].append(str(_proc(handle)))
    return [
        f'ClusterId=={cluster} && {TOKEN}=="{token}" && member(ProcId,{{{",".join(numbers)}}})'
        for (token, cluster), numbers in procs.items()
    ]


def _match(handles: Iterable[Handle], ads: Iterable[Ad]) -> dict[Handle, Ad]:
    listed = {(ad[TOKEN], f"{ad['ClusterId']}.{ad['ProcId']}"): ad for ad in ads}
    return {h: listed[h.token, h.id] for h in handles if (h.token, h.id) in listed}


def _is_unmade(handle: Handle, factory: Ad) -> bool:
    return bool(_proc(handle) >= factory["JobMaterializeNextProcId"])


@contextlib.contextmanager
def _locked(file: Path) -> Iterator[None]:
    try:
        with open(file, "a") as lock:
            with contextlib.suppress(OSError):  # some parallel file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise UnavailableError(f"cannot write to the spool: {error}") from error


def _events(folder: Path) -> dict[str, Ad]:
    try:
        return _ads.parse_events((folder / EVENTS).read_text(errors="replace"))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UnavailableError(f"cannot read HTCondor's event log: {error}") from error


def _logged_end(handle: Handle, log: dict[str, Ad]) -> ExitInfo | None:
    if handle.id in log:
        return _ads.exit_info(log[handle.id]) if log[handle.id]["JobStatus"] != _ads.IDLE else None
    made = log.get(f"{_cluster(handle)}.-1", {}).get("JobMaterializeNextProcId")
    if made is not None and _proc(handle) >= made:
        return ExitInfo(State.CANCELLED, reason=_ads.NEVER_STARTED.reason)
    return None
