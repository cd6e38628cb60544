"""What `retry` and `clean` mean for the folders on the cluster."""

import os
from collections.abc import Callable, Iterable, Sequence

from anybatch import SpecError
from anybatch_remote._files import fetching, labels, ledger, upload
from anybatch_remote._files.sides import FILE_FIELDS
from anybatch_remote._ssh.link import Link
from anybatch_remote._wire.values import encode


def refresh_for_retry(link: Link, ids: Sequence[str], changed_fields: Iterable[str]) -> list[str]:
    """A retry takes scripts and inputs as they are now, as it would at home. Returns the folders' names."""
    for name in sorted({*changed_fields} & {*FILE_FIELDS}):
        raise SpecError(
            f"a retry on a remote keeps each job's files: leave out {name}, or submit the job anew"
        )
    refreshed = []
    for name, is_busy in link.run(lambda connection: connection.call("pin", ids=ids))["folders"].items():
        with ledger.opened() as known:
            folder = known.folder(name)
        if folder:
            folder.plan.parents.clear()  # it has their outputs, and a name may mean another job by now
            upload.stage(link, name, folder.plan, frozen=is_busy and not folder.plan.lasting)
            refreshed.append(name)
    return refreshed


def sweep(link: Link, *, lasting_too: bool, tell: Callable[[str], None]) -> None:
    """Empty the folders that no job needs any more, but for the work in them that never came back."""
    orphans = link.run(lambda connection: connection.call("orphans", lasting_too=lasting_too))
    with ledger.opened() as known:
        kept = {
            name: [each.path for each in fetching.well_formed(orphan["made"]) if not known.has_fetched(each)]
            for name, orphan in orphans.items()
        }
    link.run(lambda connection: connection.call("sweep", kept=kept))
    with ledger.opened() as known:
        known.forget(kept)
    if left := [orphans[name]["path"] + path for name, paths in kept.items() for path in paths]:
        more = f" and {len(left) - 1:,} more under {os.path.commonpath(left)}" if len(left) > 1 else ""
        tell(f"kept what was never fetched, for you to copy or delete on {link.host}: {left[0]}{more}")

    def has_jobs(label: str) -> bool:
        call = encode([[], {"label": label}])
        return bool(link.run(lambda each: each.call("method", name="jobs", job=None, cwd=None, call=call)))

    labels.remove_unused(link.host, has_jobs)
