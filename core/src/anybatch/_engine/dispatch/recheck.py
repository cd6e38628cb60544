"""The site's rules, just before a submit. A request may have grown since its job was checked."""

from collections.abc import Sequence

from anybatch._engine.cluster import Cluster
from anybatch._engine.dispatch import unsent
from anybatch._engine.site_rules import SiteRules, shown
from anybatch._journal.rows import JobRow
from anybatch._model.placement import PLACEMENT, without_policies
from anybatch._model.request import decode_request, encode_request
from anybatch._model.workers import SIZES
from anybatch._spool.group_folder import Variables
from anybatch.errors import RejectedError

_AMOUNTS = (*SIZES, "time")


def check_limits(cluster: Cluster, request: str) -> None:
    """Refuse a request that is above a limit as the limits are now."""
    cluster.check_limits(request)
    if above := SiteRules(cluster).above_limits(decode_request(request)):
        source = cluster.config.sources["limits", above[0]]
        raise RejectedError(f"{shown(*above)} is above the limit that is now in {source}: ask for less")


def show_to_policies(cluster: Cluster, rows: Sequence[JobRow], variables: Variables) -> bool:
    """Let the policies move, cut or refuse the jobs and workers whose size has changed. True if they did."""
    if not cluster.backend.adjusts:
        return False
    group, has_changed = rows[0].group, False
    rules = SiteRules(cluster, min(group.pack or 1, len(rows)))
    for row in rows:
        if (row.pk, row.request) in cluster.just_adjusted:
            cluster.just_adjusted.remove((row.pk, row.request))
            continue
        try:
            request = _adjusted_request(cluster, rules, row, variables)
        except RejectedError as error:
            if row.is_worker:  # it may ask for less
                raise
            unsent.end_as_refused(cluster.journal, [row.pk], error)
            has_changed = True
            continue
        if request:
            with cluster.journal.changing() as change:
                change.change_request(row, request)
            cluster.just_adjusted.add((row.pk, request))
            has_changed = True
    return has_changed


def _adjusted_request(cluster: Cluster, rules: SiteRules, row: JobRow, variables: Variables) -> str | None:
    """`None` if it stays. No amount is raised, since a refused worker has to be able to ask for less."""
    stored, asked = row.submitted_fields(), decode_request(row.request)
    if all(asked.get(name) == stored.get(name) for name in _AMOUNTS):
        return None
    job = without_policies(stored | {name: asked[name] for name in _AMOUNTS if name in asked}, stored)
    if row.env is not None:
        job["env"] = dict(variables.own[row.env])
    adjusted = rules.adjust(job)

    new = {name: value for name, value in asked.items() if name not in PLACEMENT}
    new |= {
        name: min(asked[name], adjusted[name])
        for name in ("memory", "time")
        if name in asked and name in adjusted
    }
    if "queue" in adjusted:
        new["queue"] = adjusted["queue"]
    if cluster.name in adjusted.get("native", {}):
        new["native"] = {cluster.name: adjusted["native"][cluster.name]}
    request = encode_request(new)
    return None if decode_request(request) == asked else request
