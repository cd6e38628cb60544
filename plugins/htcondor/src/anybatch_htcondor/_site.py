"""Whether HTCondor is here, and what its configuration says of the pool."""

import re
from dataclasses import dataclass

from anybatch import Inheritance, Shell
from anybatch_htcondor._errors import ALLOW_FACTORIES

# What the starter sets for each job. Other _CONDOR_ variables are the user's settings.
STARTER_VARIABLES = (
    "_CONDOR_ANCESTOR_*",
    "_CONDOR_Assigned*",
    "_CONDOR_BIN",
    "_CONDOR_CHIRP_CONFIG",
    "_CONDOR_CREDS",
    "_CONDOR_JOB_*",
    "_CONDOR_MACHINE_AD",
    "_CONDOR_SCRATCH_DIR*",
    "_CONDOR_SLOT*",
    "_CONDOR_WRAPPER_ERROR_FILE",
    "_CHIRP_*",
    "BATCH_SYSTEM",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "NVIDIA_VISIBLE_DEVICES",
)
# The starter sets these from the slot, as defaults for a job that brings none of its own.
_THREAD_COUNTS = (
    *("*_NUM_THREADS", "OMP_THREAD_LIMIT", "ROOT_MAX_THREADS", "TF_LOOP_PARALLEL_ITERATIONS"),
    *("CUBACORES", "GOMAXPROCS", "PYTHON_CPU_COUNT"),
)
INHERITANCE = Inheritance(
    copies_variables=False, default_variables=(*_THREAD_COUNTS, "APPTAINER_CACHEDIR", "SINGULARITY_CACHEDIR")
)

# The version comes last and proves that the answer is whole: half an answer would name another site.
_SETTINGS = ("FULL_HOSTNAME", "SCHEDD_HOST", "COLLECTOR_HOST", ALLOW_FACTORIES, "CONDOR_VERSION")
_VERBOSE_SETTING = re.compile(r"^(\w+) = (.+?)\r?\n # at: ", re.MULTILINE)
_TRUE = ("true", "t", "yes", "1")


@dataclass(frozen=True, slots=True)
class Site:
    """The schedd that HTCondor's commands talk to. Each schedd has its own queue."""

    name: str
    version: str
    allows_factories: bool

    @property
    def controller(self) -> str | None:
        """The name has the schedd's host already, but `localhost` is a different one on each host."""
        return "localhost" if re.match(r"([^@ ]*@)?localhost\b(?!-)", self.name) else None


def is_installed(shell: Shell) -> bool:
    """Return True if HTCondor's commands are present."""
    return shell.which("condor_submit") and shell.which("condor_q")


def read(shell: Shell) -> Site:
    """Read the site from HTCondor's configuration, which needs no daemon."""
    reply = shell.run(["condor_config_val", "-verbose", *_SETTINGS], check=False)  # 1 if any is unset
    config = dict(_VERBOSE_SETTING.findall(reply.stdout))
    schedd = config.get("SCHEDD_HOST") or config.get("FULL_HOSTNAME")
    if not schedd or "CONDOR_VERSION" not in config:
        raise reply.unavailable()
    return Site(
        name=f"{schedd} in {config.get('COLLECTOR_HOST', 'no pool')}",
        version=config["CONDOR_VERSION"],
        allows_factories=config.get(ALLOW_FACTORIES, "true").strip().lower() in _TRUE,
    )
