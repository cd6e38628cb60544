"""Cancel, hold, release, signal and reprioritise jobs.

Each action lists the jobs first. So it reaches only ids that are still ours, in a state that it fits.
"""

import re
from collections.abc import Collection, Sequence

from anybatch import Handle, SpecError
from anybatch_lsf import _errors, _ids, _status
from anybatch_lsf._cluster import TRY_ONCE, Cluster
from anybatch_lsf._submit import resources

_SIGNAL_NAME = re.compile("[A-Z][A-Z0-9]*")


def cancel(cluster: Cluster, handles: Sequence[Handle]) -> None:
    targets = _ids.exactly(handle.id for handle in _status.still_queued(cluster, handles))
    for chunk in cluster.chunks(targets):
        _run(cluster, ["bkill", *chunk], cancelling=True)


def hold(cluster: Cluster, handles: Sequence[Handle]) -> None:
    """Hold the jobs that still wait. `bstop` would suspend one that runs."""
    for chunk in cluster.chunks(_ids_in_state(cluster, handles, {"PEND", "WAIT"})):
        _run(cluster, ["bstop", *chunk])


def release(cluster: Cluster, handles: Sequence[Handle]) -> None:
    for chunk in cluster.chunks(_ids_in_state(cluster, handles, {"PSUSP", "USUSP"})):
        _run(cluster, ["bresume", *chunk])


def send_signal(cluster: Cluster, handles: Sequence[Handle], signal: str) -> None:
    name = signal.removeprefix("SIG")
    if not _SIGNAL_NAME.fullmatch(name):
        raise SpecError(f"{signal!r:.40} is not the name of a signal, such as 'USR1'")
    for chunk in cluster.chunks(_ids_in_state(cluster, handles, {"RUN", "USUSP", "SSUSP", "UNKWN"})):
        _run(cluster, ["bkill", "-s", name, *chunk])


def set_priority(cluster: Cluster, handles: Sequence[Handle], priority: int) -> None:
    level = resources.user_priority(priority, cluster.site)
    for target in _ids_in_state(cluster, handles, {"PEND", "PSUSP"}):  # bmod takes one at a time
        _run(cluster, ["bmod", "-sp", level, target])


def _ids_in_state(cluster: Cluster, handles: Sequence[Handle], stats: Collection[str]) -> list[str]:
    """Return ids and ranges that select those of the jobs whose STAT is one of `stats`."""
    rows = _status.list_jobs(cluster, handles)
    return _ids.exactly(handle.id for handle, row in rows.items() if row.stat in stats)


def _run(cluster: Cluster, argv: list[str], *, cancelling: bool = False) -> None:
    reply = cluster.shell.run(argv, check=False, env=TRY_ONCE)
    _errors.check_action(reply, cancelling=cancelling)
