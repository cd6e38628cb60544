"""Which scheduler is behind the library, and what follows from that."""

import hashlib
import os
import re

from anybatch import ConfigError
from anybatch_drmaa import _controller, _slurm
from anybatch_drmaa._session import Session

_GRID_ENGINE = re.compile(r"(SGE|GE|OGS/GE|UGE|AGE|OCS|GCS)\b")
_GRID_ENGINE_VARIABLES = (
    "SGE_TASK_*",
    "SGE_O_*",
    "SGE_STD*_PATH",
    "SGE_HGR_*",
    "SGE_JOB_*",
    "SGE_CWD_PATH",
    "SGE_BINDING*",
    "JOB_ID",
    "JOB_NAME",
    "JOB_SCRIPT",
    "NSLOTS",
    "NHOSTS",
    "NQUEUES",
    "PE",
    "PE_HOSTFILE",
    "QUEUE",
    "RESTARTED",
    "TMPDIR",
    "TMP",
)
_DIGEST_LENGTH = 16


class Site:
    """The cluster that the library talks to. The library is loaded when the first property is read.

    Args:
        session: The process's session.
        library: The path of libdrmaa.so, if it is configured.
        contact: The contact string, if it is configured.
        has_prefix: Whether a `command_prefix` is configured.
    """

    def __init__(
        self, session: Session, *, library: str | None, contact: str | None, has_prefix: bool
    ) -> None:
        self._session = session
        self._library = os.path.expanduser(library) if library else None
        self._configured_contact = contact
        self._has_prefix = has_prefix

    @property
    def system(self) -> str:
        """The scheduler's name and version."""
        # Not in the constructor: detection makes every backend, and another may be meant by the prefix.
        if self._has_prefix:
            raise ConfigError("DRMAA runs inside this process and cannot use command_prefix: remove that key")
        return self._session.system(self._library)

    @property
    def is_grid_engine(self) -> bool:
        return bool(_GRID_ENGINE.match(self.system))

    @property
    def is_slurm(self) -> bool:
        return _slurm.is_slurm(self.system)

    @property
    def contact(self) -> str | None:
        """The contact string. On Grid Engine, all of a user's clients share one named session by default."""
        default = f"session=anybatch.{os.getuid()}" if self.is_grid_engine else None
        return self._configured_contact or default

    @property
    def name(self) -> str:
        """The nearest thing to the cluster's name, which DRMAA does not tell."""
        if self.is_grid_engine:
            return f"{os.environ.get('SGE_ROOT', '')}/{os.environ.get('SGE_CELL', 'default')}"
        product = self.system.split()[:1]
        return " ".join([*product, self._configured_contact or ""]).strip()

    @property
    def controller(self) -> str | None:
        """What tells it from another cluster with that name, if we know the scheduler."""
        if self.is_grid_engine:
            return _controller.of_grid_engine()
        return _controller.of_slurm() if self.is_slurm else None

    @property
    def file_name(self) -> str:
        """A file name for this site on this host: clusters that share a home hand out the same ids."""
        return hashlib.sha256(os.fsencode(f"{os.uname().nodename} {self.name}")).hexdigest()[:_DIGEST_LENGTH]

    @property
    def job_variables(self) -> tuple[str, ...]:
        """The variables that describe a job, if we know the scheduler's."""
        return _GRID_ENGINE_VARIABLES if self.is_grid_engine else ()

    def index_variable(self, configured: str | None) -> str | None:
        """Return the variable with a task's index, or `None` if bulk jobs cannot be used."""
        if self.is_slurm:
            # slurm-drmaa cannot follow an array once a waiting task is cancelled. Before Slurm 25.11, it also
            # holds and releases all waiting tasks for one.
            return None
        if configured:
            return configured
        return "SGE_TASK_ID" if self.is_grid_engine else None
