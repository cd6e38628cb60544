"""What each site names for itself: found with `qconf` when a request needs it, or given as options."""

import re
from dataclasses import dataclass
from functools import cached_property

from anybatch import ConfigError, Shell, SpecError
from anybatch_sge import _answers
from anybatch_sge._fields import parse_fields

# For each option: what it is for, and the names that sites are known to give that resource.
_KINDS = {
    "memory_resource": ("memory", r"m_mem_free|[hs]_(vmem|rss|data)|(mem|virtual)_free|mem|memory|mem_req"),
    "gpu_resource": ("gpus", r"(n|num_)?gpus?(_cards?)?|cuda"),
    "gpu_type_resource": ("gpu_type", r"gpu_?(type|model|name)"),
    "disk_resource": ("disk", r"(tmp|scratch|disk)_?(free|space)?|h_scratch"),
}
_NO_ENVIRONMENTS = _answers.own("no parallel environment defined")


@dataclass(frozen=True, slots=True)
class Resource:
    """One row of `qconf -sc`."""

    name: str
    consumable: str

    @property
    def per_slot(self) -> bool:
        """Whether Grid Engine multiplies a request by the job's slots on the host."""
        return self.consumable == "YES" or (self.consumable == "NO" and self.is_limit)

    @property
    def is_limit(self) -> bool:
        return self.name.startswith(("h_", "s_"))

    @property
    def measured(self) -> bool:
        """Whether hosts may only report it as load, which `qsub -w e` takes for absent."""
        return self.consumable == "NO" and not self.is_limit


def parse_resources(text: str) -> dict[str, Resource]:
    """The resources that a job may request, by name and by shortcut."""
    rows = [line.split() for line in text.splitlines() if not line.startswith("#")]
    return {
        key: Resource(r[0], r[5]) for r in rows if len(r) >= 6 and r[4] in ("YES", "FORCED") for key in r[:2]
    }


class Site:
    def __init__(self, shell: Shell, names: dict[str, str | None], environments: list[str] | None) -> None:
        self._shell = shell
        self._names = names
        self._environments = environments

    def resource(self, option: str) -> Resource:
        field, usual = _KINDS[option]
        if name := self._names.get(option):
            if name not in self._resources:
                raise ConfigError(
                    f"{option} under [backends.sge] is {name!r}, which `qconf -sc` does not offer"
                )
            return self._resources[name]
        found = {r for r in self._resources.values() if re.fullmatch(usual, r.name)}
        if field != "gpu_type":
            found = {r for r in found if r.consumable != "NO"}
        if not found and field == "memory" and "h_vmem" in self._resources:
            return self._resources["h_vmem"]  # nothing reserves memory here, but this limits it
        if len(found) != 1:
            seen = " and ".join(sorted(r.name for r in found)) or "no resource"
            raise SpecError(
                f"`qconf -sc` offers {seen} for {field}: name the one to use as {option} under [backends.sge]"
            )
        return found.pop()

    def environment(self, nodes: int, slots_per_node: int) -> str:
        """The parallel environment that lays slots out in just this way."""
        rule = "$pe_slots" if nodes == 1 else str(slots_per_node)
        found = [name for name, its_rule in self._rules.items() if its_rule == rule]
        if nodes == 1 and not found:
            found = [name for name, its_rule in self._rules.items() if its_rule == str(slots_per_node)]
        wish = f"{slots_per_node} CPUs on {'one node' if nodes == 1 else f'each of {nodes} nodes'}"
        if not found:
            raise SpecError(
                f"{wish} need a parallel environment with allocation_rule {rule}, and there is none "
                f"among {', '.join(self._rules) or 'those of `qconf -spl`'}: ask the site for one"
            )
        if len(found) > 1 and self._environments is None:
            raise SpecError(
                f"the parallel environments {' and '.join(found)} all give {wish}: "
                "list those to use as parallel_environments under [backends.sge]"
            )
        return found[0]

    @cached_property
    def _resources(self) -> dict[str, Resource]:
        reply = self._shell.run(["qconf", "-sc"], check=False)
        # With part of the table, memory could go to another resource.
        whole = not reply.returncode and reply.stdout.endswith("\n")
        if whole and (resources := parse_resources(reply.stdout)):
            return resources
        raise _answers.failure(reply)

    @cached_property
    def _rules(self) -> dict[str, str]:
        reply = self._shell.run(["qconf", "-spl"], check=False)
        none = _NO_ENVIRONMENTS.search(_answers.text_of(reply))
        if not none and (reply.returncode or not reply.stdout.endswith("\n")):
            raise _answers.failure(reply)
        names = [] if none else re.findall(r"(?m)^(\w[\w.+-]*)\r?$", reply.stdout)
        if unknown := [name for name in self._environments or () if name not in names]:
            raise ConfigError(
                f"parallel_environments under [backends.sge] has {unknown[0]!r}, which `qconf -spl` lacks"
            )
        return {name: rule for name in self._environments or names if (rule := self._rule(name))}

    def _rule(self, name: str) -> str | None:
        reply = self._shell.run(["qconf", "-sp", name], check=False)
        if "is not a parallel environment" in reply.stderr:  # it was a word of a login banner
            return None
        if reply.returncode or not (rule := parse_fields(reply.stdout).get("allocation_rule")):
            raise _answers.failure(reply)
        return rule
