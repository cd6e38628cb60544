"""From what a person types to the jobs that it means."""

import contextlib
import os
import re
from collections.abc import Sequence

from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow
from anybatch.errors import SpecError

LAST = "last"

_ID = re.compile(r"(?P<group>[a-z][0-9][a-z0-9]{4})(?:\.(?P<index>[0-9]{1,18}))?")
_NAME_WITH_INDEX = re.compile(r"(?P<name>.+)\.(?P<index>[0-9]{1,18})", re.DOTALL)


def is_id(journal: Journal, text: str) -> bool:
    """Whether this is an id, which means the same jobs on any later day."""
    match = _ID.fullmatch(text)
    return match is not None and journal.groups.with_id(match["group"]) is not None


def find(journal: Journal, text: str) -> Sequence[int]:
    """The keys of the jobs that an id, a name or `last` stands for, in the order of submission.

    A name means the jobs of that name in the latest call that used it, and any others that are open.
    So that it makes no difference who has polled, a failure counts as open until somebody is told of it.
    `NAME.5` and `last.5` are those among them with that index.
    """
    if not isinstance(text, str):
        raise SpecError(f"a job's id is text such as 'k3f9x2', not {text!r:.60}")
    found = _find_whole(journal, text)
    if not found and (match := _NAME_WITH_INDEX.fullmatch(text)):
        with contextlib.suppress(SpecError):
            found = journal.jobs.with_index_among(_find_whole(journal, match["name"]), int(match["index"]))
    if found:
        return found
    hint = "`anybatch status` lists the jobs"
    if job := journal.jobs.with_native_id(_stored(text).decode(errors="replace")):
        hint = f"that is the scheduler's id for {job.id}"
    raise SpecError(f"no job has the id or name {text!r:.80}: {hint}")


def _find_whole(journal: Journal, text: str) -> Sequence[int]:
    if text == LAST:
        if (group := journal.groups.latest()) is None:
            raise SpecError("there is no last job: nothing has been submitted")
        return group.job_pks
    match = _ID.fullmatch(text)
    if match and (group := journal.groups.with_id(match["group"])):
        return group.job_pks if match["index"] is None else [_member(journal, group, match["index"])]
    return journal.jobs.with_name(_stored(text))


def _member(journal: Journal, group: GroupRow, index: str) -> int:
    if pk := journal.jobs.with_index(group, int(index)):
        return pk
    low, high = journal.jobs.index_bounds(group)
    raise SpecError(f"{group.id} has no job {index}: its indices lie between {low} and {high}")


def _stored(name: str) -> bytes:
    """A name as the journal has it."""
    try:
        return os.fsencode(name)
    except UnicodeError:  # no job can have been given it
        return name.encode(errors="replace")
