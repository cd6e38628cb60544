"""The user's own submit commands, and those that would take a job out of anybatch's hands."""

import re
from typing import Any

from anybatch import SpecError

_LINE = re.compile(r"\s*(\+?[A-Za-z_][A-Za-z0-9_.]*)\s*=(.*)", re.DOTALL)

# Each row has submit commands, the job attributes that they set, and why they are refused. condor_submit
# also takes an attribute's bare name for its command. The names are those of submit_utils.cpp, 23.0 to 25.14.
_RESERVED = [
    (
        r"executable|shell|arguments2?|environment2?|(std)?(in|out|err)|input|output|error"
        r"|initial_?dir|job_iwd|remote_initialdir",
        r"cmd|args|arguments|env|environment|in|out|err|iwd|remoteiwd",
        "use the job's own command, env, cwd and streams",
    ),
    (
        r"should_transfer_files|when_to_transfer_output|output_(destination|directory)"
        r"|transfer_?(executable|(in|out)put_?files|output_remaps)",
        r"shouldtransferfiles|whentotransferoutput|output(destination|directory)"
        r"|transfer(executable|input|output|outputremaps)",
        "use the job's inputs and outputs, and the option shared_filesystem",
    ),
    (
        r"max_materialize|(materialize_)?max_idle|factory\..*",
        r"jobmaterialize\w+|totalsubmitprocs",
        "use max_running or max_queued",
    ),
    (
        r"max_retries|retry_until|success_exit_code|on_exit_remove|on_evict_checks|retry_request_\w+"
        r"|checkpoint_exit_code",
        r"jobmaxretries|jobsuccessexitcode|onexitremove|transformonevict|successcheckpointexit\w+"
        r"|wantftoncheckpoint",
        "it would run the job again behind anybatch's back, so use retries and grow",
    ),
    (
        r"noop_job\w*|skip_if_dataflow",
        r"isnoopjob|noopjob\w+|skipifdataflow",
        "the job would leave the queue without running, so remove it",
    ),
    (
        r"queue|log|log_xml|cluster|process",
        r"anybatch\w*|userlog(usexml)?|clusterid|procid|jobstatus|initialjobstatus|numjobstarts"
        r"|(last)?holdreason(sub)?code|exit(code|signal|bysignal)|jobfinishedhookdone|managed"
        r"|jobuniverse|wantparallelscheduling",
        "anybatch follows the job by it, so remove it",
    ),
]
_REPLACING = ("my.requirements", "my.periodicremove")  # unlike their commands, which are added to ours
_LEAVING = ("leave_in_queue", "leavejobinqueue", "my.leavejobinqueue")
_OTHER_UNIVERSES = ("parallel", "mpi", "java", "vm")


def lines(native: Any, *, throttled: bool) -> list[tuple[str, str]]:
    """Keys and values from a `"key = value"` line, a list of them, or a table."""
    if isinstance(native, dict) and all(isinstance(value, str | int | float) for value in native.values()):
        native = [f"{key} = {value}" for key, value in native.items()]
    pairs = []
    for line in native if isinstance(native, list) else [] if native is None else [native]:
        found = _LINE.fullmatch(line) if isinstance(line, str) else None
        if not found or not line.isprintable() or not found[2].strip() or line.rstrip().endswith("\\"):
            raise SpecError(f'native for htcondor takes single lines such as "rank = Memory", not {line!r}')
        key = re.sub(r"^submit\.", "", found[1], flags=re.IGNORECASE)  # to condor_submit, the same key
        key, value = re.sub(r"^(\+|my\.)", "my.", key, flags=re.IGNORECASE), found[2].strip()
        if why := _objection(key.lower(), value.lower(), throttled):
            raise SpecError(f"native for htcondor cannot set {found[1]}: {why}")
        pairs.append((key if key.startswith("my.") else key.lower(), value))
    return pairs


def _objection(key: str, value: str, throttled: bool) -> str | None:
    for commands, attributes, why in _RESERVED:
        if re.fullmatch(rf"{commands}|(my\.)?({attributes})", key):
            return why
    if key in _REPLACING:
        return "use requirements or periodic_remove, which are added to anybatch's own"
    if key in _LEAVING and throttled:
        return "ended jobs would keep their places under max_running, so remove one of the two"
    if key == "universe" and value in _OTHER_UNIVERSES:
        return f"the job's script cannot run in the {value} universe"
    return None
