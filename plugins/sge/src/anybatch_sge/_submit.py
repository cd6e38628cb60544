"""From a batch to a `qsub` command."""

import math
import re
import shlex
from collections.abc import Sequence
from itertools import pairwise

from anybatch import Batch, Resources, SpecError
from anybatch_sge._receipt import element_ids
from anybatch_sge._site import Site

_MIB = 1024**2
# Grid Engine expands $JOB_ID and $HOME in a folder's name, and has no escape.
_PLAIN_PATH = re.compile(r"[ -#%-~]+")
_WORD = re.compile(r"[\w.+][\w.+@-]*", re.ASCII)
_QUEUE = re.compile(r"[\w.+*@][\w.+*@,-]*", re.ASCII)

# These make the backend lose sight of its jobs, or change what it submitted.
_RESERVED = {"-N", "-t", "-b", "-S", "-sync", "-verify", "-help", "-clear", "-terse"}


def qsub_argv(batch: Batch, site: Site, *, shell: str, verify: bool, pair: bool) -> list[str]:
    """Later options win, so these override the defaults of `sge_request` files, and `native` these."""
    argv = ["qsub", "-terse", "-N", batch.name, "-S", shell, "-C", "", "-b", "n", "-sync", "n"]
    argv += ["-r", "y" if batch.restartable else "n", "-j", "y"]
    plain = _PLAIN_PATH.fullmatch(str(batch.folder))
    argv += ["-wd", str(batch.folder), "-o", "log"] if plain else ["-wd", "/", "-o", "/dev/null"]
    if batch.size > 1:
        argv += ["-t", f"1-{batch.size}"]
        argv += ["-tc", str(batch.max_running)] if batch.max_running else []
    if batch.after:
        # By name, so that nobody waits for a stranger's job with a reused id.
        parents = ",".join(dict.fromkeys(f"{handle.token}*" for handle in batch.after))
        argv += ["-hold_jid_ad" if pair else "-hold_jid", parents]
    requests, verifiable = _requests(batch.resources, site)
    native = _native_words(batch.native)
    return [*argv, *requests, *(["-w", "e"] if verify and verifiable and "-l" not in native else []), *native]


def trial_argv(batch: Batch) -> list[str]:
    """Asks whether the smallest job could run where this batch wants to, and for as long. It submits none."""
    wanted = batch.resources
    argv = ["qsub", "-N", "anybatch-trial", "-o", "/dev/null", "-j", "y", "-b", "y"]
    argv += ["-l", f"h_rt={math.ceil(wanted.time.total_seconds())}"] if wanted.time else []
    argv += ["-l", "hostname=" + "|".join(wanted.hosts)] if wanted.hosts else []
    places = {"-q": wanted.queue, "-P": wanted.account}
    places |= {flag: value for flag, value in pairwise(_native_words(batch.native)) if flag in places}
    argv += [word for flag, value in places.items() if value for word in (flag, value)]
    return [*argv, "-w", "v", "true"]


def script_for(batch: Batch) -> str:
    """The script, which opens the log itself where Grid Engine cannot be told its path."""
    if _PLAIN_PATH.fullmatch(str(batch.folder)):
        return batch.script
    first, _, rest = batch.script.partition("\n")
    return f"{first}\nexec >>{shlex.quote(str(batch.folder / 'log'))} 2>&1\n{rest}"


def can_pair(batch: Batch) -> bool:
    """Whether task N needs just task N of one array. That array may still be longer than this one."""
    if not (batch.paired and batch.size > 1 and batch.after):
        return False
    number = batch.after[0].id.partition(".")[0]
    expected = [(name, batch.after[0].token) for name in element_ids(number, batch.size)]
    return [(handle.id, handle.token) for handle in batch.after] == expected


def _requests(wanted: Resources, site: Site) -> tuple[list[str], bool]:
    """The options for these resources, and whether `-w e` can judge them."""
    argv = []
    nodes, slots = wanted.nodes or 1, wanted.cpus or wanted.ranks_per_node or 1
    if nodes * slots > 1:
        argv += ["-pe", site.environment(nodes, slots), str(nodes * slots)]
    limits, used = [], []
    if wanted.time:
        limits.append(f"h_rt={math.ceil(wanted.time.total_seconds())}")
    for option, size in (("memory_resource", wanted.memory), ("disk_resource", wanted.disk)):
        if size:
            used.append(resource := site.resource(option))
            limits.append(f"{resource.name}={-(-size // (_MIB * (slots if resource.per_slot else 1)))}M")
    if wanted.gpus:
        used.append(resource := site.resource("gpu_resource"))
        limits.append(f"{resource.name}={_gpu_share(wanted.gpus, slots if resource.per_slot else 1)}")
    if nodes > 1 and (once := [r.name for r in used if r.consumable == "JOB"]):
        raise SpecError(f"this site reserves {once[0]} on a job's first node only: ask for it through native")
    if wanted.gpu_type:
        limits.append(f"{site.resource('gpu_type_resource').name}={_checked('gpu_type', wanted.gpu_type)}")
    if wanted.hosts:
        limits.append("hostname=" + "|".join(_checked("host", host) for host in wanted.hosts))
    argv += ["-l", ",".join(limits)] if limits else []
    argv += ["-q", _checked("queue", wanted.queue, _QUEUE)] if wanted.queue else []
    argv += ["-P", _checked("account", wanted.account)] if wanted.account else []
    argv += ["-p", str(wanted.priority)] if wanted.priority is not None else []
    return argv, not any(resource.measured for resource in used)


def _gpu_share(gpus: int, slots: int) -> str:
    """A share for each slot. It must add up exactly: more would not fit, and less would share a GPU."""
    if gpus * 1024 % slots:
        raise SpecError(
            f"this site counts GPUs for each CPU, and {gpus} cannot be split over {slots}: "
            "make cpus equal to gpus times a power of two"
        )
    return f"{gpus / slots:.10f}".rstrip("0").rstrip(".")


def _checked(field: str, value: str, shape: re.Pattern[str] = _WORD) -> str:
    if not shape.fullmatch(value):
        raise SpecError(
            f"{field} {value!r} is not a name in Grid Engine: use letters, digits, '.', '_' and '-'"
        )
    return value


def _native_words(native: object) -> list[str]:
    """A string that starts with an option is split into words: `"-l x=1"` means `["-l", "x=1"]`."""
    items = [native] if isinstance(native, str) else [] if native is None else native
    if not isinstance(items, Sequence) or not all(isinstance(i, str) and "\0" not in i for i in items):
        raise SpecError(
            f"native for sge must be qsub options, such as ['-l', 'arch=lx-amd64'], not {native!r:.80}"
        )
    try:
        words = [word for item in items for word in (shlex.split(item) if item.startswith("-") else [item])]
    except ValueError as error:
        raise SpecError(f"native for sge cannot be split into words: {error}") from None
    if words and not words[0].startswith("-"):
        raise SpecError(f"native for sge must start with a qsub option, not {words[0]!r:.80}")
    if reserved := _RESERVED.intersection(words):
        raise SpecError(
            f"native for sge may not hold {min(reserved)}, which anybatch relies on: leave it out"
        )
    return words
