"""A batch as a submit description. Only `native` lines enter it as the user typed them."""

import math
import os
import re
from pathlib import Path
from typing import Any

from anybatch import Batch, Resources, SpecError

SCRIPT = "job.sh"
EVENTS = "events"
INDEX = "ANYBATCH_CONDOR_INDEX"
HOST = "ANYBATCH_CONDOR_HOST"
TOKEN = "AnybatchToken"

# An element that a throttle has not yet made cannot be removed or held. It gets a "1" at its own place in
# one of these strings of its cluster instead, and obeys that when it comes to exist.
CANCEL_MARK = "AnybatchCancel"
HOLD_MARK = "AnybatchHold"

SPARED_HOLDS = (1, 15, 16)  # by condor_hold, by `hold = true`, and while input is spooled

NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]*")
_LINE = re.compile(r"\s*(\+?[A-Za-z_][A-Za-z0-9_.]*)\s*=(.*)", re.DOTALL)
_JOINED = {"requirements": " && ", "periodic_remove": " || ", "require_gpus": " && "}
_RESERVED = re.compile(
    r"executable|arguments|args|environment|env|input|output|error|log|log_xml|initial_?dir|queue"
    r"|should_transfer_files|when_to_transfer_output|transfer_(executable|(in|out)put_files|output_remaps)"
    r"|output_destination|max_materialize|max_idle|max_retries|retry_until|on_exit_remove|noop_job"
    r"|my\.(anybatch\w*|iwd|userlog|requirements|periodicremove)"
)


def literal(text: str | Path) -> str:
    """A ClassAd expression for any text, in which no macro, quote or line break is left."""
    escaped = re.sub(rb"[^A-Za-z0-9_./-]", lambda found: b"\\%03o" % found[0][0], os.fsencode(text)).decode()
    # Job ads use the old ClassAd syntax, which has no escapes. eval() reads the new one.
    return f'eval("\\"{escaped}\\"")' if "\\" in escaped else f'"{escaped}"'


def working_folder(batch: Batch) -> Path:
    """Where to run condor_submit. HTCondor expands macros even in the name of its working folder."""
    return (
        Path("/") if re.search(r"[$\\\x00-\x1f\ud800-\udfff]", str(batch.folder.resolve())) else batch.folder
    )


def throttled(batch: Batch) -> bool:
    """Whether the schedd makes the batch's elements only as others leave."""
    return batch.max_running is not None and batch.max_running < batch.size


def describe(batch: Batch, accounting_user: str | None = None) -> str:
    """The text for condor_submit, to be run in `working_folder(batch)`."""
    start, remove = [], [f"JobStatus == 5 && !member(HoldReasonCode, {{{str(SPARED_HOLDS)[1:-1]}}})"]
    # The script prints only when it cannot work. HTCondor would empty `log` for each element.
    command = f"exec bash -p {SCRIPT}" if batch.files else f"exec bash -p {SCRIPT} >>log 2>&1"
    lines: dict[str, object] = {
        "executable": "/bin/sh",
        "transfer_executable": "false",
        "arguments": f"\"-c '{command}'\"",
        "environment": f'"{INDEX}=$(ProcId) {HOST}=$$(Machine:)"',
        "batch_name": batch.name,
        f"my.{TOKEN}": f'"{batch.token}"',
        "job_max_vacate_time": 30,
        "should_transfer_files": "YES" if batch.files else "NO",
        "accounting_group_user": accounting_user,
        **_requests(batch.resources),
    }
    if working_folder(batch) == batch.folder:
        lines["log"] = EVENTS
    else:
        # Naming ProcId makes the line hold for the elements that a throttle makes later, too.
        lines["my.Iwd"] = f"ifThenElse($(ProcId) >= 0, {literal(batch.folder)}, undefined)"
        lines |= {"my.UserLog": f'"{EVENTS}"', "skip_filechecks": "true"}
    if batch.files:
        lines["when_to_transfer_output"] = "ON_EXIT"
        lines["transfer_input_files"] = f"{SCRIPT}, in.$(ProcId)"
        lines["transfer_output_files"] = "out.$(ProcId)"
        lines["output"] = lines["error"] = "log"
    if throttled(batch):
        lines["max_materialize"] = batch.max_running
        lines["my.AnybatchCancelled"] = f'substr(MY.{CANCEL_MARK}, MY.ProcId, 1) =?= "1"'
        lines["my.AnybatchHeld"] = f'substr(MY.{HOLD_MARK}, MY.ProcId, 1) =?= "1"'
        start.append("!MY.AnybatchCancelled && !MY.AnybatchHeld")
        remove.append("AnybatchCancelled")
    if not batch.restartable:
        lines["my.AnybatchOnce"] = "true"
        start.append("MY.NumJobStarts == 0")
        remove.append("JobStatus == 1 && NumJobStarts > 0")
    if hosts := ", ".join(map(literal, batch.resources.hosts)):
        short = 'split(TARGET.Machine, ".")[0]'
        start.append(f"member(TARGET.Machine, {{{hosts}}}) || member({short}, {{{hosts}}})")
    for key, terms in (("requirements", start), ("periodic_remove", remove)):
        lines[key] = _JOINED[key].join(f"({term})" for term in terms) or None

    for key, value in native_lines(batch.native):
        if key in _JOINED and lines.get(key):
            value = f"({lines[key]}){_JOINED[key]}({value})"
        lines[key] = value
    text = "".join(f"{key} = {value}\n" for key, value in lines.items() if value is not None)
    return f"{text}queue {batch.size}\n"


def _requests(wanted: Resources) -> dict[str, object]:
    if wanted.account is not None and not NAME.fullmatch(wanted.account):
        raise SpecError(f"account {wanted.account!r} is no accounting group: use letters, digits and _.@-")
    model = wanted.gpu_type and literal(re.escape(wanted.gpu_type))
    return {
        "request_cpus": wanted.cpus,
        "request_memory": wanted.memory and -(-wanted.memory // 2**20),
        "request_disk": wanted.disk and -(-wanted.disk // 2**10),
        "request_gpus": wanted.gpus,
        "require_gpus": model and f'regexp({model}, DeviceName, "i")',
        # allowed_execute_duration would leave out file transfer, but lets jobs run far past it.
        "allowed_job_duration": wanted.time and math.ceil(wanted.time.total_seconds()),
        "accounting_group": wanted.account,
        "priority": wanted.priority,
    }


def native_lines(native: Any) -> list[tuple[str, str]]:
    """Keys and values from a `"key = value"` line, a list of them, or a table."""
    if isinstance(native, dict) and all(isinstance(value, str | int | float) for value in native.values()):
        native = [f"{key} = {value}" for key, value in native.items()]
    pairs = []
    for line in native if isinstance(native, list) else [] if native is None else [native]:
        found = _LINE.fullmatch(line) if isinstance(line, str) else None
        if not found or not line.isprintable() or not found[2].strip() or line.rstrip().endswith("\\"):
            raise SpecError(f'native for htcondor takes single lines such as "rank = Memory", not {line!r}')
        key = re.sub(r"^(\+|my\.)", "my.", found[1], flags=re.IGNORECASE)
        if _RESERVED.fullmatch(key.lower()):
            raise SpecError(f"native for htcondor cannot set {found[1]}, which anybatch relies on: remove it")
        pairs.append((key if key.startswith("my.") else key.lower(), found[2].strip()))
    return pairs
