"""The user's own submit commands, and those that would take a job out of anybatch's hands."""

import re
from dataclasses import dataclass
from typing import Any

from anybatch import SpecError

_LINE = re.compile(r"\s*(?P<key>\+?[A-Za-z_][A-Za-z0-9_.]*)\s*=(?P<value>.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class _Reserved:
    """Patterns for submit commands and for the job attributes that they set, and why they are refused."""

    commands: str
    attributes: str
    advice: str

    def matches(self, key: str) -> bool:
        # condor_submit also takes an attribute's bare name for its command.
        return bool(re.fullmatch(rf"{self.commands}|(my\.)?({self.attributes})", key))


# The names are those of submit_utils.cpp, 23.0 to 25.14.
_RESERVED = [
    _Reserved(
        commands=r"executable|shell|arguments2?|environment2?|(std)?(in|out|err)|input|output|error"
        r"|initial_?dir|job_iwd|remote_initialdir",
        attributes=r"cmd|args|arguments|env|environment|in|out|err|iwd|remoteiwd",
        advice="use the job's own command, env, cwd and streams",
    ),
    _Reserved(
        commands=r"should_transfer_files|when_to_transfer_output|output_(destination|directory)"
        r"|transfer_?(executable|(in|out)put_?files|output_remaps)",
        attributes=r"shouldtransferfiles|whentotransferoutput|output(destination|directory)"
        r"|transfer(executable|input|output|outputremaps)",
        advice="use the job's inputs and outputs, and the option shared_filesystem",
    ),
    _Reserved(
        commands=r"max_materialize|(materialize_)?max_idle|factory\..*",
        attributes=r"jobmaterialize\w+|totalsubmitprocs",
        advice="use max_running or max_queued",
    ),
    _Reserved(
        commands=r"max_retries|retry_until|success_exit_code|on_exit_remove|on_evict_checks|retry_request_\w+"
        r"|checkpoint_exit_code",
        attributes=r"jobmaxretries|jobsuccessexitcode|onexitremove|transformonevict|successcheckpointexit\w+"
        r"|wantftoncheckpoint",
        advice="it would run the job again behind anybatch's back, so use retries and grow",
    ),
    _Reserved(
        commands=r"noop_job\w*|skip_if_dataflow",
        attributes=r"isnoopjob|noopjob\w+|skipifdataflow",
        advice="the job would leave the queue without running, so remove it",
    ),
    _Reserved(
        commands=r"queue|log|log_xml|cluster|process",
        attributes=r"anybatch\w*|userlog(usexml)?|clusterid|procid|jobstatus|initialjobstatus|numjobstarts"
        r"|(last)?holdreason(sub)?code|exit(code|signal|bysignal)|jobfinishedhookdone|managed"
        r"|jobuniverse|wantparallelscheduling",
        advice="anybatch follows the job by it, so remove it",
    ),
]
_REPLACING_OURS = ("my.requirements", "my.periodicremove")  # unlike their commands, which are added to ours
_LEAVE_IN_QUEUE = ("leave_in_queue", "leavejobinqueue", "my.leavejobinqueue")
_UNSUPPORTED_UNIVERSES = ("parallel", "mpi", "java", "vm")


def commands(native: Any, *, throttled: bool) -> list[tuple[str, str]]:
    """Return the keys and values in a `"key = value"` line, a list of them, or a table."""
    return [_parse_line(line, throttled) for line in _as_lines(native)]


def _as_lines(native: Any) -> list[Any]:
    if native is None:
        return []
    if isinstance(native, list):
        return native
    if isinstance(native, dict) and all(isinstance(value, str | int | float) for value in native.values()):
        return [f"{key} = {value}" for key, value in native.items()]
    return [native]


def _parse_line(line: Any, throttled: bool) -> tuple[str, str]:
    match = _LINE.fullmatch(line) if _is_single_line(line) else None
    if not match or not match["value"].strip():
        raise SpecError(f'native for htcondor takes single lines such as "rank = Memory", not {line!r}')
    key, value = _canonical_key(match["key"]), match["value"].strip()
    if advice := _why_refused(key.lower(), value.lower(), throttled):
        raise SpecError(f"native for htcondor cannot set {match['key']}: {advice}")
    return key, value


def _is_single_line(line: Any) -> bool:
    """Return True for text with no line break, and no backslash to continue it on the next line."""
    return isinstance(line, str) and line.isprintable() and not line.rstrip().endswith("\\")


def _canonical_key(key: str) -> str:
    """Return one spelling for keys that are the same to condor_submit: `command`, or `my.Attribute`."""
    key = re.sub(r"^submit\.", "", key, flags=re.IGNORECASE)
    key = re.sub(r"^(\+|my\.)", "my.", key, flags=re.IGNORECASE)
    return key if key.startswith("my.") else key.lower()


def _why_refused(key: str, value: str, throttled: bool) -> str | None:
    for reserved in _RESERVED:
        if reserved.matches(key):
            return reserved.advice
    if key in _REPLACING_OURS:
        return "use requirements or periodic_remove, which are added to anybatch's own"
    if key in _LEAVE_IN_QUEUE and throttled:
        return "ended jobs would keep their places under max_running, so remove one of the two"
    if key == "universe" and value in _UNSUPPORTED_UNIVERSES:
        return f"the job's script cannot run in the {value} universe"
    return None
