"""What earlier starts of a file have done, and whether it may start now."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from anybatch import Client, SpecError
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._resume import declared_files, keys, matching, released_workers
from anybatch_farm._resume.declared_files import DeclaredFiles
from anybatch_farm._resume.earlier import Earlier
from anybatch_farm._resume.keys import Describer, Key
from anybatch_farm._resume.ledger import Ledger
from anybatch_farm._resume.matching import Matches
from anybatch_farm._resume.writers import Writers
from anybatch_farm._run import neighbours, start_lock
from anybatch_farm._run.options import Options

RESUME_HINT = "add --resume to rejoin them"
BARRIER_KEY = "barrier"


@dataclass(slots=True)
class History:
    """What a start can build on.

    Attributes:
        neighbours: Gives the jobs of other farms in this folder that may have run since a moment.
    """

    describer: Describer
    matches: Matches
    ledger: Ledger
    files: DeclaredFiles
    neighbours: Callable[[datetime], Iterable[Earlier]]

    def keys_for(self, tasks: Collection[Task]) -> list[str]:
        """Note the inputs of these jobs, which are about to be submitted, and return their keys."""
        tries = len(self.matches.tries) + len(self.matches.others)
        self.ledger.tidy(tries, lambda: declared_files.seal_ids(self._all_tries()), self._starts)
        start = self.ledger.begin(self.files.outlines(tasks))
        return [
            BARRIER_KEY if task.hidden else str(Key.parse(task.key)._replace(start=start)) for task in tasks
        ]

    def _all_tries(self) -> Iterable[Earlier]:
        return [*self.matches.tries.values(), *self.matches.others]

    def _starts(self) -> set[str]:
        stored = (earlier.key or "" for earlier in self._all_tries())
        return {Key.parse(key).start for key in stored if keys.is_current_form(key)}


@contextlib.contextmanager
def starting(client: Client, graph: Graph, options: Options) -> Iterator[History]:
    """Read the history, and keep any other start of this file out until the block ends."""
    with start_lock.held(client.folder(options.label)):
        yield read(client, graph, options, writable=True)
        neighbours.note_start(client, options.label)


def read(client: Client, graph: Graph, options: Options, *, writable: bool) -> History:
    """Read the journal. Raises `SpecError` if a start would run open jobs twice."""
    client.poll()
    label = options.label
    tries: list[Earlier] = [
        each for each in client.receipts(label=label) if each.key not in (None, BARRIER_KEY)
    ]
    tries += released_workers.tries(client.folder(label))

    describer = Describer(graph, client.defaults, options.template)
    writers = Writers(graph, describer)
    writers.order_readers()
    describer.assign_keys()
    matches = matching.match(graph, tries, whole_file=options.exclusive and not options.limited)
    del tries
    _check_open_jobs(matches, options)
    ledger = Ledger(functools.cache(lambda: client.folder(label, lasting=True)), writable=writable)
    files = DeclaredFiles(writers, ledger, matches.tries, lambda: os.stat(client.folder(label)).st_dev)
    return History(
        describer, matches, ledger, files, functools.partial(neighbours.tries_since, client, label)
    )


def _check_open_jobs(matches: Matches, options: Options) -> None:
    ours = [earlier for earlier in matches.tries.values() if not earlier.state.ended]
    ours += [earlier for replaced in matches.stopping.values() for earlier in replaced]
    others = [earlier for earlier in matches.others if options.exclusive and not earlier.state.ended]
    ran_before = bool(matches.tries or matches.rivals)
    if (ours or others) and not (options.resume and ran_before):
        raise _open_jobs_error(ours + others, can_resume=ran_before)
    if options.resume and others and not options.limited:
        warnings.warn(f"open jobs that are not in the file now go on, such as {others[0].id}", stacklevel=2)
    if options.resume and not ran_before:
        warnings.warn("there is no earlier run of these jobs to resume, so all of them run", stacklevel=2)


def _open_jobs_error(jobs: Collection[Earlier], *, can_resume: bool) -> SpecError:
    count = "1 open job" if len(jobs) == 1 else f"{len(jobs):,} open jobs"
    fix = RESUME_HINT if can_resume else "they have other commands or another working folder: wait for them"
    groups = " ".join(dict.fromkeys(job.id.partition(".")[0] for job in jobs))
    return SpecError(f"an earlier start still has {count}: {fix}, or run `anybatch cancel {groups}`")
