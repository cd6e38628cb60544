"""Running condor_submit, reading its answer, and finding a batch whose submit gave none."""

import contextlib
import re

from anybatch import Batch, RejectedError, Reply, Shell, UnavailableError
from anybatch_htcondor import (
    _accounting,
    _ads,
    _defaults,
    _description,
    _errors,
    _event_log,
    _factories,
    _ids,
    _status,
)


def submit(shell: Shell, batch: Batch, accounting_user: str | None) -> list[str]:
    """Submit the batch as one cluster, and return its jobs' ids."""
    description = _description.describe(batch, accounting_user)
    try:
        (batch.folder / _description.SCRIPT).write_text(batch.script)
        (batch.folder / _factories.FLAG_FILE).touch()
    except OSError as error:
        raise UnavailableError(f"cannot write to the spool: {error}") from error
    if batch.native:
        _check_by_dry_run(shell, batch, description)

    flags = ["-terse"]
    if _description.is_throttled(batch):
        flags.append("-factory")  # or a schedd that forbids factories takes the batch and starts all of it
    reply = _condor_submit(shell, batch, flags, description)
    if reply.returncode and _errors.may_be_stale_refusal(reply):
        reply = _condor_submit(shell, batch, flags, description)

    # -terse prints the first and the last id, as in "12.0 - 12.9".
    if id_range := re.search(rf"^(\d+)\.0 - \1\.{batch.size - 1}\r?\n", reply.stdout, re.MULTILINE):
        if not _description.is_throttled(batch) and _event_log.shows_plain_cluster(batch.folder):
            with contextlib.suppress(OSError):
                (batch.folder / _factories.FLAG_FILE).unlink()
        return _ids.job_ids(id_range[1], batch.size)
    if refusal := _errors.submit_refusal(reply):
        raise refusal
    if reply.returncode and not _errors.is_unreachable(reply):
        # condor_submit also blames the description when the schedd dies, so only a dry run can tell.
        _check_by_dry_run(shell, batch, description)
    raise _errors.command_error(reply)


def _condor_submit(shell: Shell, batch: Batch, flags: list[str], description: str) -> Reply:
    cwd = _description.working_folder(batch)
    return shell.run(
        ["condor_submit", *flags, "-"], stdin=description, cwd=cwd, check=False, unset=_defaults.to_unset()
    )


def _check_by_dry_run(shell: Shell, batch: Batch, description: str) -> None:
    """Refuse a faulty description, and a misspelt key, of which a real submit would only warn."""
    flags = ["-dry-run", "/dev/null"]
    one_job = _description.for_one_job(description)
    reply = _condor_submit(shell, batch, flags, one_job)
    if not reply.returncode:
        if _errors.warns_of_typo(reply):
            raise RejectedError(reply.message)
        return
    if refusal := _errors.submit_refusal(reply):
        raise refusal
    if reply.prefix_failed or _errors.is_unreachable(reply) or not reply.message:
        raise _errors.command_error(reply)
    # A dry run needs no schedd. If it fails in the same way while other commands work, then it is the
    # description that HTCondor or a site's wrapper objects to, in whatever words.
    shell.run(["condor_config_val", "CONDOR_VERSION"])
    second_reply = _condor_submit(shell, batch, flags, one_job)
    if second_reply.returncode == reply.returncode:
        raise RejectedError(second_reply.message)
    raise reply.unavailable()


def find(shell: Shell, batch: Batch) -> list[str] | None:
    """Return the ids of a batch that may have been submitted, or `None` if there is no trace of it."""
    # The queue comes first, so that a job that leaves it meanwhile is in one of the later places.
    clusters = _queued_clusters(shell, batch) or _logged_clusters(batch) or _past_clusters(shell, batch)
    if not clusters:
        return None
    # A job router's copy has the token too, and a later id.
    return _ids.job_ids(min(clusters, key=int), batch.size)


def _queued_clusters(shell: Shell, batch: Batch) -> list[str]:
    ads = []
    if _description.is_throttled(batch) or _factories.may_be_factory(batch.folder):
        ads = _status.list_factories(shell, [batch.token])
    if not ads:
        ads = _status.list_jobs(shell, [batch.token], _ads.ID_ATTRIBUTES)
    clusters = _ids.clusters_in(ads)
    if ads and not clusters:
        raise _ids.unreadable_id(ads[0])
    return clusters


def _logged_clusters(batch: Batch) -> list[str]:
    try:
        return [_ids.cluster(job_id) for job_id in _event_log.read(batch.folder)]
    except UnavailableError:
        return []


def _past_clusters(shell: Shell, batch: Batch) -> list[str]:
    constraint = f'{_ads.TOKEN} == "{batch.token}"'
    try:
        ads = _accounting.query_history(shell, constraint, limit=1, timeout=_accounting.QUICK_HISTORY_SECONDS)
    except UnavailableError:
        return []
    return _ids.clusters_in(ads)
