"""Build the `bsub` command, and the script that goes to its input."""

import os
import re
from collections.abc import Sequence

from anybatch import ArrayTooLargeError, Batch, Handle
from anybatch_lsf._options import Options
from anybatch_lsf._site import Site
from anybatch_lsf._submit import dependencies, native, resources

# The variables that describe a job. `bsub` hands its whole environment on, so an enclosing job's are
# removed. `LSB_*` would be too much: LSB_DEFAULTQUEUE and others are the user's settings.
_JOB_VARIABLES = """
    LSB_JOB* LSB_ACCT_* LSB_AFFINITY_* LSB_APPLICATION_NAME LSB_BATCH_JID LSB_BIND_* LSB_CHK* LSB_DJOB_*
    LSB_EFFECTIVE_RSRCREQ LSB_ERRORFILE LSB_EXEC_* LSB_EXIT_* LSB_GPU_ALLOC_INFO LSB_HOSTS
    LSB_INTERACTIVE LSB_MAX_NUM_PROCESSORS LSB_MCPU_HOSTS LSB_OUTDIR LSB_OUTPUTFILE LSB_PROJECT_NAME
    LSB_QUEUE LSB_RANK_HOSTFILE LSB_REMOTE* LSB_RES* LSB_SUB_* LSB_TRAPSIGS LSB_UNIXGROUP* LS_EXEC*
    LS_JOBPID LS_SUBCWD CUDA_VISIBLE_DEVICES*
"""
JOB_VARIABLES = tuple(_JOB_VARIABLES.split())
# BSUB_QUIET hides the id, and BSUB_CHK_RESREQ submits nothing.
UNSET_VARIABLES = (*JOB_VARIABLES, "BSUB_*")

_PLAIN_CHARACTER = "[A-Za-z0-9_./+@-]"
_MAX_PLAIN_PATH = 200


def is_array(batch: Batch, site: Site) -> bool:
    """Return True if the batch is sent as an array, which may have a single element."""
    if batch.size > 1:
        return True
    # Volclava can start a new plain job before it has looked at -w. It never does that to an array.
    return bool(batch.after) and not site.is_ibm


def argv(batch: Batch, site: Site, options: Options, parents: Sequence[Handle], *, paired: bool) -> list[str]:
    """Return the command that submits the batch, to start when `parents` have ended."""
    condition = dependencies.condition([parent.id for parent in parents], site, paired=paired)
    if batch.size > site.max_array_size:
        # Volclava would accept it as one plain job.
        raise ArrayTooLargeError(
            f"an array has at most {site.max_array_size} elements here (MAX_JOB_ARRAY_SIZE)"
        )
    # The job report goes where -o says. Without -o it is mailed.
    flags = {"-J": _job_name(batch, site), "-o": os.devnull}
    if _is_plain(_log_path(batch)):
        flags["-e"] = _log_path(batch)
    flags |= resources.flags(batch.resources, site, options)
    if condition:
        flags["-w"] = condition

    users_words = batch.native_words(single_dash_names=True)
    if batch.comment and site.is_ibm and "-Jd" not in users_words:
        flags["-Jd"] = batch.comment

    words = ["bsub"]
    if batch.restartable:
        words.append("-r")
    elif site.is_ibm:  # the others cannot switch reruns off
        words.append("-rn")
    return words + native.combine(flags, users_words, site)


def script(batch: Batch) -> str:
    """Return the batch's script, with our own lines after its `#!` line."""
    shebang, _, body = batch.script.partition("\n")
    lines = [shebang, "unset LSB_NTRIES"]  # it was meant for bsub, which hands it on
    if not _is_plain(_log_path(batch)):
        # LSF expands % in a path and has no escape for it, so the script opens this one.
        lines.append(f"exec 2>>{_bash_quote(_log_path(batch))}")
    return "\n".join([*lines, body])


def _job_name(batch: Batch, site: Site) -> str:
    """Return the value of `-J`, which also makes the array and throttles it."""
    if not is_array(batch, site):
        return batch.name
    name = f"{batch.name}[1-{batch.size}]"
    if batch.max_running:
        name += f"%{min(batch.max_running, batch.size)}"
    return name


def _log_path(batch: Batch) -> str:
    return str(batch.folder / "log")


def _is_plain(path: str) -> bool:
    """Return True if the path is safe to give to `-e`."""
    return len(path) <= _MAX_PLAIN_PATH and bool(re.fullmatch(f"{_PLAIN_CHARACTER}+", path))


def _bash_quote(path: str) -> str:
    """Return the path as one word of ASCII for bash, with octal escapes."""
    escaped = ""
    for byte in os.fsencode(path):
        escaped += chr(byte) if re.match(_PLAIN_CHARACTER, chr(byte)) else f"\\{byte:03o}"
    return f"$'{escaped}'"
