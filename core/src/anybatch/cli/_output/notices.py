"""What several commands have to tell the user."""

import sys
from collections.abc import Iterable, Sequence

from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._client.watch import Problem
from anybatch.cli._output.json_lines import print_json
from anybatch.cli._output.text import cause, flush_or_drop, say, warn


def announce(client: Client, jobs: Sequence[Job], as_json: bool) -> None:
    """Print the ids of new jobs. They exist by now, so a stdout that fails must not look like a refusal."""
    groups = dict.fromkeys(job.group for job in jobs)
    try:
        if as_json:
            print_json(client.select(jobs).snapshots())
        else:
            print(*groups, sep="\n", flush=True)
    except OSError as error:
        flush_or_drop(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            warn(f"submitted {', '.join(groups)}, but cannot write that to stdout: {cause(error)}")


def mention_other_sites(sites: Iterable[str]) -> None:
    """Say that `--all` leaves out their jobs."""
    for site in sites:
        say(f"this leaves out the open jobs of {site}, which cannot be reached from here")


class ProblemNotices:
    """Says once when a scheduler stops giving usable answers, and once when it gives them again."""

    def __init__(self) -> None:
        self._told: set[tuple[str, str, bool]] = set()

    def tell(self, problems: Iterable[Problem]) -> None:
        """Take the problems of the jobs that are still waited for."""
        by_sort = {(problem.backend, problem.kind, problem.lasting): problem for problem in problems}
        for sort, problem in by_sort.items():
            if sort not in self._told:
                self._told.add(sort)
                warn(f"{problem}. Still waiting")
        if self._told and not by_sort:
            self._told.clear()
            say("the scheduler answers again")
