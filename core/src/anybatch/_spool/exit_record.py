"""Reads a claim, which the job script turns into an exit record by appending lines to it.

    start MICROSECONDS HOST         a restartable job has one for each run
    (two lines from bash's `times`)
    note FLAG                       any number of these
    (two lines from bash's `times`)
    end CODE MICROSECONDS FLAG… .

Times are since the epoch, and only the last run counts. A deferred job's first line is `aside`. A note is
written at once, so it outlasts a script that is killed. Only a whole `end` line counts, so a record that is
half written reads as a job that still runs. runner/claim.sh and runner/record.sh write this format. Queued
jobs keep the script that they were sent with, so the format may gain flags, but what it has must not change.

To add a flag:

1. Add a member to `Flag`, with a docstring.
2. Write it in the runner. `_ab_flag` puts it on the `end` line, which makes the record doubtful. `_ab_note`
   writes it at once, and casts no doubt. If `_ab_choose_flags` is to write it after a code of 0, add its
   condition to the joined test in `_ab_run_job`, which otherwise skips that function.
3. Use it in _engine/verdict.py, and add a row to core/tests/engine/test_verdict.py.
"""

import enum
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace


class Flag(enum.StrEnum):
    """What the job script says about a job, as `NAME` or `NAME=VALUE`, in a note or on the `end` line."""

    # On the `end` line, and alone: the record needs no word from the scheduler.

    SUCCEEDED = "ok"
    """The command exited with 0 and wrote its outputs, and nothing casts doubt on that."""
    FAILED = "plain"
    """The command exited with another code below 128, or left something undone, and nothing casts doubt."""

    # On the `end` line: the script knows why the job ended, and the scheduler does not.

    PACK_WENT_ON = "more"
    """The end is doubtful, but the pack went on. What the scheduler reports is about a later job."""
    CANCELLED = "cancelled"
    """The script stopped this one job of a pack, because a client asked it to."""
    TIME_LIMIT = "limit"
    """The script stopped the job at its time limit, as it does in a pack and where files are staged."""
    MEMORY_LIMIT = "memory"
    """A worker killed the job, whose processes used more memory than it asked for."""
    WARNED = "warned"
    """The script sent the job's `warn_signal`. It is a note too, in case the script is then killed."""

    # On the `end` line: reasons to wait for what the scheduler reports.

    STOP_SIGNAL = "stop"
    """`stop=TERM`: the script got this signal, which asks a job to stop."""
    USER_SIGNAL = "signal"
    """`signal=USR1`: the script got this signal, which is meant for the program."""
    CONTINUED = "continued"
    """The script got CONT, which some schedulers send just before TERM."""
    OOM_KILL = "oom"
    """The kernel killed some process on the node for memory while the command ran."""
    OOM_UNKNOWN = "blind"
    """The node's count of kills for memory could not be read."""
    OVERRAN = "late"
    """The command ended after its time limit."""
    MULTI_NODE = "nodes"
    """The job asked for `nodes`. The script sees only the first, so its CPU time is not the job's."""
    CODE_LOST = "unsure"
    """Bash lost the command's exit status to a signal, so the code on this line means nothing."""

    # Notes: why the command did not start.

    BAD_CWD = "cwd"
    """The working folder could not be entered."""
    BAD_STDIN = "stdin"
    """The file for stdin could not be opened."""
    BAD_STDOUT = "stdout"
    """The file for stdout could not be opened."""
    BAD_STDERR = "stderr"
    """The file for stderr could not be opened."""
    MISSING_INPUT = "input"
    """`input=N`: entry N of `inputs`, counted from 0, does not exist."""
    MISSING_PROGRAM = "program"
    """The program was not found."""
    NOT_EXECUTABLE = "mode"
    """The program's path exists, but is not an executable file."""
    SETUP_FAILED = "setup"
    """`setup=N`: entry N of `setup` failed, or left the shell."""
    NOT_REACHED = "unreached"
    """`unreached=N`: the shell ended in entry N of `setup`, or with no N before that. The code is never 0."""

    # Notes from the command's shell, which the script reads back.

    SETUP_ENTRY = "entry"
    """`entry=N`: entry N of `setup` begins."""
    REACHED = "reached"
    """`reached=PID,PID`: the command is next. The ids are of what the setup left in the background."""
    COMMAND_STATUS = "status"
    """`status=N`: the command's code, before a trap that the setup set could change it."""

    # Other notes.

    MISSING_OUTPUT = "output"
    """`output=N`: entry N of `outputs` does not exist, is old, or could not be copied back."""
    STALE_OUTPUT = "stale"
    """`stale=N`: entry N of `outputs` is as it was before the command. `output=N` comes with it."""
    UNFINISHED = "unfinished"
    """`unfinished=NAME`: the command exited with 0, and left this process with work that did not end."""
    SUSPENDED = "suspended"
    """`suspended=N`: the job has been suspended for N seconds so far. The last such note counts."""
    OOM_ELSEWHERE = "spared"
    """With `oom`: the script's own cgroup counted no kill."""
    RESTARTED = "restart"
    """The scheduler started the job again. It is not `restartable`, so the script ran nothing."""
    SAVED_CODE = "code"
    """`code=N`: a copy of the command's exit code, which the script reads back after a signal."""

    # Notes that only a job on a worker has.
    WORKER = "worker"
    """`worker=N.A`: it runs on attempt A of its group's worker N."""
    CPU_SECONDS = "cpu"
    """`cpu=SECONDS`: its user and system time."""
    PEAK_MEMORY = "peak"
    """`peak=BYTES`: the most memory that it was seen to use."""
    SKIPPED = "skipped"
    """In a deferred claim: a parent has failed for good, so this job never runs."""
    ABANDONED = "abandoned"
    """From a client: the job's worker has ended, and no `end` line is waited for."""


_FLAGS_BY_NAME = {flag.value: flag for flag in Flag}
_PLAIN_ENDS = (Flag.SUCCEEDED, Flag.FAILED)

_DEFERRED_LINE = "aside"
_START_LINE = re.compile(r"start (?P<microseconds>[0-9]{1,17}) ?(?P<host>.*)")
_NOTE_LINE = re.compile(r"note (?P<flag>.*)")
_END_LINE = re.compile(r"end (?P<code>[0-9]{1,3}) (?P<microseconds>[0-9]{1,17})(?P<flags>(?: \S+)*) \.")
_DURATION = r"([0-9]{1,12})m([0-9]{1,2}[.,][0-9]{1,9})s"  # the decimal sign follows the node's locale
_TIMES_LINE = re.compile(f"{_DURATION} {_DURATION}")  # user time, and system time
_TIMES_LINES_PER_RUN = 4
_SECONDS = re.compile(r"[0-9]{1,12}")
_NUMBER = re.compile(r"[0-9]{1,18}(?:\.[0-9]{1,9})?")
_WORKER = re.compile(r"([0-9]{1,9})\.([0-9]{1,9})")


@dataclass(frozen=True, slots=True)
class Record:
    """What a claim says about a job's latest run.

    Attributes:
        revoked: A client took the claim, so the job never runs in this submission.
        deferred: The script took the claim, and left the job to the client without running it.
        started: When the job started, in seconds since the epoch by the node's clock.
        host: The node.
        code: The command's exit code, or `None` until the command has ended.
        ended: When the command ended.
        cpu_seconds: The command's user and system time.
        flags: The value of each flag, or "" if it has none. Of a repeated flag, the first, but
            for `suspended`.
    """

    revoked: bool = False
    deferred: bool = False
    started: float | None = None
    host: str | None = None
    code: int | None = None
    ended: float | None = None
    cpu_seconds: float | None = None
    flags: Mapping[Flag, str] = field(default_factory=dict)

    @property
    def plain(self) -> bool:
        """The command ended by itself and nothing casts doubt on that."""
        return Flag.SUCCEEDED in self.flags or Flag.FAILED in self.flags

    @property
    def never_ran(self) -> bool:
        """The claim is taken, but not for a run: the job did not start in this submission, and never will."""
        return self.revoked or self.deferred

    @property
    def succeeded(self) -> bool:
        """The command exited with 0 and wrote its outputs, and nothing casts doubt on that."""
        return Flag.SUCCEEDED in self.flags

    @property
    def restarted(self) -> bool:
        """The scheduler started the job a second time, and the script did not run the command again."""
        return Flag.RESTARTED in self.flags

    @property
    def suspended_seconds(self) -> int:
        """How long the job was suspended. It is measured only for a job with a time limit, or in a pack."""
        value = self.flags.get(Flag.SUSPENDED, "")
        return int(value) if _SECONDS.fullmatch(value) else 0

    @property
    def worker(self) -> tuple[int, int] | None:
        """The number and the attempt of the worker that runs the job, if one does."""
        match = _WORKER.fullmatch(self.flags.get(Flag.WORKER, ""))
        return (int(match[1]), int(match[2])) if match else None

    @property
    def peak_memory(self) -> int | None:
        """In bytes, if a worker has measured it."""
        peak = _number(self.flags, Flag.PEAK_MEMORY)
        return None if peak is None else int(peak)

    def with_missing_output(self, number: int) -> "Record":
        """A copy that says that this entry of `outputs` is missing, unless it names one already."""
        return replace(self, flags={Flag.MISSING_OUTPUT: str(number), **self.flags})


REVOKED = Record(revoked=True)


def parse(text: str) -> Record:
    """Read any text. What cannot be understood is left out, such as a flag from a later release."""
    # NFS shows what another host has yet to write as NULs. After the last line break comes no whole line.
    lines = text.replace("\0", "").split("\n")[:-1]
    if lines and lines[0] == _DEFERRED_LINE:
        return Record(deferred=True)

    started = host = code = ended = None
    times: list[re.Match[str]] = []
    flags: dict[Flag, str] = {}
    for line in lines:
        if match := _TIMES_LINE.fullmatch(line):
            times.append(match)
        elif match := _START_LINE.fullmatch(line):
            started = int(match["microseconds"]) / 1e6
            host = match["host"] or None
            # A new run: forget the one before.
            code = ended = None
            times.clear()
            flags.clear()
        elif match := _END_LINE.fullmatch(line):
            code = int(match["code"])
            ended = int(match["microseconds"]) / 1e6
            _add_flags(flags, match["flags"].split())
        elif match := _NOTE_LINE.fullmatch(line):
            name = match["flag"].partition("=")[0]
            if name not in _PLAIN_ENDS:  # only a whole `end` line can make a record plain
                _add_flags(flags, [match["flag"]])
    cpu_seconds = _cpu_seconds(times) if times else _number(flags, Flag.CPU_SECONDS)
    return Record(started=started, host=host, code=code, ended=ended, cpu_seconds=cpu_seconds, flags=flags)


def _number(flags: Mapping[Flag, str], flag: Flag) -> float | None:
    return float(flags[flag]) if flag in flags and _NUMBER.fullmatch(flags[flag]) else None


def _add_flags(flags: dict[Flag, str], texts: Iterable[str]) -> None:
    for text in texts:
        name, _, value = text.partition("=")
        if name == Flag.SUSPENDED:  # a running total
            flags[Flag.SUSPENDED] = value
        elif name in _FLAGS_BY_NAME:
            flags.setdefault(_FLAGS_BY_NAME[name], value)


def _cpu_seconds(times: Sequence[re.Match[str]]) -> float | None:
    """The command's CPU time. `times` prints a line for the script itself, and one for its children."""
    if len(times) != _TIMES_LINES_PER_RUN:
        return None
    _, children_before, _, children_after = times
    return round(_total_seconds(children_after) - _total_seconds(children_before), 3)


def _total_seconds(times_line: re.Match[str]) -> float:
    user_minutes, user_seconds, system_minutes, system_seconds = times_line.groups()
    minutes = int(user_minutes) + int(system_minutes)
    return 60 * minutes + float(user_seconds.replace(",", ".")) + float(system_seconds.replace(",", "."))
