"""Groups the jobs that did not succeed by their cause, whatever file, id, host or number it names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from anybatch import Snapshot, State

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


@dataclass(frozen=True)
class Cause:
    """The jobs that did not succeed for one reason. `--json` prints these fields.

    Attributes:
        reason: Their reason, with an ellipsis for each detail in which they differ.
        example: The id of one of them, and `example_title` how a person knows that job.
        host: Where they ran, if they are several and all ran on one host.
    """

    state: State
    reason: str
    count: int
    example: str
    example_title: str
    host: str | None


def ended_badly(state: State) -> bool:
    """Return True for every end but success."""
    return state.ended and state is not State.SUCCEEDED


def is_spare_worker(job: Snapshot) -> bool:
    """Return True for a job that a Dask cluster cancelled since it had no more use for it."""
    is_worker = (job.command or "").startswith("dask worker ")
    return is_worker and job.state is State.CANCELLED and (job.reason or "").startswith("stopped on request")


def by_cause(jobs: Iterable[Snapshot]) -> list[list[Snapshot]]:
    """Return the jobs of each cause, the commonest first."""
    groups: dict[tuple[State, tuple[str, ...]], list[Snapshot]] = defaultdict(list)
    for job in jobs:
        if ended_badly(job.state) and not is_spare_worker(job):
            wording, _ = _split_reason(job)
            groups[job.state, tuple(wording)].append(job)
    return sorted(groups.values(), key=len, reverse=True)


def describe(jobs: Sequence[Snapshot]) -> Cause:
    """Sum up the jobs of one cause."""
    first = jobs[0]
    wording, _ = _split_reason(first)
    details_of_each = (_split_reason(job)[1] for job in jobs)
    reason = wording[0]
    for values, text in zip(zip(*details_of_each, strict=True), wording[1:], strict=True):
        reason += (values[0] if len(set(values)) == 1 else _VARIES) + text
    on_one_host = len(jobs) > 1 and len({job.host for job in jobs}) == 1
    return Cause(first.state, reason, len(jobs), first.id, first.title, first.host if on_one_host else None)


def _split_reason(job: Snapshot) -> tuple[list[str], list[str]]:
    """Return a reason's fixed wording, and the details that stand between those pieces."""
    if job.state is State.SKIPPED:
        return ["a parent did not succeed"], []
    reason = _without_host(job.reason or "", job.host)
    # A missing output is the cause only if nothing else went wrong, with or without an old one in its place.
    reason = _MISSING_OUTPUT.sub(r"\1" if reason.startswith("exited with code 0") else "", reason)
    wording, details, position = [], [], 0
    for piece in _PIECE.finditer(reason):
        word = piece["word"]
        if piece["detail"] or (word and not word.startswith("SIG") and _is_detail(word, job)):
            wording.append(reason[position : piece.start()])
            details.append(piece[0])
            position = piece.end()
    return [*wording, reason[position:]], details


def _is_detail(word: str, job: Snapshot) -> bool:
    return word in (job.host, job.group) or _NUMBER_OR_FILE.search(word) is not None


def _without_host(reason: str, host: str | None) -> str:
    return re.sub(f" on {re.escape(host)}(?=$|[,:;])", "", reason, count=1) if host else reason
