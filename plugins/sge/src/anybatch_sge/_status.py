"""Lists the queue with qstat, and says where each job stands."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from anybatch import Handle, Reply, Shell, State, Status, UnreadableError, unknown_state
from anybatch_sge import _errors, _ids, _renamed

_ROW = re.compile(r"<job_list\b.*?</job_list>", re.DOTALL)
# Of `qstat -j`. The reason may start with a date, a time and "[uid:pid]".
_JOB_NUMBER = re.compile(r"job_number: +([0-9]+)")
_ERROR_REASON = re.compile(r"error[ _]reason +([0-9]{1,10}): +(?:[0-9/-]+ [0-9:.]+ \[[0-9:]+\]: )?(.+)")
_EVERY_TASK = (range(2**32),)

# A state's letters combine, as in "dRr" and "EhRqw". The first entry with one of them counts.
_STATUS_BY_LETTERS = {
    "d": Status(State.RUNNING, "being deleted"),
    "E": Status(State.FAILED, "Grid Engine put the job in its error state", parked=True),
    "sST": Status(State.SUSPENDED),
    "rtx": Status(State.RUNNING),
    "h": Status(State.HELD),
    "qw": Status(State.PENDING),
}
_KNOWN_STATE = re.compile("[dEsSTrtxhqwR]+")


@dataclass(frozen=True, slots=True)
class Row:
    """One line of the queue: a plain job, a running task, or many waiting tasks.

    What cannot be read is empty.
    """

    job: str
    name: str
    state: str
    tasks: tuple[range, ...]
    has_parents: bool


@dataclass(frozen=True, slots=True)
class Located:
    """Where some jobs are in the queue. One that is in neither table has left it.

    Attributes:
        rows: The row of each job that has one.
        uncertain: The jobs that a row without a name may stand for, each with the error that says so.
    """

    rows: dict[Handle, Row]
    uncertain: dict[Handle, UnreadableError]

    def raise_if_uncertain(self) -> None:
        if self.uncertain:
            raise next(iter(self.uncertain.values()))


@dataclass(frozen=True, slots=True)
class Queue:
    """One answer of `qstat -xml`."""

    rows: list[Row]
    reply: Reply

    def with_tokens(self, shell: Shell, handles: Sequence[Handle]) -> "Queue":
        """Return the queue with the token back in the name of each of these jobs that was renamed."""
        batches = {(_ids.job_of(handle), handle.token): handle for handle in handles}
        names = {row.job: row.name for row in self.rows if row.name}
        doubtful = {
            (job, token): handle
            for (job, token), handle in batches.items()
            if job in names and not _ids.has_token(names[job], token) and _renamed.can_be_recognised(handle)
        }
        tokens = {}
        for job, token in _renamed.tokens_of(shell, {job for job, _ in doubtful}) & doubtful.keys():
            _renamed.note(doubtful[job, token], names[job])
            tokens[job] = token
        rows = [replace(row, name=tokens[row.job]) if row.job in tokens else row for row in self.rows]
        return Queue(rows, self.reply)

    def locate(self, handles: Sequence[Handle]) -> Located:
        """Find these jobs. Ids are reused, so a row's name must have the token."""
        rows = self._rows_of(handles)
        nameless = {row.job: self._unreadable(row) for row in self.rows if not row.name}
        uncertain = {}
        for handle in handles:
            if handle not in rows:
                # A row that lacks its number too may be any job's.
                error = nameless.get(_ids.job_of(handle)) or nameless.get("")
                if error:
                    uncertain[handle] = error
        return Located(rows, uncertain)

    def find_job(self, token: str) -> str | None:
        """Return the number of the job whose name has the token."""
        ours = [row for row in self.rows if _ids.has_token(row.name, token)]
        for row in ours:
            if row.job:
                return row.job
        if ours:
            raise self._unreadable(ours[0])
        if self.rows and not any(row.name for row in self.rows):
            raise self._unreadable(self.rows[0])
        return None

    def _rows_of(self, handles: Sequence[Handle]) -> dict[Handle, Row]:
        by_job: dict[str, dict[int, list[Handle]]] = defaultdict(lambda: defaultdict(list))
        job_by_token = {}
        for handle in handles:
            job = _ids.job_of(handle)
            by_job[job][_ids.task_of(handle)].append(handle)
            job_by_token[handle.token] = job

        found = {}
        # Rows whose tasks cannot be read come first, so that the others replace them.
        for row in sorted(self.rows, key=lambda row: bool(row.tasks)):
            if not row.job:
                row = replace(row, job=_job_by_name(row.name, job_by_token))
            spans = row.tasks or _EVERY_TASK
            if not row.tasks:
                row = replace(row, state="nothing readable of this task")
            for handle in _handles_in(spans, by_job.get(row.job, {})):
                if _ids.has_token(row.name, handle.token):
                    found[handle] = row
        return found

    def _unreadable(self, row: Row) -> UnreadableError:
        return self.reply.unreadable(f"a job_list with JB_job_number {row.job!r} and JB_name {row.name!r}")


def statuses(shell: Shell, handles: Sequence[Handle]) -> dict[Handle, Status]:
    """Return the status of each job that is in the queue, or may be."""
    if not handles:
        return {}
    located = list_queue(shell).with_tokens(shell, handles).locate(handles)
    rows = located.rows
    if not rows:  # an answer that is uncertain and shows no job says nothing of use
        located.raise_if_uncertain()
    found = {handle: _status_of(row.state) for handle, row in rows.items()}

    # A job that waits for its parents shows as held too. Only another query tells a user's hold from that.
    held_children = [h for h, status in found.items() if status.state is State.HELD and rows[h].has_parents]
    if held_children:
        held = list_queue(shell, states="hu").with_tokens(shell, held_children)
        held_by_user = held.locate(held_children).rows
        for handle in held_children:
            if handle not in held_by_user:
                found[handle] = Status(State.PENDING, "waiting for other jobs")

    in_error = [handle for handle, status in found.items() if status.parked]
    reasons = _error_reasons(shell, {rows[handle].job for handle in in_error})
    for handle in in_error:
        task = _ids.task_of(handle) or 1  # to `qstat -j`, a plain job is task 1
        reason = reasons.get((_ids.job_of(handle), task), found[handle].reason)
        found[handle] = replace(found[handle], reason=f"{rows[handle].state}: {reason}")

    for handle in located.uncertain:
        found[handle] = unknown_state("a job without a name")
    return found


def list_queue(shell: Shell, states: str = "prs") -> Queue:
    """List the user's jobs in these states: by default pending, running and suspended, which is all."""
    # qstat itself expands $user. Both filters override those of sge_qstat files.
    return _parse_queue(shell.run(["qstat", "-xml", "-r", "-u", "$user", "-s", states], check=False))


def _parse_queue(reply: Reply) -> Queue:
    """Any other layout than that of `qstat -xml` is a failed query, never an empty queue.

    No XML parser reads it: a name or a request can hold what XML forbids, and must not hide the other jobs.
    """
    document = re.search(r"<job_info\b.*</job_info>", reply.stdout, re.DOTALL)  # less any login banner
    if reply.returncode or not document:
        raise _errors.query_error(reply)
    outside_rows = _ROW.sub("", document[0])
    # The pending jobs are in a second job_info, inside the first. With none it is "<job_info/>".
    opened = len(re.findall(r"<job_info\b[^>]*(?<!/)>", outside_rows))
    is_whole = opened == outside_rows.count("</job_info>") and "<queue_info" in outside_rows
    has_broken_row = re.search("<job_list|<JB_", outside_rows)
    if not is_whole or has_broken_row:
        raise reply.unreadable(outside_rows)
    return Queue([_parse_row(text) for text in _ROW.findall(document[0])], reply)


def _parse_row(text: str) -> Row:
    def element(tag: str) -> str:
        match = re.search(f"<{tag}>([^<]*)", text)
        return _errors.printable(match[1].strip()) if match else ""

    number = element("JB_job_number")
    return Row(
        job=number if re.fullmatch("[0-9]+", number) else "",
        name=element("JB_name"),
        state=element("state"),
        tasks=_ids.parse_tasks(element("tasks")),
        has_parents="predecessor_jobs_req>" in text,
    )


def _job_by_name(name: str, job_by_token: Mapping[str, str]) -> str:
    """Return the number for a row whose own cannot be read, since its token says as much."""
    return next((job for token, job in job_by_token.items() if _ids.has_token(name, token)), "")


def _handles_in(spans: Iterable[range], by_task: Mapping[int, list[Handle]]) -> list[Handle]:
    handles = []
    for span in spans:
        # Walk the shorter of the two: either may hold many thousands of tasks.
        tasks = span if len(span) <= len(by_task) else [task for task in by_task if task in span]
        for task in tasks:
            handles += by_task.get(task, [])
    return handles


def _status_of(state: str) -> Status:
    if _KNOWN_STATE.fullmatch(state):
        for letters, status in _STATUS_BY_LETTERS.items():
            if any(letter in state for letter in letters):
                return status
    return unknown_state(state or "nothing")


def _error_reasons(shell: Shell, jobs: set[str]) -> dict[tuple[str, int], str]:
    """Return the first `error reason` that `qstat -j` gives for each job number and task."""
    reasons: dict[tuple[str, int], str] = {}
    for chunk in shell.chunks(sorted(jobs)):
        reply = _errors.require_answer(shell.run(["qstat", "-j", ",".join(chunk)], check=False))
        job = ""
        for line in reply.stdout.splitlines():
            if match := _JOB_NUMBER.match(line):
                job = match[1]
            elif match := _ERROR_REASON.match(line):
                reasons.setdefault((job, int(match[1])), _errors.printable(match[2]))
    return reasons
