"""Runs Slurm's commands against one cluster, in an environment that cannot change their answers."""

from dataclasses import dataclass

from anybatch import Reply, Shell
from anybatch_slurm import _environment

# Lists of tasks that are never cut short, and times that need no zone.
_OUTPUT_FORMATS = {"SLURM_BITSTR_LEN": "0", "SLURM_TIME_FORMAT": "%s"}


@dataclass(frozen=True, slots=True)
class Commands:
    """The commands of the named cluster, or of the local one."""

    shell: Shell
    cluster: str | None

    @property
    def remote(self) -> bool:
        """Whether they run behind a `command_prefix`, and so perhaps on another host."""
        return bool(self.shell.prefix)

    def argv(self, program: str, *words: str) -> list[str]:
        """Return a command line that is aimed at the cluster."""
        if self.cluster:
            return [program, f"--clusters={self.cluster}", *words]
        return [program, *words]

    def run(self, program: str, *words: str, timeout: float | None = None) -> Reply:
        """Run a query or a change. The caller judges the exit status."""
        return self.shell.run(
            self.argv(program, *words),
            check=False,
            env=_OUTPUT_FORMATS,
            unset=_environment.OPTION_VARIABLES,
            timeout=timeout,
        )
