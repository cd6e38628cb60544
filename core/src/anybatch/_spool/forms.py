"""Chooses between the two forms of a batch's folder. Nothing else asks whether a file system is shared."""

from anybatch._model.values import Capabilities
from anybatch._spool import event_log, layout
from anybatch._spool.protocol import BatchSpool
from anybatch._spool.shared import SharedSpool
from anybatch._spool.staged import StagedSpool


def for_new_batch(
    root: str, group: str, token: str, *, slots: int, pack: int, capabilities: Capabilities
) -> BatchSpool:
    """The form that this backend needs. Nothing is written yet."""
    log = event_log.todays(root) if capabilities.shared_filesystem else None
    return for_batch(root, group, token, slots=slots, pack=pack, log=log, has_manifest=True)


def for_batch(
    root: str, group: str, token: str, *, slots: int, pack: int, log: str | None, has_manifest: bool
) -> BatchSpool:
    """The form that a batch was given, which the journal knows by its event log."""
    folder = layout.batch_folder(root, group, token)
    if log is None:
        return StagedSpool(folder, slots, pack)
    # Jobs read `run`, so a purge of unused files may spare it. But format 1 has nothing better.
    return SharedSpool(folder, slots, pack, log, witness=layout.MANIFEST if has_manifest else "run")
