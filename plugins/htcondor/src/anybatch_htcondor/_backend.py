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
    RejectedError,
    Shell,
    State,
    Status,
    UnavailableError,
    UnreadableError,
    hookimpl,
)
from anybatch_htcondor import _ads, _description, _events, _failures, _ids
from anybatch_htcondor._ads import Ad
from anybatch_htcondor._description import CANCEL_MARK, HOLD_MARK, MARK_READERS, TOKEN
from anybatch_htcondor._failures import MAY_THROTTLE

# A factory is a cluster whose jobs the schedd makes late: for max_running, or because the site wants it so.
# This empty file in a batch's folder says that it may be one. Other batches are spared a query.
_MAYBE_FACTORY = "throttled"
_HISTORY_SECONDS = 5  # where the event log can stand in for the history
_PREFIX_FAILED = 255  # as ssh exits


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
        names = ["FULL_HOSTNAME", "SCHEDD_HOST", "COLLECTOR_HOST", MAY_THROTTLE, "CONDOR_VERSION"]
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
            throttle=config.get(MAY_THROTTLE, "true").strip().lower() in ("true", "t", "yes", "1"),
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
            (batch.folder / _MAYBE_FACTORY).touch()
        except OSError as error:
            raise UnavailableError(f"cannot write to the spool: {error}") from error
        if batch.native:
            self._check(description, cwd)
        # Without -factory, a schedd that forbids throttles takes the batch and starts all of it.
        argv = ["condor_submit", "-terse", *(["-factory"] if _description.throttled(batch) else []), "-"]
        reply = self._shell.run(argv, stdin=description, cwd=cwd, check=False)
        if reply.returncode and _failures.is_left_over(reply):
            reply = self._shell.run(argv, stdin=description, cwd=cwd, check=False)
        found = re.search(rf"^(\d+)\.0 - \1\.{batch.size - 1}\r?\n", reply.stdout, re.MULTILINE)
        if found:
            if not _description.throttled(batch) and _events.shows_plain_cluster(batch.folder):
                with contextlib.suppress(OSError):
                    (batch.folder / _MAYBE_FACTORY).unlink()
            return _ids.of_cluster(found[1], batch.size)
        if refusal := _failures.of_submit(reply):
            raise refusal
        if reply.returncode and not _failures.is_unreached(reply):
            self._check(description, cwd)  # condor_submit also blames the description when the schedd dies
        raise _failures.of_command(reply)

    def _check(self, description: str, cwd: Path) -> None:
        """Refuse a faulty description, and a misspelt key, of which a real submit would only warn."""
        one = re.sub(r"^max_materialize = .*\n|(?<=^queue )\d+$", "", description, flags=re.MULTILINE)
        argv = ["condor_submit", "-dry-run", "/dev/null", "-"]
        reply = self._shell.run(argv, stdin=one, cwd=cwd, check=False)
        if not reply.returncode:
            if re.search(r"^WARNING: .* Is it a typo\?", reply.stderr, re.MULTILINE):
                raise RejectedError(reply.message)
            return
        if refusal := _failures.of_submit(reply):
            raise refusal
        if reply.returncode == _PREFIX_FAILED or _failures.is_unreached(reply) or not reply.message:
            raise _failures.of_command(reply)
        # A dry run needs no schedd. If it fails in the same way while other commands work, then it is the
        # description that HTCondor or a site's wrapper objects to, in whatever words.
        self._shell.run(["condor_config_val", "CONDOR_VERSION"])
        again = self._shell.run(argv, stdin=one, cwd=cwd, check=False)
        if again.returncode == reply.returncode:
            raise RejectedError(again.message)
        raise reply.unavailable()

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        # In the order in which a job passes through them. The log outlives the history.
        late = _description.throttled(batch) or _may_be_factory(batch.folder)
        ads = self._factories([batch.token] if late else []) or self._queue([batch.token], _ads.ID_ATTRIBUTES)
        clusters = _ids.clusters(ads)
        if ads and not clusters:
            raise _ids.unidentified(ads[0])
        with contextlib.suppress(UnavailableError):
            clusters = clusters or [job.partition(".")[0] for job in _events.read(batch.folder)]
        with contextlib.suppress(UnavailableError):
            terms = [f'{TOKEN} == "{batch.token}"']
            clusters = clusters or _ids.clusters(self._history(terms, 1, _HISTORY_SECONDS))
        # A job router's copy has the token too, and a later id.
        return _ids.of_cluster(min(clusters, key=int), batch.size) if clusters else None

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        # Factories first: an element that is made in between is then in both answers, not in neither.
        factories = self._factory_of(handles)
        queued = _ids.match(handles, self._queue(h.token for h in handles))
        found = {h: _ads.status(ad) for h, ad in queued.items()}
        for handle, factory in factories.items():
            if handle not in found and _is_unmade(handle, factory):
                found[handle] = _ads.unmade_status(factory, _ids.proc(handle))
            elif found.get(handle) == Status(State.PENDING):
                found[handle] = _ads.marked_status(factory, _ids.proc(handle)) or found[handle]
        return found

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        unmade = self._unmade(handles)
        ads = _ids.match(handles, self._queue(h.token for h in handles))
        gone = [h for h in handles if h not in ads and h not in unmade]
        ads = {h: ad for h, ad in ads.items() if _ads.status(ad).state.ended}
        ads |= self._past(gone)
        ends = {h: end for h, ad in ads.items() if (end := _ads.exit_info(ad))}
        for handle, factory in unmade.items():
            if (status := _ads.unmade_status(factory, _ids.proc(handle))).state.ended:
                ends[handle] = ExitInfo(status.state, reason=status.reason)
        forgotten = [h for h in gone if h not in ads]
        logs = {folder: _events.read(folder) for folder in {h.folder for h in forgotten}}
        return ends | {h: end for h in forgotten if (end := _logged_end(h, logs[h.folder]))}

    def _past(self, handles: Sequence[Handle]) -> dict[Handle, Ad]:
        """The history's ads. A slow or unreadable history is waited for only where no log has the end."""
        ads: dict[Handle, Ad] = {}
        try:
            for chunk in _ids.chunks(handles):
                ads |= _ids.match(chunk, self._history(_ids.terms(chunk), len(chunk), _HISTORY_SECONDS))
        except UnavailableError:
            logs = {folder: _events.read(folder) for folder in {h.folder for h in handles}}
            for chunk in _ids.chunks(
                [h for h in handles if h not in ads and not _logged_end(h, logs[h.folder])]
            ):
                ads |= _ids.match(chunk, self._history(_ids.terms(chunk), len(chunk)))
        return ads

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        not_removed = f"JobStatus != {_ads.REMOVED}"
        try:
            self._cancel_unmade(handles)
        except (UnreadableError, ConfigError):
            self._act_on(handles, not_removed, "condor_rm")  # the jobs that exist need no query
            raise
        self._act_on(handles, not_removed, "condor_rm")

    def _cancel_unmade(self, handles: Sequence[Handle]) -> None:
        unmade = self._unmade(handles)
        queue = [_ads.job_of(ad) for ad in self._queue((h.token for h in unmade), _ads.ID_ATTRIBUTES)]
        asked = {(h.token, h.id) for h in handles}
        for (token, cluster), factory in {(h.token, _ids.cluster(h)): ad for h, ad in unmade.items()}.items():
            size = _ads.size(factory)
            if size is None or None in queue:
                continue  # the cluster may hold jobs that are to stay
            left = [int(job[1].partition(".")[2]) for job in queue if job and job[0] == token]
            left += range(_ads.made(factory), size)
            if all(
                (token, f"{cluster}.{n}") in asked or _ads.has_mark(factory, CANCEL_MARK, n) for n in left
            ):
                self._act(["condor_rm", cluster])  # only this form stops the factory
                unmade = {h: other for h, other in unmade.items() if h.token != token}
        self._mark(unmade, CANCEL_MARK, True)

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        if action == "signal":
            raise RejectedError("HTCondor cannot send a signal to a job")
        if action == "priority":
            if unmade := self._unmade(handles):
                raise RejectedError(
                    f"HTCondor job {next(iter(unmade)).id} waits for its turn and does not exist yet: "
                    "give the priority when you submit"
                )
            self._act_on(handles, "true", "condor_qedit", f"JobPrio={int(value or 0)}")
        elif action == "hold":
            self._mark(self._unmade(handles), HOLD_MARK, True)
            self._act_on(handles, f"JobStatus == {_ads.IDLE}", "condor_hold")  # it would kill a running job
        else:
            self._mark(self._factory_of(handles), HOLD_MARK, False)
            self._act_on(handles, f"JobStatus == {_ads.HELD}", "condor_release")

    def _query(self, tokens: Iterable[str], kind: list[str], attributes: str) -> Iterator[Ad]:
        for chunk in Shell.chunks((f'"{token}"' for token in sorted(set(tokens))), _ids.CHUNK):
            argv = ["condor_q", "-allusers", *kind, "-constraint", f"member({TOKEN}, {{{','.join(chunk)}}})"]
            as_json = [*argv, "-json", "-attributes", attributes]
            as_xml = [*argv, "-xml", "-attributes", "ClusterId"]
            ads = _ads.parse_ads(self._shell.run(as_json, check=False))
            if not ads and not _ads.lists_none(proof := self._shell.run(as_xml, check=False)):
                reply = self._shell.run(as_json, check=False)  # a factory may have made a job in between
                if not (ads := _ads.parse_ads(reply)):
                    raise _failures.of_command(reply if reply.message else proof)
            yield from ads

    def _queue(self, tokens: Iterable[str], attributes: str = _ads.ATTRIBUTES) -> list[Ad]:
        return list(self._query(tokens, [], attributes))

    def _factories(self, tokens: Iterable[str]) -> list[Ad]:
        return list(self._query(tokens, ["-factory"], _ads.FACTORY_ATTRIBUTES))

    def _history(self, terms: Iterable[str], most: int, timeout: float | None = None) -> list[Ad]:
        options = ["-json", "-attributes", _ads.ATTRIBUTES, "-match", str(most)]
        argv = ["condor_history", *options, "-constraint", " || ".join(terms)]
        reply = self._shell.run(argv, check=False, timeout=timeout)
        if reply.returncode and not _failures.is_bad_usage(reply):
            return []  # a site may keep no history, or show it to nobody; the event log then has the answer
        return _ads.parse_ads(reply)

    def _factory_of(self, handles: Sequence[Handle]) -> dict[Handle, Ad]:
        """The ad of each element's cluster, if that is a factory."""
        folders = {h.token: h.folder for h in handles}
        tokens = {token for token, folder in folders.items() if _may_be_factory(folder)}
        keys = {h: (h.token, _ids.cluster(h)) for h in handles if h.token in tokens}
        return _ids.pair(keys, self._factories(tokens), _ads.cluster_of)

    def _unmade(self, handles: Sequence[Handle]) -> dict[Handle, Ad]:
        return {h: factory for h, factory in self._factory_of(handles).items() if _is_unmade(h, factory)}

    def _mark(self, handles: Iterable[Handle], mark: str, value: bool) -> None:
        procs = defaultdict(set)
        for handle in handles:
            procs[handle.token, handle.folder].add(_ids.proc(handle))
        for (token, folder), chosen in procs.items():
            with _locked(folder / _MAYBE_FACTORY):  # or two clients could undo each other's marks
                for ad in self._factories([token]):
                    if not (cluster := _ads.cluster_of(ad)):
                        raise _ids.unidentified(ad)
                    before = str(ad.get(mark, ""))
                    places = range(max(len(before), max(chosen) + 1))
                    marks = (value if n in chosen else _ads.has_mark(ad, mark, n) for n in places)
                    if (text := "".join("01"[each] for each in marks).rstrip("0")) != before:
                        readers = [f"{name}={test}" for name, test in MARK_READERS.items()]
                        self._act(["condor_qedit", cluster[1], f'{mark}="{text}"', *readers])

    def _act_on(self, handles: Sequence[Handle], condition: str, command: str, *words: str) -> None:
        for chunk in _ids.chunks(handles):
            self._act([command, "-constraint", f"{condition} && ({' || '.join(_ids.terms(chunk))})", *words])

    def _act(self, argv: list[str]) -> None:
        reply = self._shell.run(argv, check=False)
        if not reply.returncode or not (error := _failures.of_action(reply)):
            return
        if argv[0] == "condor_qedit" and _failures.is_unreached(reply):
            # It says the same of a denial and an outage. A release of no job needs the same right, and tells.
            probe = self._shell.run(["condor_release", "-constraint", "false"], check=False)
            error = _failures.denial(probe) or error
        raise error


# What the starter sets for each job. Other _CONDOR_ variables are the user's settings.
_JOB_VARIABLES = (
    "_CONDOR_ANCESTOR_*",
    "_CONDOR_Assigned*",
    "_CONDOR_BIN",
    "_CONDOR_CHIRP_CONFIG",
    "_CONDOR_CREDS",
    "_CONDOR_JOB_*",
    "_CONDOR_MACHINE_AD",
    "_CONDOR_SCRATCH_DIR*",
    "_CONDOR_SLOT*",
    "_CONDOR_WRAPPER_ERROR_FILE",
    "_CHIRP_*",
    "BATCH_SYSTEM",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "NVIDIA_VISIBLE_DEVICES",
)


def _may_be_factory(folder: Path) -> bool:
    try:
        (folder / _MAYBE_FACTORY).read_bytes()  # a recording keeps the files that are read
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def _is_unmade(handle: Handle, factory: Ad) -> bool:
    return _ids.proc(handle) >= _ads.made(factory)


@contextlib.contextmanager
def _locked(file: Path) -> Iterator[None]:
    try:
        with open(file, "a") as lock:
            with contextlib.suppress(OSError):  # some parallel file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise UnavailableError(f"cannot write to the spool: {error}") from error


def _logged_end(handle: Handle, log: dict[str, Ad]) -> ExitInfo | None:
    if handle.id in log:
        return _ads.exit_info(log[handle.id]) if log[handle.id]["JobStatus"] != _ads.IDLE else None
    made = log.get(f"{_ids.cluster(handle)}.-1", {}).get("JobMaterializeNextProcId")
    if made is not None and _ids.proc(handle) >= made:
        return ExitInfo(State.CANCELLED, reason=_ads.NEVER_STARTED.reason)
    return None
