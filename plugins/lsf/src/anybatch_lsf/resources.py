"""`Resources` as options of `bsub`."""

import math
import re
from fractions import Fraction

from anybatch import ConfigError, Resources, SpecError
from anybatch_lsf.options import Options, unit_bytes
from anybatch_lsf.site import Site

KB, MB = 1 << 10, 1 << 20

# LSF reads a space as a list, and `+` or `!` after a host as a preference. A site's esub reads these
# values through a shell.
_NAME = re.compile(r"\w[\w.@/:-]*")
_PROJECT = re.compile(r"\w[\w.@/:+=, -]*")
_GPU_MODEL = re.compile(r"\w[\w.-]*")


def supported(site: Site, options: Options) -> frozenset[str]:
    """The fields of `Resources` that this cluster can be asked for."""
    fields = {"cpus", "memory", "disk", "nodes", "ranks_per_node", "hosts", "time", "queue", "account"}
    if options.gpu_resource:
        fields.add("gpus")
    elif site.has_gpu_option:
        fields |= {"gpus", "gpu_type"}
    if site.number("MAX_USER_PRIORITY"):
        fields.add("priority")
    return frozenset(fields)


def flags(wanted: Resources, site: Site, options: Options) -> dict[str, str]:
    """Each option with its value."""
    for name in sorted({"gpus", "gpu_type"} - supported(site, options)):
        if getattr(wanted, name):
            raise SpecError(f"this {site.product} cluster has no way to ask for {name}")
    nodes = wanted.nodes or 1
    slots = wanted.cpus or wanted.ranks_per_node or 1
    per_slot = site.reserves_per_slot if options.reserve_per_slot is None else options.reserve_per_slot
    share = Fraction(1, slots if per_slot else 1)

    result, sections, usage = {}, [], []
    if wanted.cpus or nodes * slots > 1:
        result["-n"] = str(nodes * slots)
    if wanted.memory:
        limit = Fraction(wanted.memory)
        if options.limit_per_slot:
            limit /= slots
        elif site.is_on("LSB_JOB_MEMLIMIT"):  # the sum over all hosts
            limit *= nodes
        result["-M"], reserved = _memory(limit, wanted.memory * share, site, options)
        usage.append(f"mem={reserved}")
        if options.select_memory:
            sections.append(f"select[mem>{reserved}]")
    if wanted.disk:
        scaled = site.dialect == "volclava" or site.is_on("LSF_ENABLE_TMP_UNIT")
        size = wanted.disk * share
        usage.append(f"tmp={_memory(size, size, site, options)[1] if scaled else math.ceil(size / MB)}")
    if wanted.gpus and options.gpu_resource:
        usage.append(f"{options.gpu_resource}={_gpus_in_rusage(wanted.gpus, slots, site, options)}")
    elif wanted.gpus:
        model = f":gmodel={_checked('gpu_type', wanted.gpu_type, _GPU_MODEL)}" if wanted.gpu_type else ""
        result["-gpu"] = f"num={_gpus_in_option(wanted.gpus, slots, site, options)}{model}"

    if usage:
        sections.append(f"rusage[{':'.join(usage)}]")
    if nodes * slots > 1:
        sections.append(f"span[ptile={slots}]" if nodes > 1 else "span[hosts=1]")
    if sections:
        result["-R"] = " ".join(sections)
    if wanted.time:
        result["-W"] = str(math.ceil(wanted.time.total_seconds() / 60))
    if wanted.queue:
        result["-q"] = _checked("queue", wanted.queue, _NAME)
    if wanted.account:
        result["-P"] = _checked("account", wanted.account, _PROJECT)
    if wanted.hosts:
        result["-m"] = " ".join(_checked("host", host, _NAME) for host in wanted.hosts)
    if wanted.priority:
        result["-sp"] = priority(wanted.priority, site)
    return result


def priority(value: int, site: Site) -> str:
    """LSF counts from 1 to `MAX_USER_PRIORITY`, and its default is the middle."""
    if not (most := site.number("MAX_USER_PRIORITY")):
        raise SpecError("this cluster has no job priorities: MAX_USER_PRIORITY is not set in lsb.params")
    default = max(most // 2, 1)
    if not 1 <= default + value <= most:
        raise SpecError(
            f"this cluster takes a priority from {1 - default} to {most - default}, not {value}: "
            f"0 is the middle of its MAX_USER_PRIORITY of {most}"
        )
    return str(default + value)


def _gpus_in_option(gpus: int, slots: int, site: Site, options: Options) -> str:
    """The value of `num` in `-gpu`, which counts for each slot wherever `rusage` does."""
    if site.takes_per_host:
        return f"{gpus}/host"
    per_slot = site.reserves_per_slot if options.gpus_per_slot is None else options.gpus_per_slot
    if not per_slot:
        return str(gpus)
    if gpus % slots:
        raise SpecError(
            f"this {site.product} cluster counts whole GPUs for each slot, so it cannot give {gpus} to "
            f"{slots} cpus: make gpus a multiple of cpus, or set gpus_per_slot = false under [backends.lsf] "
            "if it counts them for each node"
        )
    return str(gpus // slots)


def _gpus_in_rusage(gpus: int, slots: int, site: Site, options: Options) -> str:
    """The amount of `gpu_resource`. On IBM LSF, how memory is counted says nothing about it."""
    per_slot = options.gpus_per_slot
    if per_slot is None:
        if site.takes_per_host and site.reserves_per_slot:
            return f"{gpus}/host"
        per_slot = site.dialect != "ibm" and site.reserves_per_slot
    return _decimal(Fraction(gpus, slots if per_slot else 1))


def _memory(limit: Fraction, reserved: Fraction, site: Site, options: Options) -> tuple[str, str]:
    """The values for `-M` and for `rusage`, which have different units more often than not."""
    if site.ibm_since(10, 1, 0, 2) and not options.memory_unit:
        return f"{math.ceil(limit / MB)}MB", f"{math.ceil(reserved / MB)}MB"
    limit_unit, usage_unit = _units(site, options)
    # Only `rusage` takes a fraction.
    usage = _decimal(reserved / usage_unit) if usage_unit > MB else str(math.ceil(reserved / usage_unit))
    return str(math.ceil(limit / limit_unit)), usage


def _units(site: Site, options: Options) -> tuple[int, int]:
    if site.dialect == "openlava" and not options.memory_unit:  # it ignores LSF_UNIT_FOR_LIMITS
        return KB, MB
    if site.conf is None and not options.memory_unit:
        raise ConfigError(
            "cannot read $LSF_ENVDIR/lsf.conf, so the unit of memory is not known: "
            "set LSF_ENVDIR, or memory_unit under [backends.lsf]"
        )
    name = options.memory_unit or site.setting("LSF_UNIT_FOR_LIMITS")
    unit = unit_bytes(name)
    if site.dialect == "volclava":
        # It has no unit below MB, and in `rusage` each larger one is 1000 times the last.
        unit = max(unit or MB, MB)
        return unit, MB * 1000 ** (unit.bit_length() // 10 - 2)
    if name and not unit:
        raise ConfigError(
            f"LSF_UNIT_FOR_LIMITS is {name!r:.40} in lsf.conf: set memory_unit under [backends.lsf]"
        )
    return (unit, unit) if unit else (KB, MB)


def _decimal(value: Fraction) -> str:
    """Rounded up to the two places that LSF keeps."""
    whole, cents = divmod(math.ceil(value * 100), 100)
    return f"{whole}.{cents:02}" if cents else str(whole)


def _checked(field: str, value: str, pattern: re.Pattern[str]) -> str:
    if not pattern.fullmatch(value):
        raise SpecError(f"{field} {value!r:.80} is not a name to LSF: use letters, digits and . _ -")
    return value
