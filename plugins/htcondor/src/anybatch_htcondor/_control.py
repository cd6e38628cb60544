"""Cancelling, holding, releasing and reordering jobs, including those that a factory has yet to make."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from anybatch import ConfigError, Handle, RejectedError, Shell, UnreadableError
from anybatch_htcondor import _ads, _errors, _factories, _ids, _status
from anybatch_htcondor._ads import CANCEL_MARK, HOLD_MARK, Ad
from anybatch_htcondor._ids import Key


def cancel(shell: Shell, handles: Sequence[Handle]) -> None:
    """Remove these jobs."""
    not_removed = f"JobStatus != {_ads.REMOVED}"
    try:
        _cancel_unmade(shell, handles)
    except (UnreadableError, ConfigError):
        _run_on_jobs(shell, "condor_rm", handles, not_removed)  # the jobs that exist need no query
        raise
    _run_on_jobs(shell, "condor_rm", handles, not_removed)


def hold(shell: Shell, handles: Sequence[Handle]) -> None:
    """Hold those of these jobs that wait. condor_hold would kill one that runs."""
    _set_marks(shell, _status.unmade_jobs(shell, handles), HOLD_MARK, marked=True)
    _run_on_jobs(shell, "condor_hold", handles, f"JobStatus == {_ads.IDLE}")


def release(shell: Shell, handles: Sequence[Handle]) -> None:
    """Release these jobs, whether a mark or condor_hold holds them."""
    _set_marks(shell, _status.factory_ads(shell, handles), HOLD_MARK, marked=False)
    _run_on_jobs(shell, "condor_release", handles, f"JobStatus == {_ads.HELD}")


def set_priority(shell: Shell, handles: Sequence[Handle], priority: int) -> None:
    """Change the priority of these jobs, which must all exist."""
    if unmade := list(_status.unmade_jobs(shell, handles)):
        raise RejectedError(
            f"HTCondor job {unmade[0].id} waits for its turn and does not exist yet: "
            "give the priority when you submit"
        )
    _run_on_jobs(shell, "condor_qedit", handles, "true", f"JobPrio={priority}")


def _cancel_unmade(shell: Shell, handles: Sequence[Handle]) -> None:
    """Remove each factory none of whose jobs is to stay, and mark the unmade jobs of the others."""
    unmade = _status.unmade_jobs(shell, handles)
    ads = _status.list_jobs(shell, {handle.token for handle in unmade}, _ads.ID_ATTRIBUTES)
    queued = [_ids.job_key(ad) for ad in ads]
    cancelled = {Key(handle.token, handle.id) for handle in handles}
    factories = {Key(handle.token, _ids.cluster(handle.id)): ad for handle, ad in unmade.items()}
    removed_tokens = set()
    for cluster, factory in factories.items():
        if _is_wholly_cancelled(cluster, factory, queued, cancelled):
            _run(shell, ["condor_rm", cluster.id])  # only this form stops the factory
            removed_tokens.add(cluster.token)
    to_mark = [handle for handle in unmade if handle.token not in removed_tokens]
    _set_marks(shell, to_mark, CANCEL_MARK, marked=True)


def _is_wholly_cancelled(cluster: Key, factory: Ad, queued: list[Key | None], cancelled: set[Key]) -> bool:
    """Return True if each remaining job of a factory, made or not, is cancelled now or was marked before."""
    total = _factories.total_jobs(factory)
    if total is None or None in queued:
        return False  # we cannot tell which jobs remain
    remaining = [_ids.proc(job.id) for job in queued if job and job.token == cluster.token]
    remaining += range(_factories.next_proc(factory), total)
    for proc in remaining:
        job = Key(cluster.token, f"{cluster.id}.{proc}")
        if job not in cancelled and not _factories.is_marked(factory, CANCEL_MARK, proc):
            return False
    return True


def _set_marks(shell: Shell, handles: Iterable[Handle], attribute: str, *, marked: bool) -> None:
    """Mark or unmark these jobs in their factories, with at most one condor_qedit for each factory."""
    procs_by_batch = defaultdict(set)
    for handle in handles:
        procs_by_batch[handle.token, handle.folder].add(_ids.proc(handle.id))
    readers = [f"{name}={expression}" for name, expression in _factories.MARK_READERS.items()]
    for (token, folder), procs in procs_by_batch.items():
        with _factories.marks_locked(folder):
            for factory in _status.list_factories(shell, [token]):
                cluster = _ids.cluster_key(factory)
                if cluster is None:
                    raise _ids.unreadable_id(factory)
                marks = _factories.changed_marks(factory, attribute, procs, marked)
                if marks != _factories.marks(factory, attribute):
                    _run(shell, ["condor_qedit", cluster.id, f'{attribute}="{marks}"', *readers])


def _run_on_jobs(
    shell: Shell, command: str, handles: Sequence[Handle], condition: str, *arguments: str
) -> None:
    """Run a command on those of these jobs that meet the condition."""
    for chunk in _ids.chunks(handles):
        _run(shell, [command, "-constraint", f"{condition} && ({_ids.constraint(chunk)})", *arguments])


def _run(shell: Shell, argv: list[str]) -> None:
    """Run a command that changes jobs. That it finds no job is no error."""
    reply = shell.run(argv, check=False)
    if not reply.returncode:
        return
    error = _errors.control_error(reply)
    if error is None:
        return
    if argv[0] == "condor_qedit" and _errors.is_unreachable(reply):
        # It says the same of a denial and an outage. A release of no job needs the same right, and tells.
        probe = shell.run(["condor_release", "-constraint", "false"], check=False)
        error = _errors.denial(probe) or error
    raise error
