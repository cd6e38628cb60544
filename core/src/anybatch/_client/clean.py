"""Forgets groups that have ended, and deletes their files in the spool."""

import contextlib
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from anybatch._client import in_use, receipts
from anybatch._engine import job_files
from anybatch._journal import Journal, locks
from anybatch._journal.rows import GroupRow, Route
from anybatch._model.wording import counted
from anybatch._spool import event_log, files, group_folder, layout, settings_files
from anybatch.errors import SpecError

_GROUPS_PER_TRANSACTION = 1000


def whole_series(journal: Journal, groups: Sequence[GroupRow]) -> list[GroupRow]:
    """Those whose whole series is among them. What is left of one would tell a wrong story."""
    chosen = Counter(group.series for group in groups)
    sizes = journal.tries.series_sizes(chosen)
    return [group for group in groups if chosen[group.series] == sizes.get(group.series)]


def series_of(journal: Journal, pks: Sequence[int]) -> list[GroupRow]:
    """The groups that go with these jobs. It raises if they stand for jobs that were not named."""
    named = set(journal.tries.latest(pks).values())
    groups = journal.groups.load(
        journal.tries.groups_in({each.series for each in journal.groups.of_jobs(pks)})
    )
    current = journal.tries.current([group.pk for group in groups])
    if others := [pk for run in current for pk in run if pk not in named]:
        (example,) = journal.jobs.load(others[:1])
        (first,) = journal.groups.load([example.group.series])
        raise SpecError(
            f"a submission is removed whole, which would take {counted(len(others), 'more job')}, such as "
            f"{example.id} ({example.title}): to remove them all, name {first.id}"
        )
    return groups


def count_jobs(journal: Journal, groups: Sequence[GroupRow]) -> int:
    return sum(group.size for group in groups) - journal.tries.count_hidden(group.pk for group in groups)


def clean(journal: Journal, groups: Sequence[GroupRow], *, dry_run: bool) -> int:
    """Remove those of these groups that no live client needs. Returns the number of their jobs."""
    count = 0
    for candidates in _pages(groups):
        with _unused(journal, candidates) as unused:
            page = whole_series(journal, unused)
            count += count_jobs(journal, page)
            if not dry_run:
                receipts.keep(journal, page)
                remove_groups(journal, page)
                _remove_label_folders(journal, page)
    if count and not dry_run:
        logs_in_use = journal.batches.event_logs()
        for root in {group.spool for group in groups}:
            event_log.remove_old(root, logs_in_use)
        remove_unused_settings(journal, {group.route for group in groups})
        journal.shrink()
    return count


def _pages(groups: Iterable[GroupRow]) -> Iterator[list[GroupRow]]:
    """They come by series, and none is split."""
    page: list[GroupRow] = []
    for _, series in itertools.groupby(groups, lambda group: group.series):
        page += series
        if len(page) >= _GROUPS_PER_TRANSACTION:
            yield page
            page = []
    if page:
        yield page


def forget_receipts(journal: Journal, submitted_before: float, only: Sequence[GroupRow] | None) -> None:
    """Of the labels that have no jobs left, and that no live client needs: all, or these groups'."""
    labels = journal.receipts.idle_labels(submitted_before)
    if only is not None:
        labels = [label for label in labels if any(group.label == label for group in only)]
    for label in labels:
        with locks.holding(journal.folder, in_use.lock_of_label(label)) as locked:
            if locked:
                files.remove(layout.lasting_folder(journal.folder, label))
                journal.receipts.forget(label)
    journal.shrink()


@contextlib.contextmanager
def _unused(journal: Journal, groups: Sequence[GroupRow]) -> Iterator[list[GroupRow]]:
    """Those that nobody keeps, and that nobody can begin to keep during the block."""
    with contextlib.ExitStack() as stack:

        def take(name: locks.Name) -> bool:
            return stack.enter_context(locks.holding(journal.folder, name))

        labels = {group.label for group in groups}
        free_labels = {label for label in labels if label is None or take(in_use.lock_of_label(label))}
        yield [group for group in groups if group.label in free_labels and take(group.pk)]


def remove_groups(journal: Journal, groups: Sequence[GroupRow]) -> None:
    """The files go first, so that none is ever orphaned."""
    spared = _naming_own_files(journal, groups)
    for group in groups:
        if group.pk not in spared:
            group_folder.remove(group.spool, group.id)
    journal.groups.forget(groups)


def remove_unused_settings(journal: Journal, routes: Iterable[Route]) -> None:
    for root, name in {(route.spool, route.settings) for route in routes if route.settings}:
        with locks.holding(journal.folder, in_use.lock_of_settings(name)) as locked:
            if locked and not journal.groups.any_with_settings(name):
                settings_files.remove(root, name)


def _naming_own_files(journal: Journal, groups: Sequence[GroupRow]) -> set[int]:
    """A file that a job names is the user's, even in its group's folder."""
    found = set()
    for job in journal.jobs.naming_streams(groups):
        fields, folder = job.submitted_fields(), layout.group_folder(job.group.spool, job.group.id)
        for stream in ("stdout", "stderr"):
            path = layout.named_path(fields, stream, job_files.names(job))
            if path and os.path.normpath(path).startswith(f"{folder}/"):
                found.add(job.group.pk)
    return found


def _remove_label_folders(journal: Journal, groups: Sequence[GroupRow]) -> None:
    for root, label in {(group.spool, group.label) for group in groups}:
        if label and not journal.groups.any_labelled(label):
            files.remove(layout.label_folder(root, label))
