"""What `retry` and `clean` mean for the folders on the cluster."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence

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


@contextlib.contextmanager
def cleaning(link: Link, *, lasting_too: bool, tell: Callable[[str], None]) -> Iterator[None]:
    """After the block, remove the folders that no job needs, unless they hold work that never came back."""
    link.run(lambda connection: connection.call("note_streams"))
    yield
    orphans = link.run(lambda connection: connection.call("orphans", lasting_too=lasting_too))
    spent = []
    with ledger.opened() as known:
        for name, orphan in orphans.items():
            files = fetching.well_formed(orphan["outputs"])
            if left := [each for each in files if not known.has_fetched(name, each.path, each.signature)]:
                example = f"{link.host}:{orphan['path']}{left[0].path}"
                more = f" and {len(left) - 1:,} more" if len(left) > 1 else ""
                tell(f"kept what was never fetched, for you to copy or delete there: {example}{more}")
            else:
                spent.append(name)
    link.run(lambda connection: connection.call("sweep", names=spent))
    with ledger.opened() as known:
        known.forget(spent)

    def has_jobs(label: str) -> bool:
        call = encode([[], {"label": label}])
        return bool(link.run(lambda each: each.call("method", name="jobs", job=None, cwd=None, call=call)))

    labels.remove_unused(link.host, has_jobs)
