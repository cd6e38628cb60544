"""Translate `Resources` into options of `bsub`."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

from anybatch import ConfigError, Resources, SpecError
from anybatch_lsf._options import Options
from anybatch_lsf._site import Site
from anybatch_lsf._units import KB, MB, unit_bytes

# LSF reads a space as a list, and `+` or `!` after a host as a preference. A site's esub reads these
# values through a shell.
_NAME = re.compile(r"\w[\w.@/:-]*")
_PROJECT = re.compile(r"\w[\w.@/:+=, -]*")
_GPU_MODEL = re.compile(r"\w[\w.-]*")


@dataclass(frozen=True, slots=True)
class _MemoryUnits:
    """How a cluster counts memory. `-M` and `rusage` have different units more often than not.

    Attributes:
        limit: The bytes in one unit of `-M`.
        rusage: The bytes in one unit of `rusage[mem=]`.
        suffix: Follows each amount, where LSF lets it name its unit.
    """

    limit: int
    rusage: int
    suffix: str = ""

    def for_limit(self, size: Fraction) -> str:
        return f"{math.ceil(size / self.limit)}{self.suffix}"

    def for_rusage(self, size: Fraction) -> str:
        if self.rusage > MB:  # a whole unit would be too coarse, and `rusage` takes a fraction
            return _decimal(size / self.rusage)
        return f"{math.ceil(size / self.rusage)}{self.suffix}"


def supported_fields(site: Site, options: Options) -> frozenset[str]:
    """Return the fields of `Resources` that this cluster can be asked for."""
    fields = {"cpus", "memory", "disk", "nodes", "ranks_per_node", "hosts", "time", "queue", "account"}
    fields |= {"ranks", "cpus_per_rank"}
    if options.gpu_resource:
        fields.add("gpus")
    elif site.has_gpu_option:
        fields |= {"gpus", "gpu_type"}
    if site.integer("MAX_USER_PRIORITY"):
        fields.add("priority")
    return frozenset(fields)


def flags(wanted: Resources, site: Site, options: Options) -> dict[str, str]:
    """Return each option of `bsub` with its value."""
    for name in ("gpu_type", "gpus"):
        if getattr(wanted, name) and name not in supported_fields(site, options):
            raise SpecError(f"this {site.product} cluster has no way to ask for {name}")

    result = {}
    total_slots = _nodes(wanted) * _slots_per_node(wanted)
    if wanted.cpus or total_slots > 1:
        result["-n"] = str(total_slots)
    if wanted.memory:
        result["-M"] = _memory_limit(wanted.memory, wanted, site, options)
    requirement = _requirement(wanted, site, options)
    if wanted.gpus and not options.gpu_resource:
        result["-gpu"] = _gpu_option(wanted.gpus, wanted, site, options)
    if requirement:
        result["-R"] = requirement
    if wanted.time:
        result["-W"] = str(math.ceil(wanted.time.total_seconds() / 60))
    if wanted.queue:
        result["-q"] = _checked("queue", wanted.queue, _NAME)
    if wanted.account:
        result["-P"] = _checked("account", wanted.account, _PROJECT)
    if wanted.hosts:
        result["-m"] = " ".join(_checked("host", host, _NAME) for host in wanted.hosts)
    if wanted.priority:
        result["-sp"] = user_priority(wanted.priority, site)
    return result


def user_priority(priority: int, site: Site) -> str:
    """Return the value of `-sp`. LSF counts from 1 to `MAX_USER_PRIORITY`, and its default is the middle."""
    highest = site.integer("MAX_USER_PRIORITY")
    if not highest:
        raise SpecError("this cluster has no job priorities: MAX_USER_PRIORITY is not set in lsb.params")
    default = max(highest // 2, 1)
    if not 1 <= default + priority <= highest:
        raise SpecError(
            f"this cluster takes a priority from {1 - default} to {highest - default}, not {priority}: "
            f"0 is the middle of its MAX_USER_PRIORITY of {highest}"
        )
    return str(default + priority)


def _nodes(wanted: Resources) -> int:
    """With `ranks`, each rank counts as a node does, though several may share one."""
    return wanted.ranks or wanted.nodes or 1


def _slots_per_node(wanted: Resources) -> int:
    return wanted.cpus or wanted.ranks_per_node or wanted.cpus_per_rank or 1


def _requirement(wanted: Resources, site: Site, options: Options) -> str:
    """Return the value of `-R`, or `""`."""
    slots = _slots_per_node(wanted)
    per_slot = site.reserves_per_slot if options.reserve_per_slot is None else options.reserve_per_slot
    shares = slots if per_slot else 1  # LSF multiplies a reserved amount by this

    if wanted.ranks and (wanted.gpus or ((wanted.memory or wanted.disk) and not per_slot)):
        what = "GPUs" if wanted.gpus else "memory and disk"
        raise SpecError(
            f"this {site.product} cluster cannot be asked for {what} for each rank: give nodes beside ranks"
        )

    sections = []
    rusage = []
    if wanted.memory:
        amount = _memory_units(site, options).for_rusage(Fraction(wanted.memory, shares))
        rusage.append(f"mem={amount}")
        if options.select_memory:
            sections.append(f"select[mem>{amount}]")
    if wanted.disk:
        rusage.append(f"tmp={_disk_units(site, options).for_rusage(Fraction(wanted.disk, shares))}")
    if wanted.gpus and options.gpu_resource:
        rusage.append(f"{options.gpu_resource}={_gpus_in_rusage(wanted.gpus, slots, site, options)}")
    if rusage:
        sections.append(f"rusage[{':'.join(rusage)}]")

    if wanted.ranks:
        if slots > 1:  # a rank's slots must be on one host
            sections.append(f"span[{'block' if site.ibm_since(9, 1, 2, 0) else 'ptile'}={slots}]")
    elif _nodes(wanted) > 1:
        sections.append(f"span[ptile={slots}]")
    elif slots > 1:
        sections.append("span[hosts=1]")
    return " ".join(sections)


def _memory_limit(memory: int, wanted: Resources, site: Site, options: Options) -> str:
    """Return the value of `-M` that allows `memory` bytes on each node."""
    limit = Fraction(memory)
    if options.limit_per_slot:
        limit /= _slots_per_node(wanted)
    elif site.is_on("LSB_JOB_MEMLIMIT"):  # it limits the sum over all hosts
        limit *= _nodes(wanted)
    return _memory_units(site, options).for_limit(limit)


def units_of_bare_numbers(site: Site, options: Options) -> tuple[int, int, int]:
    """Return the bytes that a user's 1 stands for in `-M`, in `rusage[mem=]` and in `rusage[tmp=]`."""
    name = options.memory_unit or (site.dialect != "openlava" and site.setting("LSF_UNIT_FOR_LIMITS"))
    unit = unit_bytes(name or "")
    if site.dialect == "volclava":
        unit = max(unit or MB, MB)
    has_tmp_unit = site.dialect == "volclava" or site.is_on("LSF_ENABLE_TMP_UNIT")
    return unit or KB, unit or MB, unit if unit and has_tmp_unit else MB


def _memory_units(site: Site, options: Options) -> _MemoryUnits:
    if not options.memory_unit:
        if site.ibm_since(10, 1, 0, 2):
            return _MemoryUnits(limit=MB, rusage=MB, suffix="MB")
        if site.dialect == "openlava":  # it ignores LSF_UNIT_FOR_LIMITS
            return _MemoryUnits(limit=KB, rusage=MB)
        if site.conf is None:
            raise ConfigError(
                "cannot read $LSF_ENVDIR/lsf.conf, so the unit of memory is not known: "
                "set LSF_ENVDIR, or memory_unit under [backends.lsf]"
            )
    name = options.memory_unit or site.setting("LSF_UNIT_FOR_LIMITS")
    unit = unit_bytes(name)
    if site.dialect == "volclava":
        # It has no unit below MB, and in `rusage` each larger one is 1000 times the last.
        unit = max(unit or MB, MB)
        steps_above_mb = round(math.log(unit // MB, 1024))
        return _MemoryUnits(limit=unit, rusage=MB * 1000**steps_above_mb)
    if unit:
        return _MemoryUnits(limit=unit, rusage=unit)
    if name:
        raise ConfigError(
            f"LSF_UNIT_FOR_LIMITS is {name!r:.40} in lsf.conf: set memory_unit under [backends.lsf]"
        )
    return _MemoryUnits(limit=KB, rusage=MB)


def _disk_units(site: Site, options: Options) -> _MemoryUnits:
    """`rusage[tmp=]` counts megabytes, unless the site gives it the unit of memory."""
    if site.dialect == "volclava" or site.is_on("LSF_ENABLE_TMP_UNIT"):
        return _memory_units(site, options)
    return _MemoryUnits(limit=MB, rusage=MB)


def _gpu_option(gpus: int, wanted: Resources, site: Site, options: Options) -> str:
    """Return the value of `-gpu`."""
    model = ""
    if wanted.gpu_type:
        model = f":gmodel={_checked('gpu_type', wanted.gpu_type, _GPU_MODEL)}"
    return f"num={_gpus_in_option(gpus, _slots_per_node(wanted), site, options)}{model}"


def _gpus_in_option(gpus: int, slots: int, site: Site, options: Options) -> str:
    """Return the value of `num` in `-gpu`, which counts for each slot wherever `rusage` does."""
    if site.has_per_host_suffix:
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
    """Return the amount of `gpu_resource`. On IBM LSF, how memory is counted says nothing about it."""
    per_slot = options.gpus_per_slot
    if per_slot is None:
        if site.has_per_host_suffix and site.reserves_per_slot:
            return f"{gpus}/host"
        per_slot = not site.is_ibm and site.reserves_per_slot
    return _decimal(Fraction(gpus, slots if per_slot else 1))


def _decimal(value: Fraction) -> str:
    """Round up to the two decimal places that LSF keeps."""
    whole, hundredths = divmod(math.ceil(value * 100), 100)
    return f"{whole}.{hundredths:02}" if hundredths else str(whole)


def _checked(field: str, value: str, legal: re.Pattern[str]) -> str:
    if not legal.fullmatch(value):
        raise SpecError(f"{field} {value!r:.80} is not a name to LSF: use letters, digits and . _ -")
    return value
