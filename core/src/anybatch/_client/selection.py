"""From what a person types to the jobs that it means."""

import contextlib
import os
import re
from collections.abc import Iterable

from anybatch._engine import entries
from anybatch._journal.database import IN, Journal, Row, many
from anybatch.errors import SpecError

_ID = re.compile(r"([a-z][0-9][a-z0-9]{4})(?:\.([0-9]{1,18}))?")


def _group(journal: Journal, selector: str) -> tuple[Row, str | None] | None:
    match = _ID.fullmatch(selector)
    rows = journal.rows("SELECT * FROM groups WHERE id = ?", match[1]) if match else []
    return (rows[0], match[2]) if match and rows else None


def is_id(journal: Journal, selector: str) -> bool:
    """Whether this is an id, which means the same jobs on any later day."""
    return _group(journal, selector) is not None


def select(journal: Journal, selector: str, *, members: bool = True) -> list[int]:
    """The keys of the jobs that an id, a name or `last` stands for.

    A name means the jobs of that name in the latest call that used it, and any others that are open.
    With `members`, `NAME.5` and `last.5` are those with that index.
    """
    if not isinstance(selector, str):
        raise SpecError(f"a job's id is text such as 'k3f9x2', not {selector!r:.60}")
    group, index = _group(journal, selector) or (None, None)
    if selector == "last":
        group = next(iter(journal.rows("SELECT * FROM groups ORDER BY pk DESC LIMIT 1")), None)
        if group is None:
            raise SpecError("there is no last job: nothing has been submitted")
    if group and index is None:
        return list(range(group["first"], group["first"] + group["size"]))
    if group and index:
        if pk := journal.value("SELECT pk FROM jobs WHERE grp = ? AND idx = ?", group["pk"], int(index)):
            return [pk]
        low, high = journal.rows("SELECT min(idx), max(idx) FROM jobs WHERE grp = ?", group["pk"])[0]
        raise SpecError(f"{group['id']} has no job {index}: its indices lie between {low} and {high}")
    name = selector.encode(errors="surrogateescape" if _encodable(selector) else "replace")
    named = journal.rows("SELECT pk, grp, phase FROM jobs WHERE name = ? ORDER BY pk", name)
    if named:
        return [pk for pk, grp, phase in named if grp == named[-1]["grp"] or phase < 2]
    if members and (member := re.fullmatch(r"(.+)\.([0-9]{1,18})", selector, re.DOTALL)):
        with contextlib.suppress(SpecError):
            query = f"SELECT pk FROM jobs WHERE pk {IN} AND idx = ? ORDER BY pk"
            if found := journal.rows(query, many(select(journal, member[1], members=False)), int(member[2])):
                return [pk for (pk,) in found]
    native = journal.rows(
        f"{entries.SELECT} WHERE j.native_id = ? ORDER BY j.pk DESC LIMIT 1", name.decode(errors="replace")
    )
    hint = (
        f"that is the scheduler's id for {entries.job_id(native[0])}"
        if native
        else "`anybatch status` lists the jobs"
    )
    raise SpecError(f"no job has the id or name {selector!r:.80}: {hint}")


def _encodable(text: str) -> bool:
    try:
        os.fsencode(text)
    except UnicodeError:
        return False
    return True


def identify(journal: Journal, pks: Iterable[int]) -> list[tuple[int, str]]:
    """These jobs' keys with their ids, in the order of submission."""
    query = f"""SELECT j.pk, CASE WHEN g.numbered THEN g.id || '.' || j.idx ELSE g.id END
        FROM jobs j JOIN groups g ON g.pk = j.grp WHERE j.pk {IN} ORDER BY j.pk"""
    return [(pk, job_id) for pk, job_id in journal.rows(query, many(pks))]


def ids(journal: Journal, pks: Iterable[int]) -> list[str]:
    """These jobs' ids."""
    return [job_id for _, job_id in identify(journal, pks)]
