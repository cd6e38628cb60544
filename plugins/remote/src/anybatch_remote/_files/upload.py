"""Makes a folder on the cluster hold a plan's files. Only contents that the cluster lacks are sent."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Mapping

from anybatch import SpecError, format_size
from anybatch_remote._files import corrections, ledger, listing
from anybatch_remote._files.listing import Found
from anybatch_remote._files.plan import Plan
from anybatch_remote._files.sides import PROJECT_SUMMARY, Cluster
from anybatch_remote._ssh.connection import Connection
from anybatch_remote._ssh.link import FOREVER, Link
from anybatch_remote._wire.files import EMPTY, Upload, is_among, signature
from anybatch_remote._wire.frames import CHUNK_BYTES

_SETTLED_SECONDS = 3.0  # within this of its last change, a file might change again with no new signature
_SENT_UNASKED = 1024**2  # of new contents, which saves a round trip
_WORTH_A_WORD = 20 * 1024**2


def new_name() -> str:
    return os.urandom(6).hex()


def stage(
    link: Link,
    name: str,
    plan: Plan,
    *,
    is_dry_run: bool = False,
    frozen: bool = False,
    tell: Callable[[str], None] | None = None,
) -> Cluster:
    """A dry run sends only scripts. With `frozen`, a file that differs from its copy there is refused."""
    try:
        found = listing.files_of(plan)
        entries = _entries(found, plan.scripts if is_dry_run else None)
        changes = corrections.find(name, plan)
        edited = _entries(changes.edited, None)
    except OSError as error:
        raise SpecError(f"cannot send {error.filename}: {error.strerror}") from None
    pairs = zip([*entries, *edited], [*found, *changes.edited], strict=True)
    sources = {entry.content: each for entry, each in pairs if entry.kind == "file"}
    entries += _summaries(name, plan, entries)
    upload = os.urandom(8).hex()
    request = {
        "name": name,
        "upload": upload,
        "entries": [*(Upload(path, "folder") for path in sorted(plan.folders)), *entries],
        "roots": sorted({*plan.inputs, *plan.projects}),
        "edited": edited,
        "fetched_as": changes.fetched_as,
        "own_folders": sorted(plan.cluster_folders),
        "parents": sorted(plan.parents),
        "lasting": plan.lasting,
        "frozen": frozen,
    }

    with ledger.opened() as known:
        new = {digest for digest in sources.keys() - {EMPTY} if not known.has_sent(link.host, digest)}
    is_little = sum(sources[digest].status.st_size for digest in new) <= _SENT_UNASKED
    unasked = sorted(new) if is_little else []

    def work(connection: Connection) -> tuple[Cluster, list[str]]:
        while unasked:  # each only once: after a cut, the cluster says what it lacks
            _send(connection, upload, {unasked.pop(): 0}, sources)
        answer = connection.call("stage", **request)
        if lacking := answer.get("lacking"):
            size = sum(sources[digest].status.st_size - offset for digest, offset in lacking.items())
            if tell and size > _WORTH_A_WORD:
                tell(f"sending {format_size(size >> 20 << 20)} to {link.host}")
            _send(connection, upload, lacking, sources)
            answer = connection.call("stage", **request)
        for digest in answer.get("lacking", ()):
            raise SpecError(
                f"{sources[digest].source} changed while it was sent: submit again when it is done"
            )
        return Cluster(answer["path"], connection.home, connection.python), answer["corrected"]

    cluster, corrected = link.run(work, FOREVER)
    with ledger.opened() as known:
        known.note_sent(link.host, new)
        known.note_corrected(name, changes.fetched_as.keys() & corrected)
        if not is_dry_run:
            known.note_submit(name, link.host, plan)
    return cluster


def release(link: Link, name: str | None, *, is_spent: bool = False) -> None:
    """Tell the cluster that its last answer has arrived. If that is lost, it only tidies up later."""
    link.notify({"op": "thanks", "folder": name, "is_spent": is_spent})


def _entries(found: list[Found], only: set[str] | None) -> list[Upload]:
    entries, fresh = [], {}
    with ledger.opened() as known:
        for path, source, status in found:
            if stat.S_ISDIR(status.st_mode):
                entries.append(Upload(path, "folder"))
            elif stat.S_ISLNK(status.st_mode):
                entries.append(Upload(path, "link", os.readlink(source)))
            else:
                state = signature(status)
                digest = EMPTY if only is not None and path not in only else known.digest(source, state)
                if digest is None:
                    with open(source, "rb") as file:
                        digest = hashlib.file_digest(file, "sha256").hexdigest()
                    if status.st_ctime < time.time() - _SETTLED_SECONDS:
                        fresh[source, state] = digest
                entries.append(Upload(path, "file", digest, status.st_mode & 0o777, status.st_mtime))
        known.note_digests(fresh)
    return entries


def _summaries(name: str, plan: Plan, entries: list[Upload]) -> list[Upload]:
    """A farm's jobs have this file as an input in the place of `.`, so they run again if the project changes.

    The farm's own files do not count, since it knows what a change to them means. Nor does what it has made.
    """
    if not (plan.lasting and plan.projects):
        return []
    with ledger.opened() as known:
        aside = plan.read | {path for path, _, _ in known.placed(name)}
    listed = sorted((each.path, each.content) for each in entries if each.content and each.path not in aside)
    found = []
    for folder in plan.projects:
        digest = hashlib.sha256(ascii([each for each in listed if is_among(each[0], {folder})]).encode())
        found.append(Upload(os.path.join(folder, PROJECT_SUMMARY), "text", digest.hexdigest()))
    return found


def _send(
    connection: Connection, upload: str, lacking: Mapping[str, int], sources: Mapping[str, Found]
) -> None:
    for digest, offset in lacking.items():
        with open(sources[digest].source, "rb") as file:
            file.seek(offset)
            is_last = False
            while not is_last:
                data = file.read(CHUNK_BYTES)
                is_last = len(data) < CHUNK_BYTES
                header = {
                    "op": "put",
                    "digest": digest,
                    "upload": upload,
                    "offset": offset,
                    "is_last": is_last,
                }
                connection.channel.send(header, data)
                offset += len(data)
