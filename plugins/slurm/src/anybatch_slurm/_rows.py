"""What reading squeue and reading sacct have in common: a table's lines, its rows, and their handles.

The header line shows where a table starts, so a banner is no row, and silence is no empty queue. A field
that cannot be read is left out. Where that would make a job of ours look gone, it is an `UnreadableLine`.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from anybatch import ExitInfo, Handle, Reply, Status
from anybatch_slurm import _errors, _ids

TOKEN_LENGTH = 12
_EVERY_TASK = (range(10**7),)
_LEADING_NUMBER = re.compile(r"\s*(\d+)\D")
_POSSIBLE_TOKEN = re.compile(rf"(?<!\w)\w{{{TOKEN_LENGTH}}}")


class UnreadableLine(ValueError):
    """A table cannot be used. The argument is the line that failed."""


@dataclass(frozen=True, slots=True)
class Row:
    """A plain job, one task, or all the tasks of an array that have not started.

    Attributes:
        job: The id of the plain job, or of the whole array.
        tasks: Empty for a plain job.
        token: Its batch's, from the job's name.
        status: Where it stands.
        info: The same, with what is known of how it ended.
        unreadable_line: Set if the line's tasks or columns cannot be told apart. See `whole_job_rows`.
    """

    job: str
    tasks: tuple[range, ...]
    token: str
    status: Status
    info: ExitInfo
    unreadable_line: str | None = None


# From a command's output, our tokens, and our job ids as far as those are known, to our rows.
Parser = Callable[[str, Collection[str], Collection[str]], Iterable[Row]]


def read(
    reply: Reply, parse: Parser, tokens: Collection[str], jobs: Collection[str] = (), *, strict: bool = True
) -> list[Row]:
    """Return our rows in a reply, or raise its error. Unless `strict`, a row need only show its job."""
    if reply.returncode:
        raise _errors.query_error(reply)
    reported_errors = _errors.error_texts(reply)  # a command may report one and still exit with 0
    try:
        rows = list(parse(reply.stdout, tokens, jobs))
    except UnreadableLine as error:
        if reported_errors:
            raise _errors.query_error(reply) from None
        raise reply.unreadable(str(error)) from None
    if reported_errors and not rows:
        raise _errors.query_error(reply)
    if strict:
        for row in rows:
            if row.unreadable_line:
                raise reply.unreadable(row.unreadable_line)
    return rows


def table_lines(text: str, header: re.Pattern[str]) -> list[str]:
    """Return the lines from the header on. Raise `UnreadableLine` if there is none, or a row is cut off."""
    text = text.replace("\r\n", "\n")
    match = header.search(text)
    if not match:
        raise UnreadableLine(next((line for line in text.split("\n") if "|" in line), ""))
    lines = text[match.start() :].split("\n")
    unfinished = lines[-1]
    if unfinished[:1].isdigit():
        raise UnreadableLine(unfinished)
    return lines


def token_in(name: str, tokens: Collection[str]) -> str | None:
    """Return the token that a name starts with, or has after its first hyphen. Other text may follow."""
    candidates = name[:TOKEN_LENGTH], name.partition("-")[2][:TOKEN_LENGTH]
    return next((candidate for candidate in candidates if candidate in tokens), None)


def may_be_ours(line: str, tokens: Collection[str], jobs: Collection[str]) -> bool:
    """Tell a row of ours in an unknown layout from a site's footer, or from a stranger's row."""
    number = _LEADING_NUMBER.match(line)
    if number and number[1] in jobs:
        return True
    return any(word in tokens for word in _POSSIBLE_TOKEN.findall(line))


def whole_job_rows(job: str, token: str, status: Status, line: str) -> list[Row]:
    """Return rows for a line of ours that is only partly readable.

    They match the job whether it is plain or an array, which is enough to find it and to cancel it.
    """
    info = ExitInfo(status.state)
    return [Row(job, (), token, status, info, line), Row(job, _EVERY_TASK, token, status, info, line)]


def by_handle(rows: Iterable[Row], handles: Sequence[Handle]) -> dict[Handle, Row]:
    """Return the last row of each handle that has one."""
    return dict(pair_with_handles(rows, handles))


def pair_with_handles(rows: Iterable[Row], handles: Sequence[Handle]) -> Iterator[tuple[Handle, Row]]:
    """Yield each row with each of its handles."""
    jobs = _ids.by_job(handles)
    # Ranges are walked only as far as the last task that was asked about, however long they are.
    last_tasks = {key: max(task or 0 for task in tasks) for key, tasks in jobs.items()}
    for row in rows:
        key = row.job, row.token
        wanted = jobs.get(key)
        if not wanted:
            continue
        if not row.tasks and None in wanted:
            yield wanted[None], row
        for span in row.tasks:
            for task in range(span.start, min(span.stop, last_tasks[key] + 1), span.step):
                if task in wanted:
                    yield wanted[task], row
