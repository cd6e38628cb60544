"""Reads a claim, which job.sh turns into an exit record by appending lines to it.

    start MICROSECONDS HOST         or `aside`; a restartable job has one for each run
    (two lines from bash's `times`)
    note WORD[=N]                   any number of these
    (two lines from bash's `times`)
    end CODE MICROSECONDS FLAG… .

Only a whole `end` line counts, so a record that is half written reads as a job that still runs.
"""

import re
from dataclasses import dataclass, field, replace

_START = re.compile(r"start ([0-9]{1,17}) ?(.*)")
_END = re.compile(r"end ([0-9]{1,3}) ([0-9]{1,17})((?: \S+)*) \.")
_TIMES = re.compile(
    r"([0-9]{1,12})m([0-9]{1,2})[.,]([0-9]{1,9})s ([0-9]{1,12})m([0-9]{1,2})[.,]([0-9]{1,9})s"
)


@dataclass(frozen=True, slots=True)
class Record:
    """What a claim says. `code` is `None` until the command has ended."""

    revoked: bool = False  # a client took the claim, so the job never runs in this submission
    deferred: bool = False  # the script took it and left the job to the client
    started: float | None = None
    host: str | None = None
    code: int | None = None
    ended: float | None = None
    cpu_seconds: float | None = None
    facts: dict[str, str] = field(default_factory=dict)  # notes and flags; the first of each name

    @property
    def plain(self) -> bool:
        """The command ended by itself and nothing casts doubt on that."""
        return "ok" in self.facts or "plain" in self.facts

    @property
    def never_ran(self) -> bool:
        """The claim is taken, but not for a run: the job did not start in this submission, and never will."""
        return self.revoked or self.deferred

    @property
    def succeeded(self) -> bool:
        """The command exited with 0 and wrote its outputs, and nothing casts doubt on that."""
        return "ok" in self.facts

    @property
    def restarted(self) -> bool:
        """The scheduler started the job a second time, and the script did not run the command again."""
        return "restart" in self.facts

    def with_missing_output(self, number: int) -> "Record":
        """A copy that says that this entry of `outputs` is missing, unless it names one already."""
        return replace(self, facts={"output": str(number), **self.facts})


REVOKED = Record(revoked=True)


def parse(text: str) -> Record:
    """Read any text. What cannot be understood is left out."""
    lines = text.replace("\0", "").split("\n")[:-1]
    if lines[:1] == ["aside"]:
        return Record(deferred=True)
    started = host = code = ended = None
    times: list[re.Match[str]] = []
    words: list[str] = []
    for line in lines:
        if match := _TIMES.fullmatch(line):
            times.append(match)
        elif match := _START.fullmatch(line):
            started, host, code, ended, times, words = (
                int(match[1]) / 1e6,
                match[2] or None,
                None,
                None,
                [],
                [],
            )
        elif match := _END.fullmatch(line):
            code, ended = int(match[1]), int(match[2]) / 1e6
            words += match[3].split()
        elif line.startswith("note ") and line[5:] not in ("ok", "plain"):
            words.append(line[5:])
    facts: dict[str, str] = {}
    for word in words:
        name, _, value = word.partition("=")
        facts.setdefault(name, value)
    cpu = round(_seconds(times[3]) - _seconds(times[1]), 3) if len(times) == 4 else None
    return Record(started=started, host=host, code=code, ended=ended, cpu_seconds=cpu, facts=facts)


def _seconds(match: re.Match[str]) -> float:
    return (
        60 * (int(match[1]) + int(match[4]))
        + float(f"{match[2]}.{match[3]}")
        + float(f"{match[5]}.{match[6]}")
    )
