"""A batch as a submit description. Only `native` lines enter it as the user typed them."""

import math
import os
import re
from pathlib import Path

from anybatch import Batch, Resources, SpecError
from anybatch_htcondor import _ads, _event_log, _factories, _native

SCRIPT = "job.sh"  # in the batch's folder
INDEX_VARIABLE = "ANYBATCH_CONDOR_INDEX"
HOST_VARIABLE = "ANYBATCH_CONDOR_HOST"
ACCOUNTING_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]*")  # of a group or a user

Commands = dict[str, object]  # submit commands and their values; one that is `None` is left out

_KIB = 1024
_MIB = 1024 * _KIB
_KILL_WAIT_SECONDS = 30  # between TERM and KILL
# A native line for one of these is joined to ours with this operator. Any other replaces ours.
_OPERATORS = {"requirements": "&&", "periodic_remove": "||", "require_gpus": "&&"}
# A macro's sign, a backslash, a control character, or a byte that is not UTF-8.
_UNSAFE_IN_PATH = re.compile(r"[$\\\x00-\x1f\ud800-\udfff]")
_UNSAFE_IN_STRING = re.compile(rb"[^A-Za-z0-9_./-]")


def describe(batch: Batch, accounting_user: str | None) -> str:
    """Return the text for condor_submit, to be run in `working_folder(batch)`."""
    commands: Commands = {
        **_script_commands(batch),
        "batch_name": batch.name,
        f"my.{_ads.TOKEN}": f'"{batch.token}"',
        f"my.{_ads.SIZE}": batch.size,
        "my.AnybatchComment": f'"{batch.comment}"' if batch.comment else None,
        "job_max_vacate_time": _KILL_WAIT_SECONDS,
        "should_transfer_files": "YES" if batch.files else "NO",
        "accounting_group_user": accounting_user,
        **_resource_commands(batch.resources.on_one_node()),
        **_folder_commands(batch),
        **_transfer_commands(batch),
    }
    if is_throttled(batch):
        commands["max_materialize"] = batch.max_running
    if not batch.restartable:
        commands[f"my.{_ads.RUN_ONCE}"] = "true"
    commands["requirements"] = _joined("requirements", _start_conditions(batch))
    commands["periodic_remove"] = _joined("periodic_remove", _remove_conditions(batch))

    for key, value in _native.commands(batch.native, throttled=is_throttled(batch)):
        if key in _OPERATORS and commands.get(key):
            commands[key] = _joined(key, [str(commands[key]), value])
        else:
            commands[key] = value
    lines = [f"{key} = {value}\n" for key, value in commands.items() if value is not None]
    return "".join(lines) + f"queue {batch.size}\n"


def for_one_job(description: str) -> str:
    """Return a description of ours without its throttle and its count, for a dry run."""
    unthrottled = re.sub(r"^max_materialize = .*\n", "", description, flags=re.MULTILINE)
    return re.sub(r"^queue \d+$", "queue ", unthrottled, flags=re.MULTILINE)


def working_folder(batch: Batch) -> Path:
    """Return where to run condor_submit. HTCondor expands macros even in the name of its working folder."""
    if _UNSAFE_IN_PATH.search(str(batch.folder.resolve())):
        return Path("/")
    return batch.folder


def is_throttled(batch: Batch) -> bool:
    """Return True if the batch's `max_running` needs a factory."""
    return batch.max_running is not None and batch.max_running < batch.size


def literal(text: str | Path) -> str:
    """Return a ClassAd expression for any text, in which no macro, quote or line break is left."""
    escaped = _UNSAFE_IN_STRING.sub(_octal_escape, os.fsencode(text)).decode()
    if "\\" in escaped:
        # Job ads use the old ClassAd syntax, which has no escapes. eval() reads the new one.
        return f'eval("\\"{escaped}\\"")'
    return f'"{escaped}"'


def _octal_escape(byte: re.Match[bytes]) -> bytes:
    return b"\\%03o" % ord(byte[0])


def _joined(key: str, conditions: list[str]) -> str:
    return f" {_OPERATORS[key]} ".join(f"({condition})" for condition in conditions)


def _script_commands(batch: Batch) -> Commands:
    command = f"exec bash -p {SCRIPT}"
    if not batch.files:
        # The script prints only when it cannot work. As `output`, the log would be emptied for each job.
        command += " >>log 2>&1"
    return {
        "executable": "/bin/sh",
        "transfer_executable": "false",
        "arguments": f"\"-c '{command}'\"",
        "environment": f'"{INDEX_VARIABLE}=$(ProcId) {HOST_VARIABLE}=$$(Machine:)"',
    }


def _resource_commands(resources: Resources) -> Commands:
    if resources.account is not None and not ACCOUNTING_NAME.fullmatch(resources.account):
        raise SpecError(f"account {resources.account!r} is no accounting group: use letters, digits and _.@-")
    gpu_condition = None
    if resources.gpu_type:
        gpu_condition = f'regexp({literal(re.escape(resources.gpu_type))}, DeviceName, "i")'
    seconds = None if resources.time is None else math.ceil(resources.time.total_seconds())
    return {
        "request_cpus": resources.cpus,
        "request_memory": _in_whole_units(resources.memory, _MIB),
        "request_disk": _in_whole_units(resources.disk, _KIB),
        "request_gpus": resources.gpus,
        "require_gpus": gpu_condition,
        # allowed_execute_duration would leave out file transfer, but lets jobs run far past it.
        "allowed_job_duration": seconds,
        "accounting_group": resources.account,
        "priority": resources.priority,
    }


def _in_whole_units(size: int | None, unit: int) -> int | None:
    return None if size is None else (size + unit - 1) // unit


def _folder_commands(batch: Batch) -> Commands:
    """Make the batch's folder the jobs' initial folder, with the event log in it."""
    if working_folder(batch) == batch.folder:
        return {"log": _event_log.FILE_NAME}
    return {
        # Naming ProcId makes the line hold for the jobs that a factory makes later, too.
        "my.Iwd": f"ifThenElse($(ProcId) >= 0, {literal(batch.folder)}, undefined)",
        "my.UserLog": f'"{_event_log.FILE_NAME}"',
        "skip_filechecks": "true",
    }


def _transfer_commands(batch: Batch) -> Commands:
    if not batch.files:
        return {}
    return {
        "when_to_transfer_output": "ON_EXIT",
        "transfer_input_files": f"{SCRIPT}, in.$(ProcId)",
        "transfer_output_files": "out.$(ProcId)",
        "output": "log",
        "error": "log",
    }


def _start_conditions(batch: Batch) -> list[str]:
    """Return what must all hold for a job to start."""
    # A site can make a factory of any cluster, so every job obeys marks.
    conditions = [f"MY.{_factories.IS_CANCELLED} =!= true && MY.{_factories.IS_HELD} =!= true"]
    if not batch.restartable:
        conditions.append("MY.NumJobStarts == 0")
    if batch.resources.hosts:
        hosts = ", ".join(literal(host) for host in batch.resources.hosts)
        short_name = 'split(TARGET.Machine, ".")[0]'
        conditions.append(f"member(TARGET.Machine, {{{hosts}}}) || member({short_name}, {{{hosts}}})")
    return conditions


def _remove_conditions(batch: Batch) -> list[str]:
    """Return the cases in which the schedd removes a job. `_ends` recognises their text in RemoveReason."""
    harmless_holds = ", ".join(str(code) for code in _ads.HARMLESS_HOLDS)
    conditions = [
        f"JobStatus == {_ads.HELD} && !member(HoldReasonCode, {{{harmless_holds}}})",
        f"{_factories.IS_CANCELLED} =?= true",
    ]
    if not batch.restartable:
        conditions.append(f"JobStatus == {_ads.IDLE} && NumJobStarts > 0")
    return conditions
