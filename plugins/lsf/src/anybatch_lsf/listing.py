"""The short output of `bjobs`, in its three forms: JSON, delimited and wide."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from anybatch import Reply, Status
from anybatch_lsf import ids, states
from anybatch_lsf.site import Site

_NUMBER = re.compile(r"[1-9][0-9]{0,17}(\[[1-9][0-9]{0,9}\])?")
_WIDE = re.compile(r"(\S+) +\S+ +(\S+) +(\S.*\S) +[A-Z][a-z]{2} +\d+ \d\d:\d\d(?::\d\d)?(?: \d{4})? *")
# The same with a time of submission in any other form. The name ends with its index, if it has one.
_WIDE_ANY_TIME = re.compile(r"(\S+) +\S+ +(\S+) +((?:\S+ +){2}(?:.*\[\d+\](?= )|\S+ .*)).*")
_NOT_FOUND = re.compile(r"Job <([^<>\s]+)> is not found")
_HOST_COUNT = re.compile(r"(: \d+ hosts?)?;?$")


@dataclass(frozen=True, slots=True)
class Row:
    """One job. In the wide form, `name` is the end of a text that starts with the queue and the hosts."""

    id: str
    name: str
    word: str
    exit_reason: str | None = None
    pend_reason: str | None = None

    @property
    def status(self) -> Status:
        return states.status(self.word, self.exit_reason, self.pend_reason)


@dataclass(frozen=True, slots=True)
class Form:
    """How to ask, and how to read the answer. `parse` raises `ValueError` for a damaged one."""

    flags: tuple[str, ...]
    parse: Callable[[str], list[Row]]
    has_pend_reason: bool = False


def not_found(reply: Reply) -> set[str]:
    """The ids or names of which `bjobs` says that it has no such job."""
    return set(_NOT_FOUND.findall(reply.stdout + reply.stderr))


def about(job: str, text: str) -> str:
    """For a message: the lines of a listing that name this job."""
    number = ids.split(job)[0]
    lines = [line for line in text.splitlines() if re.search(rf"\b{number}\b", line)]
    return "\n".join([f"job {job} is neither listed nor called unknown", *lines[:3]])


def json_records(text: str) -> list[dict[str, str]]:
    """The records of `bjobs -json`, which may follow a login banner or lines about retries."""
    start = re.search(r'^\{\s*"(COMMAND|JOBS|RECORDS)"', text, re.M)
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
    """The records of `bjobs -o "... delimiter='|'"`, by its header. Only the last field may hold a `|`."""
    header: list[str] = []
    records = []
    for line in _lines(text):
        if line.startswith("JOBID|"):
            header = line.strip().split("|")
        elif header and len(cells := line.split("|", len(header) - 1)) == len(header):
            records.append({key: cell.strip() for key, cell in zip(header, cells, strict=True)})
    return records


def parse_json(text: str) -> list[Row]:
    return [row for record in json_records(text) if (row := _row(record))]


def parse_delimited(text: str) -> list[Row]:
    return [row for record in delimited_records(text) if (row := _row(record))]


def parse_wide(text: str) -> list[Row]:
    """The rows of `bjobs -w`. With `-p`, indented lines after a row say why it waits."""
    rows: list[Row] = []
    current = in_table = False
    for line in _lines(text):
        in_table = in_table or line.startswith("JOBID ")
        match = _WIDE.fullmatch(line) or (_WIDE_ANY_TIME.fullmatch(line) if in_table else None)
        if current and line.startswith(" ") and line.strip():
            reasons = (rows[-1].pend_reason, _reason(line))
            rows[-1] = replace(rows[-1], pend_reason="; ".join(filter(None, reasons))[:500])
        elif match and _NUMBER.fullmatch(match[1]):
            rows.append(Row(ids.of_row(match[1], match[3]), match[3], match[2]))
            current = True
        else:
            current = False
    return rows


WIDE = Form(("-w",), parse_wide)
_DELIMITED = Form(("-o", "jobid stat exit_reason job_name delimiter='|'"), parse_delimited)
_JSON = Form(("-o", "jobid stat exit_reason pend_reason job_name", "-json"), parse_json, True)


def form(site: Site) -> Form:
    """The best form that the cluster has. Volclava's JSON has no reasons, and an outage looks empty."""
    return _JSON if site.ibm_since(10, 1, 0, 2) else _DELIMITED if site.ibm_since(9, 1, 3) else WIDE


def _lines(text: str) -> list[str]:
    """Whole lines only: one that was cut short could pass for another job."""
    return [line.rstrip("\r") for line in text.split("\n")[:-1]]


def _row(record: Mapping[str, str]) -> Row | None:
    number, word, name = record.get("JOBID", ""), record.get("STAT", ""), record.get("JOB_NAME")
    if not name or not _NUMBER.fullmatch(number):
        return None
    reasons = (_reason(record.get(key, "")) for key in ("EXIT_REASON", "PEND_REASON"))
    return Row(ids.of_row(number, name), name, word, *reasons)


def _reason(text: str) -> str | None:
    text = _HOST_COUNT.sub("", " ".join(text.split()), count=1)
    return None if text in ("", "-") else text
