"""Reading `qstat`, and naming jobs to the commands that change them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby

from anybatch import Handle, Reply, State, Status, UnreadableError, unknown_state
from anybatch_sge import _answers

_SPAN = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")
_ROW = re.compile(r"<job_list\b.*?</job_list>", re.DOTALL)
_ERROR_REASON = re.compile(r"error[ _]reason +([0-9]{1,10}): +(?:[0-9/-]+ [0-9:.]+ \[[0-9:]+\]: )?(.+)")
_ANY_TASK = (range(2**32),)

# Letters combine, as in "dRr" and "EhRqw". The first entry with one of them counts.
_LETTERS = (
    ("d", Status(State.RUNNING, "being deleted")),
    ("E", Status(State.FAILED, "Grid Engine put the job in its error state", parked=True)),
    ("sST", Status(State.SUSPENDED)),
    ("rtx", Status(State.RUNNING)),
    ("h", Status(State.HELD)),
    ("qw", Status(State.PENDING)),
)
_KNOWN = re.compile("[dEsSTrtxhqwR]+")


@dataclass(frozen=True, slots=True)
class Row:
    """One line of the queue: a job, a running task, or many waiting tasks. A plain job is task 0.

    What cannot be read is empty.
    """

    number: str
    name: str
    letters: str
    tasks: tuple[range, ...]
    has_parents: bool


@dataclass(frozen=True, slots=True)
class Queue:
    """One answer of `qstat -xml`."""

    rows: list[Row]
    reply: Reply

    def locate(self, handles: Iterable[Handle]) -> dict[Handle, Row]:
        """The row of each handle that has one. Ids are reused, so the name must carry the token."""
        wanted: dict[str, dict[int, list[Handle]]] = defaultdict(lambda: defaultdict(list))
        numbers: dict[str, str] = {}
        for handle in handles:
            number, task = split_id(handle.id)
            wanted[number][task].append(handle)
            numbers[handle.token] = number
        found: dict[Handle, Row] = {}
        # Rows whose tasks cannot be read come first, so that the others replace them.
        for row in sorted(self.rows, key=lambda row: bool(row.tasks)):
            if not row.number:  # the token says as much
                row = replace(row, number=next((n for t, n in numbers.items() if row.name.startswith(t)), ""))
            by_task = wanted.get(row.number, {})
            match = row if row.tasks else replace(row, letters="nothing readable of this task")
            for span in row.tasks or _ANY_TASK:
                tasks = span if len(span) <= len(by_task) else [task for task in by_task if task in span]
                ours = (h for task in tasks for h in by_task.get(task, ()) if row.name.startswith(h.token))
                found |= dict.fromkeys(ours, match)
        return found

    def doubts(self, missing: Iterable[Handle]) -> dict[Handle, UnreadableError]:
        """Of these handles with no row, those that a row without a name may stand for."""
        nameless = {row.number: self._unreadable(row) for row in self.rows if not row.name}
        errors = {handle: nameless.get(split_id(handle.id)[0]) or nameless.get("") for handle in missing}
        return {handle: error for handle, error in errors.items() if error}

    def number_of(self, token: str) -> str | None:
        """The number of the job whose name starts with the token."""
        ours = [row for row in self.rows if row.name.startswith(token)]
        if numbers := [row.number for row in ours if row.number]:
            return numbers[0]
        if ours or (self.rows and not any(row.name for row in self.rows)):
            raise self._unreadable((ours or self.rows)[0])
        return None

    def _unreadable(self, row: Row) -> UnreadableError:
        return self.reply.unreadable(f"a job_list with JB_job_number {row.number!r} and JB_name {row.name!r}")


def split_id(native_id: str) -> tuple[str, int]:
    number, _, task = native_id.partition(".")
    return number, int(task or 0)


def parse_queue(reply: Reply) -> Queue:
    """Any other layout than that of `qstat -xml` is a failed query, never an empty queue.

    No XML parser reads it: a name or a request can hold what XML forbids, and must not hide the other jobs.
    """
    match = re.search(r"<job_info\b.*</job_info>", reply.stdout, re.DOTALL)  # less any login banner
    if reply.returncode or not match:
        raise _answers.failure(reply)
    frame = _ROW.sub("", match[0])
    whole = len(re.findall(r"<job_info\b[^>]*(?<!/)>", frame)) == frame.count("</job_info>")
    if not whole or "<queue_info" not in frame or re.search("<job_list|<JB_", frame):
        raise reply.unreadable(frame)
    return Queue([_row(text) for text in _ROW.findall(match[0])], reply)


def _row(text: str) -> Row:
    def element(tag: str) -> str:
        match = re.search(f"<{tag}>([^<]*)", text)
        return _answers.printable(match[1].strip()) if match else ""

    number = element("JB_job_number")
    spans = [_SPAN.fullmatch(part) for part in (element("tasks") or "0").split(",")]
    tasks = tuple(range(int(s[1]), int(s[2] or s[1]) + 1, int(s[3] or 1)) for s in spans if s)
    return Row(
        number if re.fullmatch("[0-9]+", number) else "",
        element("JB_name"),
        element("state"),
        tasks if all(spans) else (),
        "predecessor_jobs_req>" in text,
    )


def status_of(letters: str) -> Status:
    known = (status for group, status in _LETTERS if set(group) & set(letters))
    return (_KNOWN.fullmatch(letters) and next(known, None)) or unknown_state(letters or "nothing")


def parse_errors(text: str) -> dict[tuple[str, int], str]:
    """The `error reason` lines of `qstat -j`, by job number and task. A plain job is task 1 there."""
    errors: dict[tuple[str, int], str] = {}
    number = ""
    for line in text.splitlines():
        if match := re.match(r"job_number: +([0-9]+)", line):
            number = match[1]
        elif match := _ERROR_REASON.match(line):
            errors.setdefault((number, int(match[1])), _answers.printable(match[2]))
    return errors


def id_words(handles: Iterable[Handle]) -> list[str]:
    """Ids for `qdel` and its like, with each run of tasks as one range: `7.1-500`."""
    words = []
    ordered = enumerate(sorted({split_id(handle.id) for handle in handles}))
    for (number, _), run in groupby(ordered, lambda item: (item[1][0], item[1][1] - item[0])):
        tasks = [task for _, (_, task) in run]
        words.append(f"{number}.{tasks[0]}-{tasks[-1]}" if tasks[0] else number)
    return words
