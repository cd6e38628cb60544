"""From a batch to the arguments of `qsub`."""

import getopt
import math
import re
import shlex
from collections.abc import Sequence

from anybatch import Batch, Resources, SpecError
from anybatch_pbs import ids
from anybatch_pbs.dialects import PRO, Dialect
from anybatch_pbs.options import WORD, Options

_OURS = {
    "-N": "jobs are found by their name; use name",
    "-r": "use restartable",
    "-o": "use stdout",
    "-e": "use stderr",
    "-j": "use join_output",
    "-I": "a batch job is not interactive",
    "-i": "Torque would hide the rest of the array; use max_running",
    "-z": "the job's id is needed",
}


def qsub(batch: Batch, dialect: Dialect, site: Options, parents: Sequence[str]) -> list[str]:
    """The command that submits the batch, to start when `parents` have ended."""
    wanted = batch.resources
    extra, native = _split(batch.native)
    given = _native_settings(native, dialect)
    options = [("-N", batch.name), ("-S", "/bin/bash"), ("-j", "oe"), ("-o", "/dev/null")]
    if "-M" not in given:  # whoever gives an address wants the site's usual mail
        options.append(("-m", "n"))
    if batch.size > 1:
        throttle = f"%{batch.max_running}" if batch.max_running and batch.max_running < batch.size else ""
        options.append((dialect.array_flag, f"0-{batch.size - 1}{throttle}"))
    # Pro refuses an array that cannot be rerun. There the script's claim stops a second run.
    options.append(("-r", "y" if batch.restartable or (dialect is PRO and batch.size > 1) else "n"))
    if dialect is not PRO:
        limits = _nodes(wanted, extra)
    elif site.job_wide_resources or {"-l ncpus", "-l mem", f"-l {site.gpu_resource}"}.intersection(given):
        limits = _job_wide(wanted, site, extra)  # Pro refuses select beside any of these
    else:
        limits = _select(wanted, site, extra)
    if wanted.time is not None:
        minutes, seconds = divmod(math.ceil(wanted.time.total_seconds()), 60)
        limits["walltime"] = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    options += [("-l", f"{name}={value}") for name, value in limits.items()]
    if wanted.queue is not None:
        options.append(("-q", _checked("queue", wanted.queue, re.compile(r"[\w@][\w.@:-]*", re.ASCII))))
    if wanted.account is not None:
        options.append(_account(wanted.account, dialect, site))
    if wanted.priority is not None:
        options.append(("-p", priority(wanted.priority)))
    if parents:
        options.append(("-W", f"depend={_depend(parents, dialect)}"))
    _check_native(given, dialect, options)
    # Without -f, Pro's qsub leaves a copy of itself behind. Torque's -f means something else.
    return [
        "qsub",
        *(["-f"] if dialect is PRO else []),
        *(word for pair in options for word in pair),
        *native,
    ]


def priority(value: object) -> str:
    if not isinstance(value, int) or not -1024 <= value <= 1023:
        raise SpecError(f"PBS takes a priority from -1024 to 1023, not {value!r}")
    return str(value)


def _account(account: str, dialect: Dialect, site: Options) -> tuple[str, str]:
    if site.account_flag == "-W group_list":
        return "-W", f"group_list={_checked('account', account)}"
    if site.account_flag == "-P" and dialect is not PRO:
        raise SpecError("to Torque, -P is a user to run as: remove account_flag from [backends.pbs]")
    return site.account_flag, _checked("account", account, re.compile(r"[!-~]([ -~]*[!-~])?"))


def _job_wide(wanted: Resources, site: Options, extra: str) -> dict[str, str]:
    """Totals over all nodes. The site shares them out."""
    cpus, nodes = wanted.cpus or wanted.ranks_per_node, wanted.nodes or 1
    if wanted.hosts or extra:
        what = "hosts" if wanted.hosts else f"the native word {extra!r}"
        raise SpecError(f"{what} needs -l select, and this job asks for job-wide resources such as -l ncpus")
    if nodes > 1 and not (site.job_wide_resources and cpus):
        raise SpecError(
            "job-wide resources such as -l ncpus cannot count nodes: give cpus too, as many as one node has, "
            "and not through native"
        )
    parts: list[tuple[str | None, object]] = [
        ("ncpus", cpus and cpus * nodes),
        ("mem", wanted.memory and _size(wanted.memory * nodes)),
        (site.gpu_resource, wanted.gpus and wanted.gpus * nodes),
        (site.gpu_type_resource, wanted.gpu_type and _checked("gpu_type", wanted.gpu_type)),
        (site.disk_resource, wanted.disk and _size(wanted.disk * nodes)),
    ]
    return {name: str(value) for name, value in parts if name and value}


def _select(wanted: Resources, site: Options, extra: str) -> dict[str, str]:
    cpus = wanted.cpus or wanted.ranks_per_node
    parts: list[tuple[str | None, object]] = [
        ("ncpus", cpus),
        ("mpiprocs", wanted.ranks_per_node),
        ("ompthreads", cpus and wanted.ranks_per_node and cpus // wanted.ranks_per_node),
        ("mem", wanted.memory and _size(wanted.memory)),
        (site.gpu_resource, wanted.gpus),
        (site.gpu_type_resource, wanted.gpu_type and _checked("gpu_type", wanted.gpu_type)),
        (site.disk_resource, wanted.disk and _size(wanted.disk)),
    ]
    chunk = "".join(f":{name}={value}" for name, value in parts if value) + extra
    nodes = wanted.nodes or 1
    if not (chunk or wanted.hosts or nodes > 1):
        return {}
    select = "+".join(f"1{chunk}:host={host}" for host in _hosts(wanted)) or f"{nodes}{chunk}"
    return {"select": select, "place": "scatter"} if nodes > 1 else {"select": select}


def _nodes(wanted: Resources, extra: str) -> dict[str, str]:
    counts = {"ppn": wanted.cpus or wanted.ranks_per_node, "gpus": wanted.gpus}
    node = "".join(f":{name}={count}" for name, count in counts.items() if count)
    node += (f":{_checked('gpu_type', wanted.gpu_type)}" if wanted.gpu_type else "") + extra
    nodes = wanted.nodes or 1
    limits = {}
    if number := next((host for host in wanted.hosts if host.isdigit()), None):
        raise SpecError(f"Torque would read the host {number!r} as a count of nodes: give its full name")
    if node or wanted.hosts or nodes > 1:
        limits["nodes"] = "+".join(host + node for host in _hosts(wanted)) or f"{nodes}{node}"
    if wanted.memory:
        # mem is for the whole job. pmem would cap each process at one CPU's share.
        limits["mem"] = _size(wanted.memory * nodes)
    return limits


def _hosts(wanted: Resources) -> list[str]:
    hosts = [_checked("host", host) for host in dict.fromkeys(wanted.hosts)]
    if hosts and len(hosts) != (wanted.nodes or 1):
        raise SpecError(
            f"PBS cannot choose among hosts: name exactly one for each node ({wanted.nodes or 1}), "
            f"not {len(hosts)}, or use a queue that holds them"
        )
    return hosts


def _size(size: int) -> str:
    return f"{-(-size // 2**20)}mb"


def _checked(what: str, value: str, legal: re.Pattern[str] = WORD) -> str:
    if not legal.fullmatch(value):
        raise SpecError(f"{value!r} cannot be a PBS {what}: use letters, digits, '.', '_' and '-'")
    return value


def _depend(parents: Sequence[str], dialect: Dialect) -> str:
    # Only afterany: the other kinds disagree on what a deleted parent means, and drop whole graphs.
    kinds: dict[str, list[str]] = {}
    for parent in parents:
        kind = "afteranyarray" if dialect is not PRO and ids.in_array(parent) else "afterany"
        kinds.setdefault(kind, []).append(parent)
    return ",".join(":".join([kind, *jobs]) for kind, jobs in kinds.items())


def _split(native: object) -> tuple[str, list[str]]:
    """What the user adds to each node's request, and their options for `qsub`."""
    if native is None:
        return "", []
    if not isinstance(native, list | tuple) or not all(isinstance(w, str) and "\0" not in w for w in native):
        raise SpecError(f'native for pbs is a list of words for qsub, such as ["-P", "x"], not {native!r}')
    try:
        # "-P climate" is what --native='-P climate' gives.
        native = [part for w in native for part in (shlex.split(w) if re.match(r"-\w\s", w) else [w])]
    except ValueError as error:
        raise SpecError(f"native for pbs: {native!r:.80} cannot be split into words: {error}") from None
    extra = "".join(word for word in native if word.startswith(":"))
    if re.search(r"[\s,+]", extra):
        raise SpecError(f"native for pbs: {extra!r} must be like ':name=value', with no space, ',' or '+'")
    return extra, [word for word in native if not word.startswith(":")]


def _native_settings(native: list[str], dialect: Dialect) -> list[str]:
    """What the user's options set, such as `-P` and `-l walltime`."""
    try:
        given, operands = getopt.getopt(native, dialect.qsub_options)
    except getopt.GetoptError as error:
        raise SpecError(f"native for pbs: qsub's {error}") from None
    if operands or "--" in native:
        word = operands[0] if operands else "--"
        raise SpecError(f"native for pbs: {word!r} is no option, and qsub would run it in place of the job")
    return [setting for option in given for setting in _settings(*option)]


def _check_native(given: list[str], dialect: Dialect, options: list[tuple[str, str]]) -> None:
    """The last of two options wins in silence, so refuse one that would undo another."""
    ours = {**_OURS, dialect.array_flag: "submit a group", "-W block": "the submit would not return"}
    asked = {setting for option in options for setting in _settings(*option)} - {"-m", "-S", "-l place"}
    for setting in given:
        if setting in ours:
            raise SpecError(f"native for pbs cannot hold {setting}: {ours[setting]}")
        if setting in asked:
            hint = (
                ", or add to it with a word like ':name=value'"
                if setting in ("-l select", "-l nodes")
                else ""
            )
            raise SpecError(
                f"native for pbs holds {setting}, which the job's fields also set: drop one{hint}"
            )


def _settings(flag: str, value: str) -> list[str]:
    if flag not in ("-l", "-W"):
        return [flag]
    return [f"{flag} {part.partition('=')[0].strip()}" for part in value.split(",")]
