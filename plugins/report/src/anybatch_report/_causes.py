"""Groups the jobs that did not succeed by their cause, whatever file, id, host or number it names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from anybatch import Snapshot, State
from anybatch_report._logs import Errors, needs_its_log

_VARIES = "\N{HORIZONTAL ELLIPSIS}"
_CODE = r"\b(?:code|status|signal) -?\d+"  # a number that tells causes apart
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# Where anybatch's own sentences hold a path or a site with no quotes, which may have spaces in it.
_UNQUOTED = (
    r"(?<=its working folder ).+|(?<=its stdin \().+(?=\))|(?<=its std(?:out|err) \().+(?=\))"
    r"|(?<=its files in ).+(?= were deleted)|(?<=cancelled after ).+(?= had gone)"
)
_WORD = r"""[^\s'"(),;:=]+"""
_PIECE = re.compile(f"(?P<detail>{_UNQUOTED}|{_QUOTED})|{_CODE}|(?P<word>{_WORD})", re.DOTALL)
_MISSING_OUTPUT = re.compile(rf"(, without writing its output (?:{_QUOTED}|\?))(?: \(the one there [^)]*\))?")
_NUMBER_OR_FILE = re.compile(r"[\d/]|\w\.\w")
_EXCEPTION = re.compile(r"(?:\w+\.)*[A-Z]\w*(?=:|$)")
_SUBJECT = r"(?<=: )[^:]+(?=: [^:]+$)"  # as in "cat: reads: No such file or directory"
_PIECE_OF_ERROR = re.compile(f"(?P<detail>{_QUOTED}|{_SUBJECT})|(?P<word>{_WORD})")
_PIECE_OF_EXCEPTION = re.compile(f"(?P<detail>{_QUOTED})|(?P<word>{_WORD})")
_MOST_LONE_ERRORS = 10  # for one reason. More are likely to be chatter, or to name their jobs' data

_Split = tuple[list[str], list[str]]  # the fixed wording, and the details that stand between those pieces


@dataclass(frozen=True)
class Cause:
    """The jobs that did not succeed for one reason. `--json` prints these fields.

    Attributes:
        reason: Their reason, with an ellipsis for each detail in which they differ.
        error: The line of their logs that tells of it, in the same way, if the reason is only an exit code.
        names: The names of the jobs, the commonest first.
        example: The id of one of them, and `example_title` how a person knows that job.
        host: Where they ran, if they are several and all ran on one host.
    """

    state: State
    reason: str
    count: int
    example: str
    example_title: str
    host: str | None
    error: str | None
    names: list[str]


def ended_badly(state: State) -> bool:
    """Return True for every end but success."""
    return state.ended and state is not State.SUCCEEDED


def is_spare_worker(job: Snapshot) -> bool:
    """Return True for a job that a Dask cluster cancelled since it had no more use for it."""
    is_worker = (job.command or "").startswith("dask worker ")
    return is_worker and job.state is State.CANCELLED and (job.reason or "").startswith("stopped on request")


def by_cause(jobs: Iterable[Snapshot], errors: Errors) -> list[list[Snapshot]]:
    """Return the jobs of each cause, the commonest first."""
    groups: dict[tuple[State, tuple[str, ...]], list[Snapshot]] = defaultdict(list)
    for job in jobs:
        if ended_badly(job.state) and not is_spare_worker(job):
            wording, _ = _split_reason(job)
            groups[job.state, tuple(wording)].append(job)
    causes = (cause for group in groups.values() for cause in _by_error(group, errors))
    return sorted(causes, key=len, reverse=True)


def _by_error(jobs: Sequence[Snapshot], errors: Errors) -> list[list[Snapshot]]:
    """Tell apart the jobs of one reason by what their logs say."""
    groups: dict[tuple[str, ...], list[Snapshot]] = defaultdict(list)
    for job in jobs:
        groups[tuple(_split_error(job, errors)[0])].append(job)
    lone = [group[0] for group in groups.values() if len(group) == 1]
    if len(lone) <= _MOST_LONE_ERRORS:
        return list(groups.values())
    by_kind: dict[str, list[Snapshot]] = defaultdict(list)
    for job in lone:
        by_kind[_exception(_error(job, errors))].append(job)
    return [*(group for group in groups.values() if len(group) > 1), *by_kind.values()]


def describe(jobs: Sequence[Snapshot], errors: Errors) -> Cause:
    """Sum up the jobs of one cause."""
    first = jobs[0]
    split_errors = [_split_error(job, errors) for job in jobs]
    if all(wording == split_errors[0][0] for wording, _ in split_errors):
        error = _joined(split_errors)
    else:
        error = f"{_exception(_error(first, errors))} {_VARIES}".lstrip()
    on_one_host = len(jobs) > 1 and len({job.host for job in jobs}) == 1
    return Cause(
        state=first.state,
        reason=_joined([_split_reason(job) for job in jobs]),
        count=len(jobs),
        example=first.id,
        example_title=first.title,
        host=first.host if on_one_host else None,
        error=error or None,
        names=[name for name, _ in Counter(job.name for job in jobs).most_common()],
    )


def _joined(splits: Sequence[_Split]) -> str:
    """One sentence for these, which share their wording."""
    text, *pieces = splits[0][0]
    for values, piece in zip(zip(*(details for _, details in splits), strict=True), pieces, strict=True):
        text += (values[0] if len(set(values)) == 1 else _VARIES) + piece
    return text


def _error(job: Snapshot, errors: Errors) -> str:
    return errors.get(job.stderr, "(its log was not read)") if errors and needs_its_log(job) else ""


def _exception(error: str) -> str:
    """The name of the exception that the line starts with, if it does."""
    found = _EXCEPTION.match(error)
    return found[0] if found else ""


def _split_error(job: Snapshot, errors: Errors) -> _Split:
    error = _error(job, errors)
    exception = _exception(error)
    pieces = _PIECE_OF_EXCEPTION if exception else _PIECE_OF_ERROR
    (first, *rest), details = _split(error.removeprefix(exception), pieces, job)
    return [exception + first, *rest], details


def _split_reason(job: Snapshot) -> _Split:
    if job.state is State.SKIPPED:
        return ["a parent did not succeed"], []
    reason = _without_host(job.reason or "", job.host)
    # A missing output is the cause only if nothing else went wrong, with or without an old one in its place.
    reason = _MISSING_OUTPUT.sub(r"\1" if reason.startswith("exited with code 0") else "", reason)
    return _split(reason, _PIECE, job)


def _split(text: str, pieces: re.Pattern[str], job: Snapshot) -> _Split:
    wording, details, position = [], [], 0
    for piece in pieces.finditer(text):
        word = piece["word"]
        if piece["detail"] or (word and not word.startswith("SIG") and _is_detail(word, job)):
            wording.append(text[position : piece.start()])
            details.append(piece[0])
            position = piece.end()
    return [*wording, text[position:]], details


def _is_detail(word: str, job: Snapshot) -> bool:
    return word in (job.host, job.group, job.tag) or _NUMBER_OR_FILE.search(word) is not None


def _without_host(reason: str, host: str | None) -> str:
    return re.sub(f" on {re.escape(host)}(?=$|[,:;])", "", reason, count=1) if host else reason
