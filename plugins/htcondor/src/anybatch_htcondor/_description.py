"""A batch as a submit description. Only `native` lines enter it as the user typed them."""

import math
import os
import re
from pathlib import Path

from anybatch import Batch, Resources, SpecError
from anybatch_htcondor import _native

SCRIPT = "job.sh"
EVENTS = "events"
INDEX = "ANYBATCH_CONDOR_INDEX"
HOST = "ANYBATCH_CONDOR_HOST"
TOKEN = "AnybatchToken"
SIZE = "AnybatchSize"  # a factory has no TotalSubmitProcs until it has made a job

# An element that its factory has not yet made cannot be removed or held. It gets a "1" at its own place in
# one of these strings of its cluster instead, and obeys that when it comes to exist.
CANCEL_MARK = "AnybatchCancel"
HOLD_MARK = "AnybatchHold"
# The attributes by which an element reads its marks. They are set along with the first mark: they name
# ProcId, so the schedd must match each job that has them on its own.
MARK_READERS = {
    "AnybatchCancelled": f'substr(MY.{CANCEL_MARK}, MY.ProcId, 1) =?= "1"',
    "AnybatchHeld": f'substr(MY.{HOLD_MARK}, MY.ProcId, 1) =?= "1"',
}

SPARED_HOLDS = (1, 15, 16)  # by condor_hold, by `hold = true`, and while input is spooled

NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]*")
_JOINED = {"requirements": " && ", "periodic_remove": " || ", "require_gpus": " && "}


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
        f"my.{SIZE}": batch.size,
        "job_max_vacate_time": 30,
        "should_transfer_files": "YES" if batch.files else "NO",
        "accounting_group_user": accounting_user,
        **_requests(batch.resources),
    }
    if working_folder(batch) == batch.folder:
        lines["log"] = EVENTS
    else:
        # Naming ProcId makes the line hold for the elements that a factory makes later, too.
        lines["my.Iwd"] = f"ifThenElse($(ProcId) >= 0, {literal(batch.folder)}, undefined)"
        lines |= {"my.UserLog": f'"{EVENTS}"', "skip_filechecks": "true"}
    if batch.files:
        lines["when_to_transfer_output"] = "ON_EXIT"
        lines["transfer_input_files"] = f"{SCRIPT}, in.$(ProcId)"
        lines["transfer_output_files"] = "out.$(ProcId)"
        lines["output"] = lines["error"] = "log"
    if throttled(batch):
        lines["max_materialize"] = batch.max_running
    # A site can make a factory of any cluster, so every job obeys marks.
    start.append("MY.AnybatchCancelled =!= true && MY.AnybatchHeld =!= true")
    remove.append("AnybatchCancelled =?= true")
    if not batch.restartable:
        lines["my.AnybatchOnce"] = "true"
        start.append("MY.NumJobStarts == 0")
        remove.append("JobStatus == 1 && NumJobStarts > 0")
    if hosts := ", ".join(map(literal, batch.resources.hosts)):
        short = 'split(TARGET.Machine, ".")[0]'
        start.append(f"member(TARGET.Machine, {{{hosts}}}) || member({short}, {{{hosts}}})")
    for key, terms in (("requirements", start), ("periodic_remove", remove)):
        lines[key] = _JOINED[key].join(f"({term})" for term in terms)

    for key, value in _native.lines(batch.native, throttled=throttled(batch)):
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
