"""sbatch's input variables, as fields and flags of a job. sbatch itself never sees them.

Left out, and so ignored, are those for which a job has a field of its own with another meaning, or that are
about the sbatch command: SBATCH_JOB_NAME, _OUTPUT, _ERROR, _INPUT, _OPEN_MODE, _EXPORT, _GET_USER_ENV, _WAIT,
_DEBUG and _IGNORE_PBS. So is SBATCH_REQUEUE: a job runs twice only if it says that it may.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from anybatch import Defaults, Request, SpecError, UnavailableError
from anybatch_slurm import _native, _site
from anybatch_slurm._commands import Commands

# Variables that are a flag and no more. After the flag come its short form, and those that contradict it.
_FLAGS = {
    "SBATCH_ACCTG_FREQ": "--acctg-freq",
    "SBATCH_BATCH": "--batch",
    "SBATCH_BURST_BUFFER": "--bb",
    "SBATCH_CLUSTER_CONSTRAINT": "--cluster-constraint",
    "SBATCH_CONSOLIDATE_SEGMENTS": "--consolidate-segments",
    "SBATCH_CONSTRAINT": "--constraint -C",
    "SBATCH_CONTAINER": "--container",
    "SBATCH_CONTAINER_ID": "--container-id",
    "SBATCH_CONTAINER_TYPE": "--container-type",
    "SBATCH_CORE_SPEC": "--core-spec -S --thread-spec",
    "SBATCH_CPU_FREQ_REQ": "--cpu-freq",
    "SBATCH_DELAY_BOOT": "--delay-boot",
    "SBATCH_DISTRIBUTION": "--distribution -m",
    "SBATCH_EXCLUSIVE": "--exclusive --oversubscribe -s",
    "SBATCH_GPU_BIND": "--gpu-bind",
    "SBATCH_GPU_FREQ": "--gpu-freq",
    "SBATCH_GRES_FLAGS": "--gres-flags",
    "SBATCH_HINT": "--hint --threads-per-core --ntasks-per-core --extra-node-info -B",
    "SLURM_HINT": "--hint --threads-per-core --ntasks-per-core --extra-node-info -B",
    "SBATCH_MEM_BIND": "--mem-bind",
    "SBATCH_NETWORK": "--network",
    "SBATCH_NO_KILL": "--no-kill -k",
    "SBATCH_OVERCOMMIT": "--overcommit -O",
    "SBATCH_POWER": "--power",
    "SBATCH_PROFILE": "--profile",
    "SBATCH_QOS": "--qos -q",
    "SBATCH_REQ_SWITCH": "--switches",
    "SBATCH_RESERVATION": "--reservation",
    "SBATCH_SEGMENT_SIZE": "--segment",
    "SBATCH_SIGNAL": "--signal",
    "SBATCH_SPREAD_JOB": "--spread-job",
    "SBATCH_SPREAD_SEGMENTS": "--spread-segments",
    "SBATCH_THREAD_SPEC": "--thread-spec --core-spec -S",
    "SBATCH_THREADS_PER_CORE": "--threads-per-core --hint",
    "SBATCH_TRES_BIND": "--tres-bind",
    "SBATCH_USE_MIN_NODES": "--use-min-nodes",
    "SBATCH_WAIT_ALL_NODES": "--wait-all-nodes",
    "SBATCH_WCKEY": "--wckey",
}
_SWITCHES = ("--consolidate-segments", "--overcommit", "--spread-job", "--spread-segments", "--use-min-nodes")
_VALUE_OPTIONAL = ("--exclusive", "--no-kill")

# The flags that ask for what a field does.
_FIELD_FLAGS = {
    "queue": r"--partition=|-p",
    "account": r"--account=|-A",
    "time": r"--time=|-t",
    "memory": r"--mem(-per-cpu|-per-gpu)?=",
    "cpus": r"-c|--cpus-per-(task|gpu)=|--tres-per-task=(.*,)?cpu[:=]",
    "gpus": r"-G|--gpus(-per-\w+)?=|--gres=none$|--(gres|tres-per-task)=(.*,)?(gres[:/])?gpu\b",
}
# Variables that ask for what a field does, in a way that the field cannot say.
_IN_PLACE_OF_FIELD = {
    "SBATCH_MEM_PER_CPU": ("--mem-per-cpu", "memory"),
    "SBATCH_MEM_PER_GPU": ("--mem-per-gpu", "memory"),
    "SBATCH_CPUS_PER_GPU": ("--cpus-per-gpu", "cpus"),
    "SBATCH_GPUS": ("--gpus", "gpus"),
    "SBATCH_GPUS_PER_SOCKET": ("--gpus-per-socket", "gpus"),
    "SBATCH_GPUS_PER_TASK": ("--gpus-per-task", "gpus"),
}

NO_TIME_LIMIT = re.compile(r"-1|infinite|unlimited|[0:-]+", re.IGNORECASE)
_TIME_FORMS = (
    r"(?P<minutes>\d{1,9})(:(?P<seconds>\d{1,9}))?",
    r"(?P<hours>\d{1,9}):(?P<minutes>\d{1,9}):(?P<seconds>\d{1,9})",
    r"(?P<days>\d{1,6})-(?P<hours>\d{1,9})(:(?P<minutes>\d{1,9})(:(?P<seconds>\d{1,9}))?)?",
)
_GPU_COUNT = re.compile(r"(?:(?P<type>[\w.+-]+):)?(?P<count>\d+)", re.ASCII)
_GPU_GRES = re.compile(r"(gres[:/])?gpu(?=[:=]|$):?")


@dataclass(frozen=True, slots=True)
class _Default:
    """One thing that a variable asks for.

    Attributes:
        variable: Its name.
        rivals: A pattern for the flags that ask for the same.
        resource: The field that asks for the same, if one does.
        fields: What it sets of the job.
        flag: What it adds to `native`.
    """

    variable: str
    rivals: str
    resource: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    flag: str | None = None

    def yields_to(self, own: Request, own_flags: Sequence[str]) -> bool:
        if self.resource and getattr(own.resources, self.resource) is not None:
            return True
        if self.resource == "cpus" and own.resources.cpus_per_rank:
            return True
        return any(re.match(self.rivals, flag) for flag in own_flags)


def refuse_impossible(commands: Commands, environment: Mapping[str, str]) -> None:
    """Raise `SpecError` for a variable by which sbatch would make other jobs, or make them elsewhere."""
    if indices := environment.get("SBATCH_ARRAY_INX"):
        raise SpecError(
            f"SBATCH_ARRAY_INX={indices} asks for an array that anybatch could not follow: "
            "unset it, and use --array or submit_many"
        )
    variable = "SLURM_CLUSTERS" if environment.get("SLURM_CLUSTERS") else "SBATCH_CLUSTERS"
    wanted = environment.get(variable)
    if not wanted or commands.cluster:
        return
    try:
        here = _site.cluster_name(commands)
    except UnavailableError:
        here = None
    if not {here, "all"} & set(wanted.lower().split(",")):
        raise SpecError(
            f"{variable}={wanted} may send jobs to another cluster, where every later command must find "
            "them: unset it, or name one as cluster under [backends.slurm]"
        )


def is_read(variable: str) -> bool:
    """Return whether `read` makes a field or a flag of this variable."""
    return bool(read({variable: "1"}, Request(), Request()).variables)


def read(environment: Mapping[str, str], own: Request, configured: Request) -> Defaults:
    """Return what the variables add to a job: beneath its own request, and above the configured one."""
    variables: dict[str, dict[str, Any]] = {}
    if _is_on(environment.get("SBATCH_NO_REQUEUE")):
        variables["SBATCH_NO_REQUEUE"] = {"restartable": False}
    found = [*_for_fields(environment), *_for_lists(environment), *_for_flags(environment)]
    if own.resources.ranks:
        found = [_kept_per_node(default) for default in found]
    if not found:
        return Defaults(variables)

    own_flags = _native.flags(own.native_words())
    configured_flags = _native.flags(configured.native_words())
    kept, added = configured_flags, list[str]()
    for default in found:
        if default.yields_to(own, own_flags):
            continue
        variables.setdefault(default.variable, {}).update(default.fields)
        kept = [flag for flag in kept if not re.match(default.rivals, flag)]
        if default.flag:
            added.append(default.flag)
    if kept == configured_flags and not added:
        return Defaults(variables)
    return Defaults(variables, [*kept, *added, *own_flags])


def _kept_per_node(default: _Default) -> _Default:
    """Beside `ranks` the fields would count for each rank, so a node's amount becomes a flag."""
    if memory := default.fields.get("memory"):
        return _as_flag(default.variable, "memory", f"--mem={memory}")
    if gpus := default.fields.get("gpus"):
        kind = default.fields["gpu_type"]
        return _as_flag(
            default.variable, "gpus", f"--gpus-per-node={kind}:{gpus}" if kind else f"--gpus-per-node={gpus}"
        )
    return default


def _for_fields(environment: Mapping[str, str]) -> Iterator[_Default]:
    if queue := environment.get("SBATCH_PARTITION"):
        yield _as_field("SBATCH_PARTITION", "queue", queue)
    if account := environment.get("SBATCH_ACCOUNT"):
        yield _as_field("SBATCH_ACCOUNT", "account", account)
    if time := environment.get("SBATCH_TIMELIMIT"):
        if NO_TIME_LIMIT.fullmatch(time):
            yield _as_flag("SBATCH_TIMELIMIT", "time", f"--time={time}")
        else:
            yield _as_field("SBATCH_TIMELIMIT", "time", duration(time))
    if memory := environment.get("SBATCH_MEM_PER_NODE"):
        if re.fullmatch("0+[KMGT]?", memory, re.IGNORECASE):  # all that the node has
            yield _as_flag("SBATCH_MEM_PER_NODE", "memory", "--mem=0")
        else:
            yield _as_field("SBATCH_MEM_PER_NODE", "memory", f"{memory}M" if memory.isdecimal() else memory)
    for variable, (flag, resource) in _IN_PLACE_OF_FIELD.items():
        if value := environment.get(variable):
            yield _as_flag(variable, resource, f"{flag}={value}")
    if gpus := environment.get("SBATCH_GPUS_PER_NODE"):
        yield _gpus("SBATCH_GPUS_PER_NODE", gpus, f"--gpus-per-node={gpus}")


def _for_lists(environment: Mapping[str, str]) -> Iterator[_Default]:
    """The variables that list resources, of which a job's own `gpus` or `cpus` replaces just a part."""
    if gres := environment.get("SBATCH_GRES"):
        gpus = [item for item in gres.split(",") if _GPU_GRES.match(item)]
        others = [item for item in gres.split(",") if item not in gpus]
        if gres == "none" or len(gpus) > 1:
            yield _as_flag("SBATCH_GRES", "gpus", f"--gres={gres}")
        else:
            if gpus:
                yield _gpus("SBATCH_GRES", _GPU_GRES.sub("", gpus[0], count=1) or "1", f"--gres={gres}")
            if others:
                yield _Default("SBATCH_GRES", "--gres=", flag=f"--gres={','.join(others)}")
    if tres := environment.get("SBATCH_TRES_PER_TASK"):
        flag = f"--tres-per-task={tres}"
        resource = next((name for name in ("cpus", "gpus") if re.match(_FIELD_FLAGS[name], flag)), None)
        if resource:
            yield _as_flag("SBATCH_TRES_PER_TASK", resource, flag)
        else:
            yield _Default("SBATCH_TRES_PER_TASK", "--tres-per-task=", flag=flag)


def _for_flags(environment: Mapping[str, str]) -> Iterator[_Default]:
    for variable, names in _FLAGS.items():
        value = environment.get(variable)
        if value is None:
            continue
        flag = names.split()[0]
        rivals = "|".join(f"{name}(=|$)" if name.startswith("--") else name for name in names.split())
        if flag == "--switches" and value and (wait := environment.get("SBATCH_WAIT4SWITCH")):
            value += f"@{wait}"
        if flag in _SWITCHES:
            if _is_on(value):
                yield _Default(variable, rivals, flag=flag)
        elif value:
            yield _Default(variable, rivals, flag=f"{flag}={value}")
        elif flag in _VALUE_OPTIONAL:
            yield _Default(variable, rivals, flag=flag)


def _as_field(variable: str, resource: str, value: object) -> _Default:
    return _Default(variable, _FIELD_FLAGS[resource], resource, {resource: value})


def _as_flag(variable: str, resource: str, flag: str) -> _Default:
    dropped = ("gpus", "gpu_type") if resource == "gpus" else (resource,)
    return _Default(variable, _FIELD_FLAGS[resource], resource, dict.fromkeys(dropped), flag)


def _gpus(variable: str, wanted: str, flag: str) -> _Default:
    """`wanted` is `N` or `TYPE:N` on each node. Any other form is left to sbatch, as `flag`."""
    match = _GPU_COUNT.fullmatch(wanted)
    if not match:
        return _as_flag(variable, "gpus", flag)
    fields = {"gpus": int(match["count"]), "gpu_type": match["type"]}
    return _Default(variable, _FIELD_FLAGS["gpus"], "gpus", fields)


def duration(text: str) -> timedelta | str:
    """Read a time as Slurm does. Other text is left to the job's own check of `time`."""
    for form in _TIME_FORMS:
        if match := re.fullmatch(form, text, re.ASCII):
            return timedelta(**{unit: int(count) for unit, count in match.groupdict("0").items()})
    return text


def _is_on(value: str | None) -> bool:
    """sbatch's rule for a flag that takes no value: empty, `yes`, or a number other than 0."""
    return value is not None and bool(re.fullmatch(r"|yes|[+-]?0*[1-9][0-9]*", value, re.IGNORECASE))
