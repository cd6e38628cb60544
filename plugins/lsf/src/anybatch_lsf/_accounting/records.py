"""Split the long output of `bjobs -l` and `bhist -l` into one record for each job."""

import re
from dataclasses import dataclass

from anybatch_lsf import _ids
from anybatch_lsf._accounting.events import EVENT_LINE

_HEADING = re.compile(rf"^Job (?:Id )?<(?P<id>{_ids.ID_PATTERN})>, (?P<fields>.*)", re.MULTILINE)
_LAST_SECTION = re.compile(r"^ ?(SCHEDULING PARAMETERS|Summary of time in seconds)", re.MULTILINE)
_USUAL_INDENT = len("Fri Dec 25 10:58:31: ")


@dataclass(frozen=True, slots=True)
class Record:
    """One job in the long output.

    Attributes:
        id: Its id.
        name: Its name, or `""`.
        stat: Its status, such as `DONE`. `bhist` gives none.
        text: All that follows its heading, unwrapped.
        script: Its command, which is the start of its script.
        complete: False if the text stops before its last section.
    """

    id: str
    name: str
    stat: str | None
    text: str
    script: str
    complete: bool

    def has_token(self, token: str) -> bool:
        """Whether it is of this batch. After a `bmod -J`, the path of its log still shows that."""
        return token in self.name or _ids.names_log(self.script + self.text, token)


def parse(output: str) -> list[Record]:
    """Return a record for each heading. An id comes twice from `bhist` if it was reused."""
    text = unwrap(output)
    headings = list(_HEADING.finditer(text))
    starts = [heading.start() for heading in headings] + [len(text)]
    return [
        _record(heading, text[heading.end() : end]) for heading, end in zip(headings, starts[1:], strict=True)
    ]


def unwrap(output: str) -> str:
    """Join the lines that LSF broke, inside words, at column 79. They are indented as wide as a date."""
    first_event = EVENT_LINE.search(output)
    indent = len(f"{first_event['time']}: ") if first_event else _USUAL_INDENT
    return output.replace("\r\n", "\n").replace("\n" + " " * indent, "")


def _record(heading: re.Match[str], body: str) -> Record:
    fields, _, script = heading["fields"].partition("Command <")  # the script may say anything
    name = re.match("Job Name <([^>]*)>", fields)
    stat = re.search("Status <([A-Z_]+)>", fields)
    return Record(
        id=heading["id"],
        name=name[1] if name else "",
        stat=stat[1] if stat else None,
        text=body,
        script=script,
        complete="User <" in fields and bool(_LAST_SECTION.search(body)),
    )
