"""Reading `qacct`: one call for many jobs, and what its codes mean."""

import re
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime

from anybatch import ExitInfo, Reply, State, Usage, format_duration, format_size

Fields = Mapping[str, str]

_NOTHING = re.compile(r"job (name|id) .* not found|No such file or directory|no jobs running since startup")
_TIME_FORMATS = ("%a %b %d %H:%M:%S %Y", "%m/%d/%Y %H:%M:%S.%f", "%Y-%m-%d %H:%M:%S.%f")
_UNITS = {"K": 1024, "M": 1024**2, "G": 1024**3, "T": 1024**4, "k": 10**3, "m": 10**6, "g": 10**9}
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"

# Values of the field `failed`.
_REQUEUED = {24, 25}
_SOME_LIMIT = 37
_SIGNALLED = 100
_CAUSES = {22: State.NODE_FAILURE, 44: State.TIMEOUT, 52: State.OUT_OF_MEMORY}


def name_pattern(tokens: Collection[str]) -> str:
    """One pattern that matches every name that starts with one of the tokens. qacct takes only one."""
    columns = ("".join(sorted(set(column))) for column in zip(*tokens, strict=False))
    return "".join(letters if len(letters) == 1 else f"[{letters}]" for letters in columns) + "*"


def parse_fields(text: str) -> dict[str, str]:
    """The whole `key  value` lines that qacct and qconf print. The first counts: a banner may follow."""
    pairs = (line.partition(" ") for line in reversed(text.replace("\\\n", " ").split("\n")[:-1]))
    return {key: value.strip() for key, _, value in pairs if key}


def parse_records(reply: Reply) -> dict[tuple[str, str], Fields]:
    """The last record of each job, by native id and name. Accounting that is off has none."""
    records = [parse_fields(block) for block in re.split(r"(?m)^={10,}\r?\n(?=qname )", reply.stdout)[1:]]
    if not records and reply.returncode != 255 and _NOTHING.search(reply.stderr + reply.stdout):
        return {}
    needed = {"jobnumber", "jobname", "taskid", "failed", "exit_status", "maxvmem"}
    whole = reply.stdout.endswith("\n") and all(needed <= record.keys() for record in records)
    if reply.returncode or not records or not whole:
        raise reply.unavailable()
    return {
        (f"{r['jobnumber']}.{r['taskid']}".removesuffix(".undefined"), r["jobname"]): r
        for r in records
        if r.get("pe_taskid", "NONE") == "NONE"  # not one rank of a parallel job
    }


def ending(record: Fields, queue_limits: Callable[[str], Fields]) -> ExitInfo | None:
    """How the job ended, or `None` if this run of it was not the last."""
    failed, code = _quantity(record["failed"]), _quantity(record["exit_status"])
    if failed is None or code is None or failed in _REQUEUED:
        return None
    state = _CAUSES.get(int(failed), State.FAILED if failed or code else State.SUCCEEDED)
    reason = record["failed"].partition(":")[2].strip() or None
    if failed == _SOME_LIMIT:
        state, reason = _limit_reached(record, queue_limits) or (state, reason)
    elif failed == _SIGNALLED:
        reason = None  # its words, "assumedly after job", say nothing
    if state is State.FAILED and record.get("deleted_by", "NONE") != "NONE":
        state, reason = State.CANCELLED, f"deleted by {record['deleted_by']}"
    rss = _quantity(record.get("ru_maxrss", ""))  # KiB, though some versions label it as bytes
    return ExitInfo(
        state,
        exit_code=int(code) if code or not failed else None,  # a job that never started shows 0
        signal=int(code) - 128 if 128 < code < 193 else None,
        reason=reason,
        host=record.get("hostname"),
        started=_moment(record.get("start_time", "")),
        ended=_moment(record.get("end_time", "")),
        usage=Usage(
            _quantity(record.get("ru_wallclock", "")),
            _quantity(record.get("cpu", "")),
            round(rss * 1024) if rss else None,
        ),
    )


def _limit_reached(record: Fields, queue_limits: Callable[[str], Fields]) -> tuple[State, str] | None:
    """Time and memory kills leave the same code, so compare use with the job's limits, then its queue's."""
    requested = dict(re.findall(r"[ ,]([hs]_[a-z]+)=([^ ,]+)", record.get("category", "")))
    return _exceeded(record, requested) or _exceeded(record, queue_limits(record.get("qname", "")))


def _exceeded(record: Fields, limits: Fields) -> tuple[State, str] | None:
    slots = _quantity(record.get("slots", "")) or 1
    for name, field, factor, slack in (
        ("h_vmem", "maxvmem", slots, 0.999),  # qacct rounds sizes
        ("h_rt", "ru_wallclock", 1, 1),
        ("h_cpu", "cpu", slots, 1),
    ):
        limit, used = _quantity(limits.get(name, "")), _quantity(record.get(field, ""))
        if limit and used and used >= limit * factor * slack:
            if name == "h_vmem":
                return State.OUT_OF_MEMORY, f"exceeded {name} of {format_size(limit * factor)}"
            return State.TIMEOUT, f"exceeded {name} of {format_duration(limit * factor)}"
    return None


def _quantity(text: str) -> float | None:
    """The number that starts a value, in seconds or bytes: `137 (Killed)`, `3s`, `5.797MB`, `0:10:00`."""
    if match := re.match(r"([0-9]{1,9}):([0-9]{1,9}):([0-9]{1,9})", text):
        return int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3])
    match = re.match(rf"({_NUMBER})(.?)", text)
    return float(match[1]) * _UNITS.get(match[2], 1) if match else None


def _moment(text: str) -> datetime | None:
    """qacct is run with its zone set to UTC."""
    for layout in _TIME_FORMATS:
        try:
            return datetime.strptime(text, layout).replace(tzinfo=UTC)
        except ValueError:
            continue
    return None
