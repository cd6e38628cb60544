"""Submit a batch with `qsub`, and find one whose `qsub` gave no answer."""

from pathlib import Path

from anybatch import Batch, QueueFullError, Reply
from anybatch_pbs import _errors, _ids, _script
from anybatch_pbs._dialects import PRO
from anybatch_pbs._options import Options
from anybatch_pbs._site import Site
from anybatch_pbs._submit import command


def submit(site: Site, options: Options, batch: Batch) -> list[str]:
    """Submit the batch, and return the id of each element."""
    argv = command.argv(batch, site.dialect, options, _remaining_parents(site, batch))
    command.refuse_forbidden(site.shell, argv, site.dialect)
    # From the root folder, because Pro copies the folder's name into its JSON and spoils that.
    reply = site.shell.run(argv, stdin=_script.text(batch), check=False, cwd=Path("/"))
    if element_ids := _element_ids(site, batch, reply):
        return element_ids
    raise _errors.submit_error(reply, site.dialect, site.shell.prefix, has_parents=bool(batch.after))


def find(site: Site, batch: Batch) -> list[str] | None:
    """Look the batch up by its name. Return the id of each element, or `None`."""
    if site.dialect is PRO:
        reply = site.shell.run(["qselect", "-x", "-N", batch.name], check=False)
        if not _errors.says_no_history(reply):
            return _read_qselect(site, batch, reply)
    elif batch.size > 1:
        # Torque knows an array only by its elements' names. The first is made first, the last ends last.
        first, last = f"{batch.name}-0", f"{batch.name}-{batch.size - 1}"
        return _find_by_name(site, batch, first) or _find_by_name(site, batch, last)
    return _find_by_name(site, batch, batch.name)


def _remaining_parents(site: Site, batch: Batch) -> list[str]:
    """Leave out parents that have ended. Torque would refuse the child, and Pro may accept and drop it."""
    listing = site.list_jobs(handle.id for handle in batch.after)
    parents = _ids.whole_jobs(job.id for job in listing.find_not_ended(batch.after).values())
    if len(list(site.shell.chunks(parents))) > 1:  # Torque reads 64 KB of them, which is about one chunk
        raise QueueFullError(
            f"one PBS job cannot wait for {len(parents)} others: it is sent when fewer remain"
        )
    return parents


def _find_by_name(site: Site, batch: Batch, name: str) -> list[str] | None:
    return _read_qselect(site, batch, site.shell.run(["qselect", "-N", name], check=False))


def _read_qselect(site: Site, batch: Batch, reply: Reply) -> list[str] | None:
    """Return what `qselect` found. Only silence, or a login banner, means that there is no such job."""
    if reply.returncode:
        raise _errors.query_error(reply)
    if element_ids := _element_ids(site, batch, reply):
        return element_ids
    only_banner = site.has_banner and reply.stdout.endswith("\n")
    if reply.stdout.strip() and not only_banner:
        raise reply.unavailable()
    return None


def _element_ids(site: Site, batch: Batch, reply: Reply) -> list[str] | None:
    """Return the id of each element, if `qsub` or `qselect` has printed an id of the batch."""
    is_plain_job = batch.size == 1
    printed = [job_id for job_id in _ids.in_output(reply.stdout) if _ids.is_plain_job(job_id) == is_plain_job]
    found = _ids.whole_jobs(job_id for job_id in printed if _ids.names_server(job_id))
    if len(found) != 1:
        # Some sites' ids are bare numbers. Only the job's name tells those from a line of a banner.
        found = _ids.whole_jobs(_with_token(site, printed, batch.token))
    if not found:
        return None
    return [_ids.element(min(found), index) for index in range(batch.size)]


def _with_token(site: Site, job_ids: list[str], token: str) -> list[str]:
    """Ask `qstat` which of these jobs have the token in their name."""
    listing = site.list_jobs(_ids.without_server(job_id) for job_id in job_ids)
    ours = []
    for job_id in job_ids:
        if any(token in member["job_name"] for member in listing.members(job_id)):
            ours.append(job_id)
    return ours
