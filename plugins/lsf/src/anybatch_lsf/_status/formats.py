"""Parse the short output of `bjobs`, in its three formats: JSON, delimited and wide."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from anybatch import Reply, Status
from anybatch_lsf import _ids
from anybatch_lsf._site import Site
from anybatch_lsf._status import states

# The columns of `bjobs -w` are JOBID USER STAT QUEUE FROM_HOST EXEC_HOST JOB_NAME SUBMIT_TIME. EXEC_HOST can
# be empty and JOB_NAME can hold spaces, so all from QUEUE to JOB_NAME is taken as the name.
_WIDE_START = r"(?P<id>\S+) +\S+ +(?P<stat>\S+) +"
_WIDE_TIME = r"(?P<month>[A-Z][a-z]{2}) +0?(?P<day_and_time>\d+ \d\d:\d\d)(?::\d\d)?(?: \d{4})? *"
_WIDE_ROW = re.compile(_WIDE_START + r"(?P<name>\S.*\S) +" + _WIDE_TIME)
# The same with SUBMIT_TIME in any other form. The name ends with its index, if it has one.
_WIDE_ROW_ANY_TIME = re.compile(_WIDE_START + r"(?P<name>(?:\S+ +){2}(?:.*\[\d+\](?= )|\S+ .*)).*")
_JSON_START = re.compile(r'^\{\s*"(COMMAND|JOBS|RECORDS)"', re.MULTILINE)
_NOT_FOUND = re.compile(r"Job <([^<>\s]+)> is not found")
_TRAILING_HOST_COUNT = re.compile(r"(: \d+ hosts?)?;?$")
_MAX_REASON_LENGTH = 500


@dataclass(frozen=True, slots=True)
class Row:
    """One job. In the wide format, `name` has the queue and the hosts in front of the job's name."""

    id: str
    name: str
    stat: str
    exit_reason: str | None = None
    pend_reason: str | None = None
    submitted: str | None = field(default=None, compare=False)  # such as `Dec 5 15:30`, in UTC

    def has_token(self, token: str) -> bool:
        return token in self.name

    @property
    def status(self) -> Status:
        return states.status(self.stat, self.exit_reason, self.pend_reason)


@dataclass(frozen=True, slots=True)
class Format:
    """How to ask, and how to read the answer. `parse` raises `ValueError` for a damaged one."""

    flags: tuple[str, ...]
    parse: Callable[[str], list[Row]]
    has_pend_reason: bool = False


def not_found(reply: Reply) -> set[str]:
    """Return the ids or names of which `bjobs` says that it has no such job."""
    return set(_NOT_FOUND.findall(reply.stdout + reply.stderr))


def parse_json(text: str) -> list[Row]:
    return _rows(json_records(text))


def parse_delimited(text: str) -> list[Row]:
    return _rows(delimited_records(text))


def parse_wide(text: str) -> list[Row]:
    """Read `bjobs -w`. With `-p`, indented lines after a row say why the job waits."""
    rows: list[Row] = []
    after_header = False
    after_row = False
    for line in _whole_lines(text):
        if line.startswith("JOBID "):
            after_header = True
        if after_row and line.startswith(" ") and line.strip():
            rows[-1] = _with_pend_reason(rows[-1], line)
        elif row := _wide_row(line, after_header=after_header):
            rows.append(row)
            after_row = True
        else:
            after_row = False
    return rows


WIDE = Format(("-w",), parse_wide)
_DELIMITED = Format(("-o", "jobid stat exit_reason job_name delimiter='|'"), parse_delimited)
_JSON = Format(
    ("-o", "jobid stat exit_reason pend_reason job_name", "-json"), parse_json, has_pend_reason=True
)


def best_for(site: Site) -> Format:
    """Return the best format that the cluster has. Volclava's JSON lacks reasons, and hides an outage."""
    if site.ibm_since(10, 1, 0, 2):
        return _JSON
    if site.ibm_since(9, 1, 3):
        return _DELIMITED
    return WIDE


def json_records(text: str) -> list[dict[str, str]]:
    """Read `bjobs -json`, which may follow a login banner or lines about retries."""
    start = _JSON_START.search(text)
    if not start:
        return []
    try:
        document, _ = json.JSONDecoder(strict=False).raw_decode(text, start.start())
    except RecursionError:
        raise ValueError("nested too deeply") from None
    records = document.get("RECORDS")
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise ValueError("no records")
    return [{key: str(value) for key, value in record.items()} for record in records]


def delimited_records(text: str) -> list[dict[str, str]]:
    """Read `bjobs -o "... delimiter='|'"` by its header. Only the last field may hold a `|`."""
    header: list[str] = []
    records = []
    for line in _whole_lines(text):
        if line.startswith("JOBID|"):
            header = line.strip().split("|")
        elif header:
            cells = line.split("|", len(header) - 1)
            if len(cells) == len(header):
                records.append({key: cell.strip() for key, cell in zip(header, cells, strict=True)})
    return records


def _whole_lines(text: str) -> list[str]:
    """Leave out a last line that was cut short: it could pass for another job's."""
    return [line.rstrip("\r") for line in text.split("\n")[:-1]]


def _rows(records: Iterable[Mapping[str, str]]) -> list[Row]:
    """Make a row of each record that has an id and a name."""
    rows = []
    for record in records:
        job_id = record.get("JOBID", "")
        name = record.get("JOB_NAME")
        if name and _ids.is_valid(job_id):
            row = Row(
                id=_ids.from_columns(job_id, name),
                name=name,
                stat=record.get("STAT", ""),
                exit_reason=_clean_reason(record.get("EXIT_REASON", "")),
                pend_reason=_clean_reason(record.get("PEND_REASON", "")),
            )
            rows.append(row)
    return rows


def _wide_row(line: str, *, after_header: bool) -> Row | None:
    match = _WIDE_ROW.fullmatch(line)
    if not match and after_header:  # before it, the looser pattern could match a login banner
        match = _WIDE_ROW_ANY_TIME.fullmatch(line)
    if not match or not _ids.is_valid(match["id"]):
        return None
    submitted = f"{match['month']} {match['day_and_time']}" if match.re is _WIDE_ROW else None
    return Row(
        _ids.from_columns(match["id"], match["name"]), match["name"], match["stat"], submitted=submitted
    )


def _with_pend_reason(row: Row, line: str) -> Row:
    reasons = [reason for reason in (row.pend_reason, _clean_reason(line)) if reason]
    return replace(row, pend_reason="; ".join(reasons)[:_MAX_REASON_LENGTH])


def _clean_reason(text: str) -> str | None:
    """Return a reason on one line and without its count of hosts, or `None` for an empty field."""
    text = _TRAILING_HOST_COUNT.sub("", " ".join(text.split()), count=1)
    return None if text in ("", "-") else text
