"""Forgets groups that have ended, and deletes their files in the spool."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from anybatch._engine import entries
from anybatch._journal.database import Journal, Row
from anybatch._model import fields
from anybatch._spool import layout as spool

_BELL_DAYS = 7
_REMOVABLE = """
    SELECT * FROM groups g WHERE open = 0 AND changed <= ?
    AND NOT EXISTS (SELECT 1 FROM batches b WHERE grp = g.pk
        AND (unanswered OR EXISTS (SELECT 1 FROM cancels WHERE batch = b.pk)))
    AND NOT EXISTS (SELECT 1 FROM edges e JOIN jobs child ON child.pk = e.child
        WHERE e.parent BETWEEN g.first AND g.first + g.size - 1 AND child.phase < 2)
    AND NOT EXISTS (SELECT 1 FROM groups WHERE label = g.label AND open > 0)
"""


def removable(journal: Journal, older_than: float) -> list[Row]:
    """Groups that ended this many seconds ago or more, and that no open job needs."""
    return journal.rows(_REMOVABLE, time.time() - older_than)


def forget(journal: Journal, group: Row) -> None:
    """Delete a group's rows."""
    span = group["first"], group["first"] + group["size"] - 1
    with journal.transaction():
        for table in ("elements", "cancels"):
            journal.rows(
                f"DELETE FROM {table} WHERE batch IN (SELECT pk FROM batches WHERE grp = ?)", group["pk"]
            )
        journal.rows("DELETE FROM batches WHERE grp = ?", group["pk"])
        for table, column in (("edges", "parent"), ("edges", "child"), ("attempts", "job"), ("jobs", "pk")):
            journal.rows(f"DELETE FROM {table} WHERE {column} BETWEEN ? AND ?", *span)
        journal.rows("DELETE FROM groups WHERE pk = ?", group["pk"])


def _named(journal: Journal, group: Row) -> Iterator[str]:
    """The files that the group's jobs name."""
    query = (
        f"""{entries.SELECT} WHERE j.grp = ? AND (instr(j.spec, '"stdout"') OR instr(j.spec, '"stderr"'))"""
    )
    for row in journal.rows(query, group["pk"]):
        spec = fields.decode(row["spec"])
        for stream in ("stdout", "stderr"):
            if path := spool.named_path(spec, stream, entries.job_id(row), row["idx"], entries.name(row)):
                yield os.path.normpath(path)


def clean(journal: Journal, groups: Sequence[Row], *, labels: bool = True) -> int:
    """Remove these groups, and count their jobs. The files go first, so none is ever orphaned."""
    for group in groups:
        root = os.fsdecode(group["spool"])
        folder = spool.group_folder(root, group["id"])
        if not any(path.startswith(f"{folder}/") for path in _named(journal, group)):
            spool.remove(folder)
    for start in range(0, len(groups), 200):
        with journal.transaction():
            for group in groups[start : start + 200]:
                forget(journal, group)
    for stored, label in {(group["spool"], group["label"]) for group in groups if labels and group["label"]}:
        if not journal.rows("SELECT 1 FROM groups WHERE label = ?", label):
            spool.remove(spool.label_folder(os.fsdecode(stored), os.fsdecode(label)))
    rung = {
        os.fsdecode(row[0])
        for row in journal.rows("SELECT DISTINCT bell FROM batches WHERE open > 0 AND bell IS NOT NULL")
    }
    for stored in {group["spool"] for group in groups}:
        for bell in Path(os.fsdecode(stored), "bells").glob("[0-9]" * 8):
            with contextlib.suppress(OSError):
                if str(bell) not in rung and bell.stat().st_mtime < time.time() - _BELL_DAYS * 86400:
                    bell.unlink()
    return sum(group["size"] for group in groups)
