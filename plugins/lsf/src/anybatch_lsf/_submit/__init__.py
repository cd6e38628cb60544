"""Submit a batch with `bsub`, and find one whose `bsub` gave no answer."""

import re
from collections.abc import Sequence
from pathlib import Path

from anybatch import Batch, ConfigError, Handle, Reply, UnavailableError
from anybatch_lsf import _accounting, _defaults, _errors, _ids, _status
from anybatch_lsf._cluster import TRY_ONCE, Cluster
from anybatch_lsf._status import formats
from anybatch_lsf._submit import command

_SUBMITTED = re.compile(rf"Job <({_ids.NUMBER_PATTERN})> is submitted")
# Nothing is submitted while `find` waits, and bhist can read event files for minutes.
_FIND_HISTORY_SECONDS = 3.0


def submit(cluster: Cluster, batch: Batch) -> list[str]:
    """Submit the batch, and return the id of each element."""
    reply = _bsub(cluster, batch, batch.after, paired=batch.paired)
    if batch.after and _refused_for_parents(reply):
        # A parent is forgotten, or the two arrays differ in size. Name just the parents that are left.
        reply = _bsub(cluster, batch, _status.still_queued(cluster, batch.after), paired=False)
        if _refused_for_parents(reply):
            raise UnavailableError(reply.message)

    # Sites print their own text around the job's number, and the exit status proves nothing.
    numbers = set(_SUBMITTED.findall(_errors.both_streams(reply)))
    if not numbers:
        raise _errors.submit_error(reply, cluster.shell.prefix, has_parents=bool(batch.after))
    if len(numbers) > 1 or _errors.says_not_submitted(reply):
        # One number is of a job that a site's script sent. `find` can tell whether ours is there.
        raise reply.unavailable()
    (number,) = numbers
    if command.is_array(batch, cluster.site):
        return _ids.elements(number, batch.size)
    return [number]


def find(cluster: Cluster, batch: Batch) -> list[str] | None:
    """Look the batch up by the token in its name. Return the id of each element, or `None`."""
    found = _find_in_queue(cluster, batch.token) or _find_in_history(cluster, batch.token)
    if not found:
        return None
    # LSB_BSUB_ERR_RETRY can submit twice. Take the first: the claim lets only one of them run the command.
    number = _ids.numbers(found)[0]
    is_plain_job = _ids.indices_by_number(found)[number] == [_ids.NO_INDEX]
    if batch.size == 1 and is_plain_job:
        return [number]
    return _ids.elements(number, batch.size)


def _bsub(cluster: Cluster, batch: Batch, parents: Sequence[Handle], *, paired: bool) -> Reply:
    # The job has its submitter's defaults already. Those of a remote login are the same for every sender.
    senders_defaults = () if cluster.shell.prefix else _defaults.VARIABLES
    return cluster.shell.run(
        command.argv(batch, cluster.site, cluster.options, parents, paired=paired),
        stdin=command.script(batch),
        check=False,
        env=TRY_ONCE,
        unset=(*command.UNSET_VARIABLES, *senders_defaults),
        cwd=Path("/"),  # the job starts in this folder, so it must be one that every node has
    )


def _refused_for_parents(reply: Reply) -> bool:
    return not _SUBMITTED.search(reply.stdout + reply.stderr) and _errors.says_bad_condition(reply)


def _find_in_queue(cluster: Cluster, token: str) -> list[str]:
    pattern = f"{token}*"
    reply = cluster.query(["bjobs", "-a", "-w", "-J", pattern])
    rows = formats.parse_wide(reply.stdout)
    if not rows and pattern not in formats.not_found(reply):
        raise _errors.query_error(reply)
    return [row.id for row in rows if token in row.name]


def _find_in_history(cluster: Cluster, token: str) -> list[str]:
    try:
        records = _accounting.bhist(cluster, ["-a", "-J", f"{token}*"], timeout=_FIND_HISTORY_SECONDS)
    except (UnavailableError, ConfigError):
        return []
    return [record.id for record in records if token in record.name]
