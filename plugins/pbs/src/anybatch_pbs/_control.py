"""Cancel, hold, release, signal and reprioritise jobs.

Each action lists the jobs first. So it reaches only ids that are still ours, and have not ended.
"""

from collections.abc import Callable, Iterable, Sequence

from anybatch import ConfigError, Handle, RejectedError, UnavailableError
from anybatch_pbs import _errors, _ids, _script
from anybatch_pbs._dialects import TORQUE
from anybatch_pbs._qstat.job import Job
from anybatch_pbs._qstat.listing import Listing
from anybatch_pbs._qstat.query import MAX_IDS_PER_COMMAND
from anybatch_pbs._site import Site
from anybatch_pbs._submit import resources


def cancel(site: Site, handles: Sequence[Handle]) -> None:
    listing = site.list_jobs(handle.id for handle in handles)
    jobs = _jobs_to_act_on(listing, handles)
    _run(site, ["qdel"], _fewest_ids(jobs, listing, is_affected=lambda job: not job.ended))


def hold(site: Site, handles: Sequence[Handle]) -> None:
    _change_waiting_jobs(site, handles, ["qhold"], verb="hold")


def release(site: Site, handles: Sequence[Handle]) -> None:
    _change_waiting_jobs(site, handles, ["qrls"], verb="release")


def set_priority(site: Site, handles: Sequence[Handle], priority: object) -> None:
    _change_waiting_jobs(site, handles, ["qalter", "-p", resources.priority(priority)], verb="reorder")


def send_signal(site: Site, handles: Sequence[Handle], name: str) -> None:
    """Signal the jobs. `_script` says why most signals go by way of a file."""
    targets = site.list_jobs(handle.id for handle in handles).find_not_ended(handles)
    if name in _script.RELAYED_SIGNALS:
        for handle in targets:
            path = _script.signal_file(handle)
            try:
                path.write_text(f"{name}\n")
            except OSError as error:
                raise ConfigError(f"cannot write {path} to send the signal: {error.strerror}") from None
        name = _script.WAKE_UP_SIGNAL
    _run(site, ["qsig", "-s", f"SIG{name}"], [handle.id for handle in targets])


def _change_waiting_jobs(site: Site, handles: Sequence[Handle], command: list[str], *, verb: str) -> None:
    """Run a command on the jobs that wait. A hold would checkpoint a running job, where a site has that."""
    listing = site.list_jobs(handle.id for handle in handles)
    waiting = [job for job in _jobs_to_act_on(listing, handles) if job.waiting]
    if site.dialect is TORQUE:
        _run(site, command, [job.id for job in waiting])
        return
    # Pro takes these commands only for a plain job or a whole array.
    targets = _fewest_ids(waiting, listing, is_affected=lambda job: job.waiting)
    for target in targets:
        if not _ids.is_element(target):
            continue
        if listing.is_cache_miss(target):
            raise UnavailableError(f"qstat does not list {_ids.whole_job(target)} yet: try again in a minute")
        raise RejectedError(
            f"PBS cannot {verb} {target} apart from the rest of its array: name the whole group"
        )
    _run(site, command, targets)


def _jobs_to_act_on(listing: Listing, handles: Sequence[Handle]) -> list[Job]:
    jobs = list(listing.find_not_ended(handles).values())
    for array in _ids.whole_jobs(job.id for job in jobs):
        if listing.is_being_created(array):
            raise UnavailableError(f"Torque is still making the elements of {array}: try again in a moment")
    return jobs


def _fewest_ids(jobs: Iterable[Job], listing: Listing, is_affected: Callable[[Job], bool]) -> list[str]:
    """Return these jobs' ids, with an array's in place of its elements where that affects no other one."""
    chosen_by_whole_job: dict[str, list[str]] = {}
    for job in jobs:
        chosen_by_whole_job.setdefault(_ids.whole_job(job.id), []).append(job.id)
    targets = []
    for whole_job, chosen in chosen_by_whole_job.items():
        affected = {member.id for member in listing.members(whole_job) if is_affected(member)}
        if affected.issubset(chosen) and not listing.is_cache_miss(whole_job):
            targets.append(whole_job)
        else:
            targets += chosen
    return targets


def _run(site: Site, command: list[str], job_ids: Iterable[str]) -> None:
    """Act on all jobs that PBS will act on, and then raise the first refusal."""
    refusals = []
    for chunk in site.shell.chunks(job_ids, MAX_IDS_PER_COMMAND):
        error = _errors.action_error(site.shell.run([*command, *chunk], check=False))
        if isinstance(error, UnavailableError | ConfigError):
            raise error
        if error:
            refusals.append(error)
    if refusals:
        raise refusals[0]
