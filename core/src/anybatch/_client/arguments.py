"""Checks what programs pass to a `Client`, and turns jobs in any form into the journal's keys."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from anybatch._client import lookup
from anybatch._client.context import Context
from anybatch._client.job import Job, jobs_for
from anybatch._client.receipts import Receipt
from anybatch._client.selection import Selection
from anybatch._journal import spans
from anybatch._model import fields
from anybatch._model.caption import Caption
from anybatch._model.spec import JobSpec
from anybatch._model.values import State
from anybatch._spool.submitter import Submitter
from anybatch.errors import SpecError, suggest

MAX_JOBS = 1_000_000

Jobs = Job | str | Selection | Iterable[Job | str | Selection]
"""A job or an id, or several."""

_count = fields.whole(1, MAX_JOBS)
_index = fields.whole(0, 10**15)


def _each(jobs: Jobs) -> Iterator[Job | str | Selection]:
    items = jobs if isinstance(jobs, Iterable) and not isinstance(jobs, str) else [jobs]
    for item in items:
        if not isinstance(item, Job | str | Selection):
            raise SpecError(f"expected a Job or its id, not {item!r:.60}")
        yield item


def _keys_of_one(context: Context, item: Job | str | Selection) -> Iterable[int]:
    if isinstance(item, Selection):
        return item._pks()
    if isinstance(item, str):
        return lookup.find(context.journal, item, context.cluster)
    if item._context.journal.path == context.journal.path:
        return [item._pk]
    return lookup.find(context.journal, item.id)  # its key is another journal's


def keys(context: Context, jobs: Jobs) -> list[int]:
    """The keys of these jobs, in the order given, as often as they are given."""
    return [pk for item in _each(jobs) for pk in _keys_of_one(context, item)]


def selection(context: Context, jobs: Jobs) -> Selection:
    """These jobs as one value."""
    runs: list[range] = []
    single: list[int] = []
    for item in _each(jobs):
        if isinstance(item, Selection):
            runs += item._spans
        elif isinstance(found := _keys_of_one(context, item), range):
            runs.append(found)
        else:
            single += found
    return Selection(context, runs + spans.of(single))


def by_key(context: Context, jobs: Jobs) -> dict[int, Job]:
    """These jobs by their keys. One that was given as a `Job` stays that very object."""
    found = {}
    for item in _each(jobs):
        pks = _keys_of_one(context, item)
        if isinstance(item, Job):
            found[next(iter(pks))] = item
        else:
            found.update((job._pk, job) for job in jobs_for(context, pks))
    return found


def states(given: State | str | Iterable[State | str]) -> list[State]:
    """One state or several."""
    names = [given] if isinstance(given, str) else list(given)
    known = [str(state) for state in State]
    for name in names:
        if name not in known:
            raise SpecError(f"unknown state {name!r}{suggest(str(name), known)}")
    return [State(name) for name in names]


def count(value: int | None, name: str) -> int | None:
    """An optional number of jobs."""
    return None if value is None else int(_count(value, name))


def pack(value: int | None) -> int | None:
    """A pack of one is no pack."""
    size = count(value, "pack")
    return None if size == 1 else size


def specs(given: Iterable[JobSpec]) -> list[JobSpec]:
    """The jobs of one call. Too many are refused before they are all read."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise SpecError("submit_many takes a list of JobSpecs: for one job, use submit")
    found = list(itertools.islice(given, MAX_JOBS + 1))
    if len(found) > MAX_JOBS:
        raise SpecError(f"more than {MAX_JOBS:,} jobs in one call: split them over several")
    return found


def indices(given: Iterable[int] | None, size: int) -> Sequence[int]:
    """An index for each of so many jobs."""
    if given is None:
        return range(size)
    found = [_index(index, "an index") for index in itertools.islice(given, size + 1)]
    if not len(set(found)) == len(found) == size:
        raise SpecError(f"indices must give each of the {size:,} jobs a number of its own")
    return found


def user_keys(given: Iterable[str] | None, size: int) -> list[str] | None:
    """The user's own key for each of so many jobs."""
    if given is None:
        return None
    found = [fields.text(key, "a key") for key in given]
    if len(found) != size:
        raise SpecError(f"there are {size:,} jobs and {len(found):,} keys")
    return found


def captions(given: Iterable[Caption] | None, specs: Sequence[JobSpec]) -> list[Caption] | None:
    """A caption for each of these jobs."""
    if given is None:
        return None
    found = _one_for_each(given, len(specs), "captions")
    for caption, spec in zip(found, specs, strict=True):
        if not isinstance(caption, Caption):
            raise SpecError(f"expected a Caption, not {caption!r:.60}")
        if caption.tag is not None:
            fields.CHECKS["name"](caption.tag, "a tag")
        if caption.command is not None:
            fields.text(caption.command, "a caption's command")
        if caption.hidden and getattr(spec, "command", None) is not None:
            raise SpecError("only a barrier can be hidden")
    return found


def replaced(
    context: Context, given: Iterable[Job | Receipt | None] | None, size: int
) -> list[int | None] | None:
    """The key of the job or the receipt that each of so many jobs replaces."""
    if given is None:
        return None
    found: list[int | None] = []
    for item in _one_for_each(given, size, "jobs to replace"):
        if not isinstance(item, Job | Receipt | None):
            raise SpecError(f"replaces takes a Job, a Receipt or None for each job, not {item!r:.60}")
        if isinstance(item, Job):
            found += keys(context, item)
        else:
            found.append(None if item is None else item._pk)
    named = [pk for pk in found if pk is not None]
    if len(set(named)) < len(named):
        raise SpecError("two jobs would replace the same one")
    return found


def _one_for_each(given: Iterable[Any], size: int, what: str) -> list[Any]:
    found = list(itertools.islice(given, size + 1))
    if len(found) != size:
        raise SpecError(f"there are {size:,} jobs and {'more' if len(found) > size else len(found)} {what}")
    return found


def submitter(given: Submitter | None) -> Submitter:
    """The default is this process, now."""
    if given is not None and not isinstance(given, Submitter):
        raise SpecError(f"submitter is not a Submitter but a {type(given).__name__}: write Submitter()")
    return given or Submitter()
