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
_INDEX = re.compile(r"[0-9]{1,18}")
_MOST_DOTS = 20  # at which a text is tried as a name and a tag


def is_id(journal: Journal, text: str) -> bool:
    """Whether this is an id, which means the same jobs on any later day."""
    match = _ID.fullmatch(text)
    return match is not None and journal.groups.with_id(match["group"]) is not None


def find(journal: Journal, text: str) -> Sequence[int]:
    """The keys of the jobs that an id, a name, a tag or `last` stands for, in the order of submission.

    A job's id means that job. All else means the latest try of each job: see `Tries.with_name`.
    `NAME.S17` and `last.5` are those among them with that tag, or else that index.
    """
    if not isinstance(text, str):
        raise SpecError(f"a job's id is text such as 'k3f9x2', not {text!r:.60}")
    if found := _find_whole(journal, text) or _find_part(journal, text):
        return found
    if found := journal.tries.with_tag(_stored(text)):
        return found
    hint = "`anybatch status` lists the jobs"
    if job := journal.jobs.with_native_id(_stored(text).decode(errors="replace")):
        hint = f"that is the scheduler's id for {job.id}"
    raise SpecError(f"no job has the id or name {text!r:.80}: {hint}")


def _find_whole(journal: Journal, text: str) -> Sequence[int]:
    if text == LAST:
        if (group := journal.groups.latest()) is None:
            raise SpecError("there is no last job: nothing has been submitted")
        return _jobs_of(journal, group)
    match = _ID.fullmatch(text)
    if match and (group := journal.groups.with_id(match["group"])):
        if match["index"] is not None:
            return [_member(journal, group, match["index"])]
        return _jobs_of(journal, group) if group.numbered else group.job_pks
    return journal.tries.with_name(_stored(text))


def _jobs_of(journal: Journal, group: GroupRow) -> Sequence[int]:
    runs = journal.tries.of_group(group) or [group.job_pks]  # which may all be hidden
    return runs[0] if len(runs) == 1 else [pk for run in runs for pk in run]


def _find_part(journal: Journal, text: str) -> list[int]:
    """Both a name and a tag may have dots in them."""
    dots = [position for position, character in enumerate(text) if character == "."]
    for dot in reversed(dots[:_MOST_DOTS]):
        with contextlib.suppress(SpecError):
            whole, part = _find_whole(journal, text[:dot]), text[dot + 1 :]
            if found := journal.tries.tagged_among(whole, _stored(part)):
                return found
            # Where samples have numbers, a missing one must not be taken for another's index.
            if whole and _INDEX.fullmatch(part) and not journal.tries.any_tag_is_a_number(whole):
                return journal.jobs.with_index_among(whole, int(part))
    return []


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
