"""Where the two families of PBS differ, as data. OpenPBS and PBS Pro are one family."""

import re
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, eq=False)
class Dialect:
    """One family.

    Attributes:
        name: For people.
        version_line: Finds the version in the output of `qstat --version`.
        qsub_options: The options of `qsub`, as `getopt` spells them.
        array_flag: The option that makes an array.
        index_variable: Tells an element its index.
        array_size_limits: The server's attributes that bound an array's size, with their defaults.
    """

    name: str
    version_line: re.Pattern[str]
    qsub_options: str
    array_flag: str
    index_variable: str
    array_size_limits: Mapping[str, int]


PRO = Dialect(
    name="PBS",
    version_line=re.compile(r"^pbs_version = (\S+).*\n", re.MULTILINE),
    qsub_options="a:A:c:C:e:fhIj:J:k:l:m:M:N:o:p:P:q:r:R:S:u:v:VW:Xz",
    array_flag="-J",
    index_variable="PBS_ARRAY_INDEX",
    array_size_limits={"max_array_size": 10_000},
)

TORQUE = Dialect(
    name="Torque",
    version_line=re.compile(r"^[Vv]ersion: (\d\S*).*\n", re.MULTILINE),
    qsub_options="a:A:b:c:C:d:D:e:EfF:hi:Ij:J:k:K:l:L:m:M:nN:o:p:P:q:r:S:t:T:u:v:Vw:W:Xxz",
    array_flag="-t",
    index_variable="PBS_ARRAYID",
    # Past idle_slot_limit, Torque makes an element only when another starts. Until then qstat does not
    # list it and qdel does not know it, just as if it had ended and been forgotten.
    array_size_limits={"max_job_array_size": 10_000, "idle_slot_limit": 300},
)
