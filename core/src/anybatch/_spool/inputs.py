"""Every value that Python gives the runner. Field `x` becomes the variable `_ab_x`.

runner/inputs.sh declares the same names, and says what each means. A test holds the two together.

An input is a field of `BatchInputs` if a batch's jobs share it, of `JobInputs` if each has its own, and of
`JobOptions` if few have it. Set it in render.py. A job's input also goes at the top of `_ab_run_job`, and an
option in `_ab_reset_options`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

ShellMode = Literal["argument", "input", "script"]


@dataclass(kw_only=True)
class StubInputs:
    """What the script that the scheduler gets needs, to find the batch's files."""

    index_variable: str | None
    index_ranges: str  # the first index, the step and the length of each, as words
    folder: str | None
    as_lane: bool


@dataclass(kw_only=True)
class BatchInputs:
    """What all the jobs of a batch have in common. Times are in seconds."""

    token: str
    event_log: str | None
    staged: bool
    shard_size: int
    elements_per_part: int
    host_variable: str
    hosts_command: str | None
    cpus: int
    multi_node: bool
    time_limit: int | None
    packed: bool
    pack_time_limit: int | None
    has_deadlines: bool
    has_outputs: bool
    restartable: bool
    signal_delay: str | None  # a decimal number, for `sleep`
    vmstat: str
    vmstat_line: int
    cgroup_list: str
    cgroup_root: str
    linger_code: str
    reserved_codes: str  # exit codes, each between spaces
    substitute_code: int  # what the script exits with in their place
    lane_command: Sequence[str]


@dataclass(kw_only=True)
class JobInputs:
    """What every job has, in the order of the arguments of `_ab_run_job`."""

    slot: int
    id: str
    index: int
    attempt: int
    cwd: str
    stdin: str
    stdout: str
    stderr: str | None
    shell: ShellMode | None
    has_next: bool


@dataclass(kw_only=True)
class JobOptions:
    """What only some jobs have. The defaults are those of `_ab_reset_options`."""

    has_options: bool = False
    env: Sequence[str] = ()
    parents: Sequence[str] = ()
    earlier_claims: Sequence[str] = ()
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    outputs_file: str | None = None
    warn_after: int | None = None
    warn_signal: str | None = None
    earlier_suffix: str | None = None
    program_copy: str | None = None
    script: str | None = None
    script_copy: str | None = None
    script_in_pieces: bool = False
    stand_in_words: Sequence[str] = ()
    job_number: int | None = None
    id_variable: str | None = None
    script_variables: Sequence[str] = ()
    named_stdout: str | None = None
    named_stderr: str | None = None
    appends: bool = False
    script_ranks: int | None = None
    script_rank_cpus: int | None = None
    script_slots_command: str | None = None
    host_files: str | None = None
