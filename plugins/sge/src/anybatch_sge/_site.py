"""Whether Grid Engine is here, what it can do, and the names that each site chooses for itself."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from anybatch import Capabilities, ConfigError, Inheritance, Reply, Shell, SpecError
from anybatch_sge import _errors
from anybatch_sge._fields import parse_fields

_VERSION = re.compile(r"^(?:SGE|GE|OGS/GE|UGE|AGE|OCS|GCS) [0-9]\S*", re.MULTILINE)
# Prints the cluster's name, and the first master: unlike the acting one, it survives a fail-over.
# The tags set them apart from a login banner, and show that they are whole.
_IDENTIFY = """echo '<site>'
if cd "${SGE_ROOT:-/var/lib/gridengine}/${SGE_CELL:-default}/common" 2>/dev/null; then
    cat cluster_name 2>/dev/null || echo "${SGE_CELL:-default}"
    cat shadow_masters act_qmaster 2>/dev/null | head -n 1
fi
echo '</site>'
echo "<port>${SGE_QMASTER_PORT:-$(getent services sge_qmaster 2>/dev/null)}</port>"
"""
_NO_PARALLEL_ENVIRONMENTS = _errors.message_pattern("no parallel environment defined")

_USUAL_PORT = "6444"
_MAX_TASK = 10**9
# 99 requeues a job, and 100 parks it and keeps its children waiting. From 128 on, accounting means a signal.
_RESERVED_EXIT_CODES = frozenset({99, 100, *range(128, 256)})
_DEFAULT_MAX_AJ_TASKS = 75_000
_PRINT_SLOTS = (
    'while read -r host slots _; do while ((slots-- > 0)); do echo "$host"; done; done <"$PE_HOSTFILE"'
)
_FIELDS = (
    "cpus",
    "memory",
    "disk",
    "gpus",
    "gpu_type",
    "nodes",
    "ranks_per_node",
    "ranks",
    "cpus_per_rank",
    "hosts",
    "time",
    "queue",
    "account",
    "priority",
)
_JOB_VARIABLES = (
    "SGE_TASK_*",
    "SGE_O_*",
    "SGE_STD*_PATH",
    "SGE_HGR_*",
    "SGE_JOB_*",
    "SGE_CWD_PATH",
    "SGE_BINDING*",
    "SGE_ACCOUNT",
    "SGE_ARCH",
    "SGE_BINARY_PATH",
    "SGE_RSH_COMMAND",
    "JOB_ID",
    "JOB_NAME",
    "JOB_SCRIPT",
    "NSLOTS",
    "NHOSTS",
    "NQUEUES",
    "PE",
    "PE_HOSTFILE",
    "QUEUE",
    "REQNAME",
    "REQUEST",
    "RESTARTED",
    "ARC",
    "TMPDIR",
    "TMP",
)
_INHERITANCE = Inheritance(
    copies_variables=False,
    id_variable="JOB_ID",
    folder_variable="SGE_O_WORKDIR",
    array_variables={
        "SGE_TASK_ID": "index",
        "SGE_TASK_FIRST": "first",
        "SGE_TASK_LAST": "last",
        "SGE_TASK_STEPSIZE": "step",
    },
    elements_share_id=True,
)

# For each field of a job that needs a resource of the site's: the option that names it, and its usual names.
_OPTIONS = {
    "memory": "memory_resource",
    "gpus": "gpu_resource",
    "gpu_type": "gpu_type_resource",
    "disk": "disk_resource",
}
USUAL_NAMES = {
    "memory": r"m_mem_free|[hs]_(vmem|rss|data)|(mem|virtual)_free|mem|memory|mem_req",
    "gpus": r"(n|num_)?gpus?(_cards?)?|cuda",
    "gpu_type": r"gpu_?(type|model|name)",
    "disk": r"(tmp|scratch|disk)_?(free|space)?|h_scratch",
}


def is_installed(shell: Shell) -> bool:
    """Return whether Grid Engine's commands are present. PBS has a qsub and a qstat too."""
    has_commands = all(shell.which(program) for program in ("qconf", "qsub", "qstat"))
    return has_commands and _version(shell) is not None


def capabilities(shell: Shell) -> Capabilities:
    """Return what this cluster can do. The master is not asked."""
    reply = shell.run(["sh", "-c", _IDENTIFY])
    names = re.search("<site>(.*)</site>", reply.stdout, re.DOTALL)
    port = re.search("<port>[^0-9<]*([0-9]*).*</port>", reply.stdout)
    if not names or not port:
        raise reply.unavailable()
    return Capabilities(
        resources=frozenset(_FIELDS),
        enforces=frozenset({"time"}),  # under h_vmem, one large allocation merely fails
        controls=frozenset({"hold", "release", "priority"}),
        max_array_size=_DEFAULT_MAX_AJ_TASKS,
        index_variable="SGE_TASK_ID",
        first_index=1,
        index_ranges=1,
        max_index=_MAX_TASK,
        name_first=True,
        reserved_exit_codes=_RESERVED_EXIT_CODES,
        throttle=True,
        ordering=True,
        hosts_command='[ -z "${PE_HOSTFILE-}" ] || cut -d" " -f1 "$PE_HOSTFILE"',
        slots_command=_PRINT_SLOTS,
        job_variables=_JOB_VARIABLES,
        inheritance=_INHERITANCE,
        site="@".join(names[1].split()),
        controller=_controller(names[1].split(), port[1] or _USUAL_PORT),
        version=_version(shell),
    )


def _controller(names: Sequence[str], port: str) -> str | None:
    """The site's name has the master in it. That is enough, unless it is `localhost` or has another port."""
    if len(names) < 2:
        return None
    master = names[-1]
    if master.partition(".")[0] == "localhost" or port != _USUAL_PORT:
        return f"{master}:{port}"
    return None


def _version(shell: Shell) -> str | None:
    # Never `qsub -help`: PBS reads that as `-h -e lp` and submits a job.
    match = _VERSION.search(shell.run(["qstat", "-help"], check=False).stdout)
    return match[0] if match else None


@dataclass(frozen=True, slots=True)
class Resource:
    """One row of `qconf -sc`. `consumable` is `YES` (for each slot), `JOB`, `HOST` or `NO`."""

    name: str
    consumable: str

    def multiplier(self, slots: int) -> int:
        """Return what Grid Engine multiplies a request by, for a job with this many slots on a host."""
        return slots if self.is_per_slot else 1

    @property
    def is_per_slot(self) -> bool:
        return self.consumable == "YES" or (self.consumable == "NO" and self._is_limit)

    @property
    def may_be_load_value(self) -> bool:
        """Whether hosts may only report it as load, which `qsub -w e` takes for absent."""
        return self.consumable == "NO" and not self._is_limit

    @property
    def _is_limit(self) -> bool:
        return self.name.startswith(("h_", "s_"))


class Site:
    """The site's resources and parallel environments. qconf is asked when a request first needs one.

    Args:
        shell: Runs qconf.
        resource_names: The values of the options such as `memory_resource`.
        environments: The value of the option `parallel_environments`.
    """

    def __init__(
        self, shell: Shell, resource_names: Mapping[str, str | None], environments: Sequence[str] | None
    ) -> None:
        self._shell = shell
        self._resource_names = resource_names
        self._environments = environments

    def resource(self, field: str) -> Resource:
        """Return the resource for this field of a job: the configured one, or the only likely one."""
        option = _OPTIONS[field]
        if name := self._resource_names.get(option):
            if name not in self._resources:
                raise ConfigError(
                    f"{option} under [backends.sge] is {name!r}, which `qconf -sc` does not offer"
                )
            return self._resources[name]
        candidates = {r for r in self._resources.values() if re.fullmatch(USUAL_NAMES[field], r.name)}
        if field != "gpu_type":  # an amount has to be reserved
            candidates = {r for r in candidates if r.consumable != "NO"}
        if not candidates and field == "memory" and "h_vmem" in self._resources:
            return self._resources["h_vmem"]  # nothing reserves memory here, but this limits it
        if len(candidates) != 1:
            names = " and ".join(sorted(r.name for r in candidates)) or "no resource"
            raise SpecError(
                f"`qconf -sc` offers {names} for {field}: "
                f"name the one to use as {option} under [backends.sge]"
            )
        return candidates.pop()

    def multiplier(self, resource: str, slots: int) -> int:
        """Return what Grid Engine multiplies a request for this resource by."""
        return self._resources[resource].multiplier(slots) if resource in self._resources else 1

    def allocation_rule(self, pattern: str) -> str | None:
        """Return the rule of the parallel environments that `-pe` would match, if they have one in common."""
        names = fnmatch.filter(self._list_environments(), pattern)
        rules = {self._allocation_rule(name) for name in names}
        return rules.pop() if len(rules) == 1 else None

    def parallel_environment(self, nodes: int, slots_per_node: int) -> str:
        """Return the parallel environment that lays slots out in just this way."""
        if nodes == 1:
            rule, where = "$pe_slots", "one node"
            candidates = self._environments_with(rule) or self._environments_with(str(slots_per_node))
        else:
            rule, where = str(slots_per_node), f"each of {nodes} nodes"
            candidates = self._environments_with(rule)
        layout = f"1 CPU on {where}" if slots_per_node == 1 else f"{slots_per_node} CPUs on {where}"
        if not candidates:
            raise SpecError(
                f"{layout} would need a parallel environment with allocation_rule {rule}, and there is none "
                f"among {', '.join(self._allocation_rules) or 'those of `qconf -spl`'}: ask the site for one"
            )
        return self._only(candidates, layout)

    def spreading_environment(self, ranks: int, slots_per_rank: int) -> str | None:
        """Return a parallel environment that may use several nodes and splits no rank, if there is one."""
        rules = ["$fill_up", "$round_robin"] if slots_per_rank == 1 else []
        fixed = {int(rule) for rule in self._allocation_rules.values() if rule.isdecimal() and int(rule)}
        rules += [
            str(slots)
            for slots in sorted(fixed, reverse=True)
            if slots % slots_per_rank == 0 and ranks * slots_per_rank % slots == 0
        ]
        for rule in rules:
            if candidates := self._environments_with(rule):
                return self._only(candidates, f"{ranks} ranks")
        return None

    def _only(self, candidates: list[str], layout: str) -> str:
        if len(candidates) > 1 and self._environments is None:
            raise SpecError(
                f"the parallel environments {' and '.join(candidates)} all give {layout}: "
                "list those to use as parallel_environments under [backends.sge]"
            )
        return candidates[0]

    def _environments_with(self, rule: str) -> list[str]:
        return [name for name, its_rule in self._allocation_rules.items() if its_rule == rule]

    @cached_property
    def _resources(self) -> dict[str, Resource]:
        reply = self._shell.run(["qconf", "-sc"], check=False)
        # With only a part of the table, memory could go to another resource.
        if _is_whole(reply) and (resources := _parse_resources(reply.stdout)):
            return resources
        raise _errors.query_error(reply)

    @cached_property
    def _allocation_rules(self) -> dict[str, str]:
        """The rule of each parallel environment that may be used, the preferred one first."""
        offered = self._list_environments()
        for name in self._environments or ():
            if name not in offered:
                raise ConfigError(
                    f"parallel_environments under [backends.sge] has {name!r}, which `qconf -spl` lacks"
                )
        rules = {}
        for name in self._environments or offered:
            if rule := self._allocation_rule(name):
                rules[name] = rule
        return rules

    def _list_environments(self) -> list[str]:
        reply = self._shell.run(["qconf", "-spl"], check=False)
        if _NO_PARALLEL_ENVIRONMENTS.search(_errors.output(reply)):
            return []
        if not _is_whole(reply):
            raise _errors.query_error(reply)
        return re.findall(r"^(\w[\w.+-]*)\r?$", reply.stdout, re.MULTILINE)

    def _allocation_rule(self, name: str) -> str | None:
        reply = self._shell.run(["qconf", "-sp", name], check=False)
        if "is not a parallel environment" in reply.stderr:  # it was a word of a login banner
            return None
        rule = parse_fields(reply.stdout).get("allocation_rule")
        if reply.returncode or not rule:
            raise _errors.query_error(reply)
        return rule


def _is_whole(reply: Reply) -> bool:
    return reply.returncode == 0 and reply.stdout.endswith("\n")


def _parse_resources(text: str) -> dict[str, Resource]:
    """Return the resources in `qconf -sc` that a job may request, by name and by shortcut."""
    resources = {}
    for line in text.splitlines():
        if line.startswith("#"):
            continue
        match line.split():
            case [name, shortcut, _type, _relation, "YES" | "FORCED", consumable, *_]:
                resources[name] = resources[shortcut] = Resource(name, consumable)
    return resources
