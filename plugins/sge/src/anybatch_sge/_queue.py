"""Reading `qstat`, and naming jobs to the commands that change them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from xml.etree import ElementTree

from anybatch import Handle, Reply, State, Status, unknown_state

_SPAN = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")

# Letters combine, as in "dRr" and "EhRqw". The first entry with one of them counts.
_LETTERS = (
    ("d", Status(State.RUNNING, "being deleted")),
    ("E", Status(State.FAILED, "Grid Engine put the job in its error state", parked=True)),
    ("sST", Status(State.SUSPENDED)),
    ("rt", Status(State.RUNNING)),
    ("h", Status(State.HELD)),
    ("qw", Status(State.PENDING)),
)
_KNOWN = re.compile("[dEsSTrthqwR]+")


@dataclass(frozen=True, slots=True)
class Row:
    """One line of the queue: a job, a running task, or many waiting tasks. A plain job is task 0."""

    number: str
    name: str
    letters: str
    tasks: tuple[range, ...]
    has_parents: bool


def split_id(native_id: str) -> tuple[str, int]:
    number, _, task = native_id.partition(".")
    return number, int(task or 0)


def parse_queue(reply: Reply) -> list[Row]:
    """The rows of `qstat -xml`. Any other layout is a failed query, never an empty queue."""
    document = re.search(r"<job_info\b.*</job_info>", reply.stdout, re.DOTALL)  # less any login banner
    try:
        # A job's name or request can hold bytes that XML forbids, and must not hide the other jobs.
        root = ElementTree.fromstring(re.sub(r"[^\n -~]", " ", document[0] if document else ""))
    except (ElementTree.ParseError, LookupError, ValueError):
        raise reply.unavailable() from None
    if root.find("queue_info") is None:
        raise reply.unavailable()
    rows = []
    for job in root.iter("job_list"):
        number, name, letters = (job.findtext(tag) for tag in ("JB_job_number", "JB_name", "state"))
        spans = [_SPAN.fullmatch(part) for part in (job.findtext("tasks") or "0").split(",")]
        if not (number and name and letters and all(spans)):
            raise reply.unavailable()
        tasks = tuple(range(int(s[1]), int(s[2] or s[1]) + 1, int(s[3] or 1)) for s in spans if s)
        has_parents = any(child.tag.endswith("predecessor_jobs_req") for child in job)
        rows.append(Row(number, name, letters, tasks, has_parents))
    return rows


def locate(handles: Iterable[Handle], rows: Iterable[Row]) -> dict[Handle, Row]:
    """The row of each handle that has one. Ids are reused, so the name must carry the token."""
    wanted: dict[str, dict[int, list[Handle]]] = defaultdict(lambda: defaultdict(list))
    for handle in handles:
        number, task = split_id(handle.id)
        wanted[number][task].append(handle)
    found: dict[Handle, Row] = {}
    for row in rows:
        by_task = wanted.get(row.number, {})
        for span in row.tasks:
            tasks = span if len(span) <= len(by_task) else [task for task in by_task if task in span]
            found |= {h: row for task in tasks for h in by_task.get(task, ()) if row.name.startswith(h.token)}
    return found


def status_of(letters: str) -> Status:
    known = (status for group, status in _LETTERS if set(group) & set(letters))
    return (_KNOWN.fullmatch(letters) and next(known, None)) or unknown_state(letters)


def parse_errors(text: str) -> dict[tuple[str, int], str]:
    """The `error reason` lines of `qstat -j`, by job number and task. A plain job is task 1 there."""
    errors: dict[tuple[str, int], str] = {}
    number = ""
    for line in text.splitlines():
        if match := re.match(r"job_number: +([0-9]+)", line):
            number = match[1]
        elif match := re.match(
            r"error reason +([0-9]{1,10}): +(?:[0-9/]+ [0-9:.]+ \[[0-9:]+\]: )?(.+)", line
        ):
            errors.setdefault((number, int(match[1])), match[2].encode(errors="replace").decode())
    return errors


def id_words(handles: Iterable[Handle]) -> list[str]:
    """Ids for `qdel` and its like, with each run of tasks as one range: `7.1-500`."""
    words = []
    ordered = enumerate(sorted({split_id(handle.id) for handle in handles}))
    for (number, _), run in groupby(ordered, lambda item: (item[1][0], item[1][1] - item[0])):
        tasks = [task for _, (_, task) in run]
        words.append(f"{number}.{tasks[0]}-{tasks[-1]}" if tasks[0] else number)
    return words
