"""Builds the qsub command for a batch, runs it, and reads the job's number from its answer."""

import re
import shlex
from itertools import pairwise

from anybatch import Batch, QueueClosedError, RejectedError, Reply, Shell, SpecError
from anybatch_sge import _errors, _ids, _refusals, _requests, _status
from anybatch_sge._site import Site

# Printable ASCII but "$": Grid Engine expands $JOB_ID and $HOME in a folder's name, and has no escape.
_PLAIN_PATH = re.compile(r"[ -#%-~]+")
# These options would make the backend lose sight of its jobs, or change what it submitted.
_RESERVED = {"-N", "-t", "-b", "-S", "-sync", "-verify", "-help", "-clear", "-terse"}


class Submitter:
    """Submits batches to one site. `job_shell` and `verify` are the backend's options."""

    def __init__(self, shell: Shell, site: Site, *, job_shell: str, verify: bool) -> None:
        self._shell = shell
        self._site = site
        self._job_shell = job_shell
        self._verify = verify

    def preview(self, batch: Batch) -> list[str]:
        """Return the command that `submit` tries first."""
        return self._argv(batch, pair=_can_pair(batch), verify=self._verify)

    def submit(self, batch: Batch) -> list[str]:
        """Submit the batch, and return its native ids."""
        reply = self._qsub_with_fallbacks(batch)
        try:
            job = _job_number(reply, batch)
        except RejectedError:
            if not self._shell.prefix or _refusals.is_from_qsub(reply):
                raise
            # That was a wrapper's refusal, or else the prefix failed, perhaps after qsub had run. The queue
            # tells which: with a prefix that fails, listing it raises.
            queued = _status.list_queue(self._shell).find_job(batch.token)
            if not queued:
                raise
            job = queued
        return _ids.element_ids(job, batch)

    def _qsub_with_fallbacks(self, batch: Batch) -> Reply:
        """Run qsub, and again without an option of ours if that alone made it refuse the job."""
        pair = _can_pair(batch)
        reply = self._qsub(batch, pair=pair, verify=self._verify)
        if pair and _refusals.cannot_pair(reply):  # the parents are only the start of their array
            pair = False
            reply = self._qsub(batch, pair=pair, verify=self._verify)
        if _refusals.no_suitable_queue(reply):
            # That is also the answer while a site drains its queues, so ask why.
            trial = _errors.require_answer(self._shell.run(_trial_argv(batch), check=False, cwd=batch.folder))
            if reason := _refusals.why_no_slots(trial):
                raise QueueClosedError(f"Grid Engine has no slot for any such job now: it {reason}")
            if self._verify and _refusals.misses_default_resource(trial):
                reply = self._qsub(batch, pair=pair, verify=False)
        return reply

    def _qsub(self, batch: Batch, *, pair: bool, verify: bool) -> Reply:
        argv = self._argv(batch, pair=pair, verify=verify)
        # Run in the batch's folder: a .sge_request where the client happens to be must not count.
        return self._shell.run(argv, stdin=_script(batch), check=False, cwd=batch.folder)

    def _argv(self, batch: Batch, *, pair: bool, verify: bool) -> list[str]:
        """Later options win, so ours override the defaults of `sge_request` files, and `native` ours."""
        argv = ["qsub", "-terse", "-N", batch.name, "-S", self._job_shell]
        argv += ["-C", "", "-b", "n", "-sync", "n"]  # no directives, a script and no binary, and no waiting
        argv += ["-r", "y" if batch.restartable else "n", "-j", "y"]
        if _has_plain_folder(batch):
            argv += ["-wd", str(batch.folder), "-o", "log"]
        else:
            argv += ["-wd", "/", "-o", "/dev/null"]
        if batch.size > 1:
            argv += ["-t", _task_range(batch).removesuffix(":1")]
            if batch.max_running:
                argv += ["-tc", str(batch.max_running)]
        if batch.after:
            # By name, so that nobody waits for a stranger's job with a reused id.
            parents = ",".join(dict.fromkeys(parent.name or f"{parent.token}*" for parent in batch.after))
            argv += ["-hold_jid_ad" if pair else "-hold_jid", parents]
        native = _native_words(batch)
        if batch.comment and not self._shell.forbids("qsub", "-ac"):
            argv += ["-ac", f"anybatch={batch.comment.removeprefix('anybatch ')}"]
        request = _requests.build(batch.resources, self._site, has_environment="-pe" in native)
        argv += request.options
        if verify and request.verifiable and "-l" not in native:
            argv += ["-w", "e"]
        return argv + native


def _task_range(batch: Batch) -> str:
    tasks = _ids.tasks_of(batch)
    return f"{tasks[0]}-{tasks[-1]}:{tasks.step}"


def _job_number(reply: Reply, batch: Batch) -> str:
    """Read the answer of `qsub -terse`: `27`, or `27.1-6:1` for an array."""
    if _refusals.is_explicit(reply):
        raise _refusals.submit_error(reply, batch)
    tasks = re.escape(f".{_task_range(batch)}") if batch.size > 1 else r"(?:\.1-1:1)?"
    numbers: set[str] = set(re.findall(rf"^([0-9]+){tasks}\r?$", reply.stdout, re.MULTILINE))
    if reply.returncode:
        raise reply.unavailable() if numbers else _refusals.submit_error(reply, batch)
    # A banner or a site's verification script may print a number too, and the start of an id is another
    # job's. So it must be the only one, in an answer that is whole. Otherwise `find` tells by the name.
    if len(numbers) != 1 or not reply.stdout.endswith("\n"):
        raise reply.unreadable(reply.stdout)
    return numbers.pop()


def _trial_argv(batch: Batch) -> list[str]:
    """Ask whether the smallest job could run where this batch wants to, and for as long. It submits none."""
    wanted = batch.resources
    argv = ["qsub", "-N", "anybatch-trial", "-o", "/dev/null", "-j", "y", "-b", "y"]
    if wanted.time:
        argv += ["-l", _requests.time_limit(wanted.time)]
    if wanted.hosts:
        argv += ["-l", "hostname=" + "|".join(wanted.hosts)]
    placement = {"-q": wanted.queue, "-P": wanted.account}
    for option, native_value in pairwise(_native_words(batch)):
        if option in placement:
            placement[option] = native_value
    for option, value in placement.items():
        if value:
            argv += [option, value]
    return [*argv, "-w", "v", "true"]


def _script(batch: Batch) -> str:
    """Return the script, which opens the log itself where Grid Engine cannot be told its path."""
    if _has_plain_folder(batch):
        return batch.script
    shebang, _, body = batch.script.partition("\n")
    return f"{shebang}\nexec >>{shlex.quote(str(batch.folder / 'log'))} 2>&1\n{body}"


def _has_plain_folder(batch: Batch) -> bool:
    return bool(_PLAIN_PATH.fullmatch(str(batch.folder)))


def _can_pair(batch: Batch) -> bool:
    """Return whether task N needs just task N of one array. That array may still be longer than this one."""
    if not (batch.paired and batch.size > 1 and batch.after):
        return False
    first = batch.after[0]
    if any(parent.token != first.token for parent in batch.after):
        return False
    return [parent.id for parent in batch.after] == _ids.element_ids(_ids.job_of(first), batch)


def _native_words(batch: Batch) -> list[str]:
    words = batch.native_words(single_dash_names=True)
    if words and not words[0].startswith("-"):
        raise SpecError(f"native for sge must start with a qsub option, not {words[0]!r:.80}")
    if reserved := _RESERVED.intersection(words):
        raise SpecError(
            f"native for sge may not hold {min(reserved)}, which anybatch relies on: leave it out"
        )
    return words
