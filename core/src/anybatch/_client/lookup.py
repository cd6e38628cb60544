"""From what a person types to the jobs that it means."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from anybatch._client import native_ids
from anybatch._engine.cluster import Cluster
from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow
from anybatch._spool.scripts import setting
from anybatch.errors import SpecError

LAST = "last"

_ID = re.compile(r"(?P<group>[a-z][0-9][a-z0-9]{4})(?:\.(?P<index>[0-9]{1,18}))?")
_IN_FILE_NAME = re.compile(r"([0-9]{9,10})(?:[_.]([0-9]{1,18}))?")  # a script's %A, or %A_%a
_INDEX = re.compile(r"[0-9]{1,18}")
_LONGEST_PATTERN = 1000
_MOST_DOTS = 20  # at which a text is tried as a name and a tag


def is_id(journal: Journal, text: str) -> bool:
    """Whether this is an id, which means the same jobs on any later day."""
    match = _ID.fullmatch(text)
    return match is not None and journal.groups.with_id(match["group"]) is not None


def id_in_file_name(journal: Journal, text: str) -> str | None:
    """The id for which a script's files have this number, if there is one."""
    if not (match := _IN_FILE_NAME.fullmatch(text)):
        return None
    id = ".".join(filter(None, [setting.group_of(int(match[1])), match[2]]))
    return id if is_id(journal, id) else None


def find(
    journal: Journal, text: str, cluster: Callable[[], Cluster] | None = None, *, ever: bool = False
) -> Sequence[int]:
    """The keys of the jobs that an id, a name, a tag, a pattern or `last` stands for, in their order.

    A job's id means that job. All else means the latest try of each job: see `Tries.with_name`.
    `NAME.S17` and `last.5` are those among them with that tag, or else that index.

    Args:
        cluster: Gives the cluster whose scheduler's own ids count too.
        ever: A name stands for its jobs in every submission, and not only in the latest.
    """
    if not isinstance(text, str):
        raise SpecError(f"a job's id is text such as 'k3f9x2', not {text!r:.60}")
    if found := _Search(journal, ever=ever, patterns=False).find(text):
        if cluster and text[0].isdecimal():
            _refuse_if_also_native(journal, text, found, cluster)
        return found
    if cluster and (found := native_ids.find(journal, text, cluster)):
        return found
    if id := id_in_file_name(journal, text):
        return find(journal, id)
    hint = "`anybatch status` lists the jobs"
    if _is_pattern(text):
        if found := _Search(journal, ever=ever, patterns=True).find(text):
            return found
        raise SpecError(f"no job's name or tag matches {text!r:.80}: {hint}")
    if text[:1].isdecimal():
        hint += ". A scheduler's id counts only for a job that anybatch has submitted, until it is cleaned"
        hint += ". For an array's job, give the array's id and the index, as in 71_3"
    raise SpecError(f"no job has the id or name {text!r:.80}: {hint}")


def _is_pattern(text: str) -> bool:
    return len(text) <= _LONGEST_PATTERN and any(character in text for character in "*?[")


def _refuse_if_also_native(
    journal: Journal, text: str, named: Sequence[int], cluster: Callable[[], Cluster]
) -> None:
    """A name or a tag can be a number."""
    others = [each for each in native_ids.submissions(journal, text) if each.pks != list(named)]
    if others and (others := native_ids.at(cluster(), others)):
        (job,) = journal.jobs.load(named[:1])
        raise SpecError(
            f"{text:.80} names {job.id} ({job.title}), and is also the scheduler's id for "
            f"{native_ids.describe(journal, others)}: give one of those ids"
        )


@dataclass(frozen=True)
class _Search:
    """Looks among our own ids, names and tags."""

    journal: Journal
    ever: bool
    patterns: bool

    def find(self, text: str) -> Sequence[int]:
        return (
            self._whole(text)
            or self._part(text)
            or self.journal.tries.with_tag(_stored(text), is_pattern=self.patterns)
        )

    def _whole(self, text: str) -> Sequence[int]:
        journal = self.journal
        if text == LAST:
            if (group := journal.groups.latest()) is None:
                raise SpecError("there is no last job: nothing has been submitted")
            return _jobs_of(journal, group)
        match = _ID.fullmatch(text)
        if match and (group := journal.groups.with_id(match["group"])):
            if match["index"] is not None:
                return [_member(journal, group, match["index"])]
            return _jobs_of(journal, group) if group.numbered else group.job_pks
        if self.ever:
            return journal.tries.ever_named(_stored(text), is_pattern=self.patterns)
        if self.patterns:
            return journal.tries.with_name_matching(_stored(text))
        return journal.tries.with_name(_stored(text))

    def _part(self, text: str) -> list[int]:
        """Both a name and a tag may have dots in them."""
        tries = self.journal.tries
        dots = [position for position, character in enumerate(text) if character == "."]
        for dot in reversed(dots[:_MOST_DOTS]):
            with contextlib.suppress(SpecError):
                whole, part = self._whole(text[:dot]), text[dot + 1 :]
                if found := tries.tagged_among(whole, _stored(part), is_pattern=self.patterns):
                    return found
                # Where samples have numbers, a missing one must not be taken for another's index.
                if whole and _INDEX.fullmatch(part) and not tries.any_tag_is_a_number(whole):
                    return self.journal.jobs.with_index_among(whole, int(part))
        return []


def _jobs_of(journal: Journal, group: GroupRow) -> Sequence[int]:
    runs = journal.tries.of_group(group) or [group.job_pks]  # which may all be hidden
    return runs[0] if len(runs) == 1 else [pk for run in runs for pk in run]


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
