"""What is sent to `bsub`, and what its answer means."""

import os
import re
from collections.abc import Sequence

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    Batch,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    Reply,
    UnavailableError,
)
from anybatch_lsf import answers, ids, native, resources
from anybatch_lsf.options import Options
from anybatch_lsf.site import Site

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
UNSET = (*JOB_VARIABLES, "BSUB_*")

_MAX_CONDITION = 4000
_PLAIN_PATH = re.compile(r"[A-Za-z0-9_./+@-]{1,200}")
_SUBMITTED = re.compile(r"Job <([1-9][0-9]{0,17})> is submitted")
_REFUSED = re.compile("Job not submitted|^Usage: bsub", re.M)
_PASSING = {
    ArrayTooLargeError: answers.own("Job array index too large"),
    QueueFullError: answers.own(
        "Pending (?:job |slot |job slots? )threshold reached",
        "The destination queue has reached its job limit",
    ),
    QueueClosedError: answers.own("Queue has been closed", "No job Id can be used now"),
}
_PARENTS = re.compile(
    r"(^|: )(No matching job found|Dependency condition|Dependent arrays|Job array does not exist)"
)
# LSF and ssh fail with 255, and a shell with 126 or more. A script that refuses a job exits with 1 or 2.
_WRAPPER_CODES = range(1, 64)


def is_array(batch: Batch, site: Site) -> bool:
    """Volclava can start a new plain job before it has looked at -w. It never does that to an array."""
    return batch.size > 1 or (bool(batch.after) and site.dialect != "ibm")


def argv(batch: Batch, site: Site, options: Options, condition: str) -> list[str]:
    """The whole command. The script goes to its input."""
    if batch.size > site.max_array_size:
        # Volclava would accept it as one plain job.
        raise ArrayTooLargeError(
            f"an array has at most {site.max_array_size} elements here (MAX_JOB_ARRAY_SIZE)"
        )
    name = batch.name
    if is_array(batch, site):
        name += f"[1-{batch.size}]" + (f"%{min(batch.max_running, batch.size)}" if batch.max_running else "")
    # The job report goes where -o says. Without -o it is mailed.
    flags = {"-J": name, "-o": os.devnull}
    if _PLAIN_PATH.fullmatch(log := str(batch.folder / "log")):
        flags["-e"] = log
    flags |= resources.flags(batch.resources, site, options)
    if condition:
        flags["-w"] = condition
    rerun = ["-r"] if batch.restartable else ["-rn"] if site.dialect == "ibm" else []
    return ["bsub", *rerun, *native.combine(flags, batch.native, site)]


def script(batch: Batch) -> str:
    """The batch's script, after lines that undo what submitting needed."""
    first, _, rest = batch.script.partition("\n")
    lines = [first, "unset LSB_NTRIES"]
    if not _PLAIN_PATH.fullmatch(log := str(batch.folder / "log")):
        # LSF expands % in a path and has no escape for it, so the script opens this one.
        escaped = "".join(chr(b) if _PLAIN_PATH.match(chr(b)) else f"\\{b:03o}" for b in os.fsencode(log))
        lines.append(f"exec 2>>$'{escaped}'")
    return "\n".join([*lines, rest])


def condition(parents: Sequence[str], site: Site, *, paired: bool) -> str:
    """The value of `-w`: true once these jobs have ended. With `paired`, element N waits for the Nth."""
    arrays = ids.by_array(parents)
    if paired and len(parents) > 1 and list(parents) == ids.elements(next(iter(arrays)), len(parents)):
        return _ended(f"{next(iter(arrays))}[*]", site, array=False)
    for words in (ids.covering(parents), list(arrays)):
        text = "&&".join(_ended(word, site, array=arrays.get(word, [0]) != [0]) for word in words)
        if len(text) <= _MAX_CONDITION:
            return text
    raise RejectedError(f"a dependency on {len(arrays)} jobs is too long for bsub -w")


def _ended(job: str, site: Site, *, array: bool) -> str:
    if site.dialect == "ibm":
        return f"ended({job})"
    # In Volclava and OpenLava, ended() is also true of a job that is still pending.
    return f"numended({job},*)" if array else f"started({job})&&ended({job})"


def job_number(reply: Reply) -> str | None:
    """The new job's number. Sites print their own text around it, and the exit status proves nothing."""
    text = f"{reply.stdout}\n{reply.stderr}"
    found = set(_SUBMITTED.findall(text))
    # With two, or with a refusal besides, one is of a job that a site's script sent. `find` can tell.
    return found.pop() if len(found) == 1 and not _REFUSED.search(text) else None


def refusal(reply: Reply, prefix: Sequence[str]) -> AnybatchError:
    """The error for an answer without a job number. Only bsub's own last line decides its class."""
    text = f"{reply.stdout}\n{reply.stderr}"
    if _SUBMITTED.search(text):
        return reply.unavailable()
    # An esub explains itself on either stream, and a usage message only buries the cause.
    message = answers.words(reply, re.sub(r"^Usage: bsub.*(\n\s.*)*", "", text, flags=re.M)) or reply.message
    if not _REFUSED.search(text):
        # A prefix other than ssh can fail with any code.
        own_code = not prefix or os.path.basename(prefix[0]) == "ssh"
        known = answers.OUTAGE.search(reply.stderr) or answers.denial(reply, reply.stderr)
        if own_code and reply.returncode in _WRAPPER_CODES and message and not known:
            return RejectedError(message)
        return answers.denial(reply, reply.stderr) or reply.unavailable()
    line = _last_word(reply)
    if error := answers.denial(reply, line):
        return error
    if answers.OUTAGE.search(line):
        return UnavailableError(f"bsub exited with {reply.returncode}: {reply.message}")
    kind = next((kind for kind, pattern in _PASSING.items() if pattern.search(line)), RejectedError)
    return kind(message)


def about_parents(reply: Reply) -> bool:
    """Whether `bsub` refused because of the jobs named in `-w`."""
    return not _SUBMITTED.search(reply.stdout + reply.stderr) and bool(_PARENTS.search(_last_word(reply)))


def _last_word(reply: Reply) -> str:
    """The line in which bsub itself says why it refused, or nothing if an esub did."""
    text = f"{reply.stdout}\n{reply.stderr}"
    lines = [line for line in text.splitlines() if "Job not submitted" in line]
    return lines[-1] if lines and "Request aborted by esub" not in text else ""
