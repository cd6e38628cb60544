"""`JobSpec`, the description of one job, on which each field is declared once.

To add a field, declare it below and describe it under "Attributes". Its check, its flag, its keys in the
configuration and its storage follow from the declaration: see `Field`. If backends are to ask the
scheduler for it, also add it to `Resources`. `--help` lists the flags in the order of the declarations.
"""

# ruff: noqa: RUF009 (`declare` returns a `dataclasses.field`)

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from anybatch._model import checks, cli_flags
from anybatch._model.cli_flags import CliFlag
from anybatch._model.declaration import declare, declared_fields
from anybatch._model.placement import BEFORE_POLICIES
from anybatch._model.units import parse_size
from anybatch._model.values import State
from anybatch.errors import SpecError, suggest


def _duration_from_json(seconds: int) -> timedelta:
    return timedelta(seconds=seconds)


def _states_from_json(names: list[str]) -> tuple[State, ...]:
    return tuple(map(State, names))


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class JobSpec:
    """One job: `JobSpec(["align", "a.fq"], cpus=4, memory="8G", time="2h")`.

    Every field but `command` is a keyword, and also a flag, a key of `[defaults]` and a key in a job
    file. A field that is not set is `None` or empty, and takes the configured default. Values are
    checked and normalised here: `memory` becomes bytes, `time` a `timedelta`, and lists tuples.

    Attributes:
        command: A list runs as it is. A string runs in bash with `pipefail`. `None` makes a barrier,
            which joins its parents and reaches no scheduler.
        prefix: Words put before the command, such as `["apptainer", "exec", "x.sif"]`.
        name: Any text. The default is the program's name.
        cwd: The working folder. The default is the submitter's.
        env: Variables to set.
        inherit_env: Whether the job gets the submitter's environment. The default is yes, unless
            there is no shared file system.
        setup: Lines that run first, in the command's shell. A failing line fails the job.
        stdin: A path relative to `cwd`, in which `{id}`, `{index}` and `{name}` are replaced.
        stdout: A path like `stdin`. Missing folders are made. The default is in the spool.
        stderr: A path like `stdout`.
        join_output: Send stderr to stdout.
        cpus: CPUs on each node.
        memory: Memory on each node: `"512M"`, `"1.5G"` or bytes. But see `ranks`.
        disk: Scratch space on each node, written like `memory`.
        gpus: GPUs on each node. `"a100:4"` also sets `gpu_type`.
        gpu_type: The model of GPU.
        nodes: Distinct nodes. Without `launcher` the command runs once, on the first.
        ranks_per_node: How many ranks share each node's `cpus`.
        ranks: Ranks in all. Alone, they go wherever the scheduler has room, so `memory`, `disk` and
            `gpus` are then for each rank, and `cpus` is refused. With one of `nodes` and
            `ranks_per_node` it only implies the other, and must divide evenly.
        cpus_per_rank: CPUs for each rank's threads. Where the nodes are known, it implies `cpus`.
        launcher: Starts the command on every rank: `"auto"`, `"srun"`, `"openmpi"`, `"mpich"`, a name
            under `[launchers]`, or a template's words. Without it the command starts its own ranks.
        hosts: Any one of these may run it.
        time: The limit: `"90s"`, `"2h30m"`, `"1-12:00:00"` or a `timedelta`.
        warn_before: Send `warn_signal` this long before the limit. Any end after it is `timeout`.
        warn_signal: The default is `"USR1"`.
        queue: The queue or partition.
        account: The account or project to charge.
        priority: Higher starts sooner, and 0 is the scheduler's default.
        after: Run once these succeeded, or else end as `skipped`. Each is a job, an id, or a
            `JobSpec` that stands earlier in the same call.
        after_any: Run once these ended, in any way.
        retries: Further attempts after an end in `retry_on`.
        retry_on: The default is `failed`, `timeout`, `out_of_memory`, `node_failure` and `preempted`.
        grow: Multiplies `memory` after `out_of_memory`, and `time` after `timeout`.
        restartable: Let the scheduler start the job again. Its logs are then appended to.
        inputs: Files and folders inside `cwd` that the job needs. They are carried to it where there
            is no shared file system.
        outputs: Files and folders inside `cwd` that it must leave. They are carried back.
        directives: Read lines such as `#SBATCH` in the script that is the command's program, and put
            them beneath the other fields: `"auto"`, the name of the backend whose lines to read, or
            `"ignore"`. In a job that was submitted, it records what they gave.
        skip_lines: The numbers of that script's lines to pass over, where they would be refused.
        native: Values by backend name, read by that backend and ignored by the others.
    """

    command: str | tuple[str, ...] | None = declare(checks.command, flag=None, configurable=False)
    name: str | None = declare(checks.name, CliFlag("TEXT", "The job's name. The default is the program's."))

    # What it asks the scheduler for
    cpus: int | None = declare(
        checks.whole(1, 100_000),
        CliFlag("N", "CPUs on each node.", aliases=("-c",)),
        limited=True,
    )
    memory: int | None = declare(
        checks.cached(parse_size),
        CliFlag("SIZE", "Memory on each node: 512M, 4G.", aliases=("-m", "--mem")),
        limited=True,
    )
    time: timedelta | None = declare(
        checks.cached(checks.whole_seconds),
        CliFlag("TIME", "The time limit: 90s, 2h30m, 1-12:00:00.", aliases=("-t",)),
        limited=True,
        from_json=_duration_from_json,
    )
    queue: str | None = declare(
        checks.cached(checks.identifier),
        CliFlag("NAME", "The queue or partition.", aliases=("-q", "--partition")),
    )
    account: str | None = declare(
        checks.cached(checks.identifier),
        CliFlag("NAME", "The account or project to charge."),
    )
    priority: int | None = declare(
        checks.whole(-(2**31), 2**31 - 1),
        CliFlag("N", "Higher starts sooner."),
        limited=True,
    )
    disk: int | None = declare(
        checks.cached(parse_size),
        CliFlag("SIZE", "Scratch space on each node."),
        limited=True,
    )
    gpus: int | None = declare(
        checks.whole(0, 10_000),
        CliFlag("[TYPE:]N", "GPUs on each node: 2, a100:4."),
        limited=True,
    )
    gpu_type: str | None = declare(checks.identifier, CliFlag("TYPE", "The model of GPU."))
    nodes: int | None = declare(
        checks.whole(1, 1_000_000),
        CliFlag("N", "Nodes. With no launcher, the command runs on the first."),
        limited=True,
    )
    ranks_per_node: int | None = declare(
        checks.whole(1, 100_000),
        CliFlag("N", "How many ranks share each node's CPUs."),
        limited=True,
    )
    ranks: int | None = declare(
        checks.whole(1, 10_000_000),
        CliFlag("N", "Ranks, on any nodes. Memory, disk and GPUs are then for each rank."),
        limited=True,
    )
    cpus_per_rank: int | None = declare(
        checks.whole(1, 100_000),
        CliFlag("N", "CPUs for each rank's threads."),
        limited=True,
    )
    hosts: tuple[str, ...] = declare(
        checks.each(checks.host),
        CliFlag("HOST,...", "Any one of these may run it.", repeatable=True, parse=cli_flags.parse_commas),
        unset=(),
    )

    # How the command is started
    cwd: Path | None = declare(
        checks.cached(checks.folder),
        CliFlag("DIR", "The working folder.", complete="folders"),
        expanded=True,
    )
    env: Mapping[str, str] = declare(
        checks.environment,
        CliFlag("NAME[=VALUE]", "Set a variable.", repeatable=True, parse=cli_flags.parse_variables),
        unset={},
        additive=True,
    )
    inherit_env: bool | None = declare(
        checks.boolean,
        CliFlag(None, "Give the job this shell's environment."),
        same_in_batch=True,
    )
    setup: tuple[str, ...] = declare(
        checks.each(checks.shell_code),
        CliFlag("LINE", "Run this first, in the command's shell.", repeatable=True),
        unset=(),
        additive=True,
    )
    prefix: tuple[str, ...] = declare(
        checks.arguments,
        CliFlag(
            "WORDS", "Put these before the command: 'apptainer exec x.sif'.", parse=cli_flags.parse_prefix
        ),
        unset=(),
    )
    launcher: str | tuple[str, ...] | None = declare(
        checks.launcher,
        CliFlag("NAME", "Start the command on every rank: auto, srun, openmpi, mpich, or the site's."),
        configurable=False,  # or every job would run once for each rank
    )

    # Its streams
    stdin: str | None = declare(
        checks.path,
        CliFlag("FILE", "Its input. Paths may hold {id}, {index} and {name}.", complete="files"),
        expanded=True,
    )
    stdout: str | None = declare(
        checks.path,
        CliFlag("FILE", "Its output. The default is in the spool.", complete="files"),
        expanded=True,
    )
    stderr: str | None = declare(checks.path, CliFlag("FILE", "Its errors.", complete="files"), expanded=True)
    join_output: bool | None = declare(checks.boolean, CliFlag(None, "Send stderr to stdout."))

    # Its parents. They are not hashed, since a parent may be a spec at the end of a long chain.
    after: "tuple[str | JobSpec, ...]" = declare(
        checks.each(checks.parent),
        CliFlag(
            "ID", "Run once this succeeded.", repeatable=True, parse=cli_flags.parse_parents, complete="ids"
        ),
        unset=(),
        hashed=False,
        configurable=False,
    )
    after_any: "tuple[str | JobSpec, ...]" = declare(
        checks.each(checks.parent),
        CliFlag("ID", "Run once this ended.", repeatable=True, parse=cli_flags.parse_parents, complete="ids"),
        unset=(),
        hashed=False,
        configurable=False,
    )

    # What happens when it fails, or runs out of time
    retries: int | None = declare(
        checks.whole(0, 1000),
        CliFlag("N", "Further attempts if it does not succeed."),
        limited=True,
    )
    retry_on: tuple[State, ...] = declare(
        checks.each(checks.retry_state),
        CliFlag("STATE,...", "Retry only after these ends.", repeatable=True, parse=cli_flags.parse_commas),
        unset=(),
        from_json=_states_from_json,
    )
    grow: float | None = declare(
        checks.growth_factor,
        CliFlag("FACTOR", "Multiply memory or time for a retry that ran out of it."),
    )
    warn_before: timedelta | None = declare(
        checks.cached(checks.whole_seconds),
        CliFlag("TIME", "Signal the program this long before its limit."),
        from_json=_duration_from_json,
    )
    warn_signal: str | None = declare(
        checks.warn_signal, CliFlag("SIGNAL", "That signal. The default is USR1.")
    )
    restartable: bool | None = declare(
        checks.boolean,
        CliFlag(None, "Let the scheduler start the job again."),
        same_in_batch=True,
    )

    # What travels with it
    inputs: tuple[str, ...] = declare(
        checks.each(checks.path),
        CliFlag("PATH", "Carry this to the job.", repeatable=True, complete="files"),
        unset=(),
    )
    outputs: tuple[str, ...] = declare(
        checks.each(checks.path),
        CliFlag("PATH", "Carry this back.", repeatable=True, complete="files"),
        unset=(),
    )
    native: Mapping[str, Any] = declare(
        checks.native,
        CliFlag(
            "WORD",
            "For the scheduler itself: --native=--qos=high.",
            repeatable=True,
            parse=cli_flags.parse_native,
        ),
        unset={},
        additive=True,
        same_in_batch=True,
    )

    # The directives of its script
    directives: str | Mapping[str, Any] | None = declare(
        checks.directives,
        CliFlag("DIALECT", "Which of the script's directives to read: auto, a backend's name, or ignore."),
        hashed=False,
        configurable=False,
    )
    skip_lines: tuple[int, ...] = declare(
        checks.each(checks.whole(1, 10**9)),
        CliFlag("N,...", "Pass over these directives.", repeatable=True, parse=cli_flags.parse_commas),
        unset=(),
        configurable=False,
    )

    def __init__(self, command: str | Sequence[str | PathLike[str]] | None, **fields: Any) -> None:
        # Only what is set is stored, and the class supplies the rest: a million specs stay small.
        vars(self).update(normalise({"command": command, **fields}))

    if not TYPE_CHECKING:  # or mypy would accept any attribute

        def __getattr__(self, name: str) -> dict[str, Any]:
            """A mapping that is not set. The class cannot supply it: all specs would share one dict."""
            if name in FIELDS:
                return {}
            raise AttributeError(f"JobSpec has no field {name!r}")

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed. `None` unsets a field."""
        return type(self)(**{"command": None, **vars(self), **changes})

    def __repr__(self) -> str:
        """The fields that are set. It leaves out variables' values, and the specs of parents."""
        shown = [repr(self.command)]
        for name, value in vars(self).items():
            if name == "command":
                continue
            if name == "env":
                value = dict.fromkeys(value, ...)
            elif name in ("after", "after_any"):
                value = [parent if isinstance(parent, str) else ... for parent in value]
            shown.append(f"{name}={value!r}")
        return f"JobSpec({', '.join(shown)})"


FIELDS = declared_fields(JobSpec)
CHECKS = {name: field.check for name, field in FIELDS.items()}


def normalise(given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that are set, each checked and in its one form. `None` and empty lists count as not set."""
    normalised: dict[str, Any] = {}
    for name, value in given.items():
        if name not in CHECKS:
            raise SpecError(f"unknown field {name!r}{suggest_field(str(name), FIELDS)}")
        if value is None:
            continue
        if name == "gpus" and isinstance(value, str) and ":" in value:
            gpu_type, _, value = value.rpartition(":")
            normalised["gpu_type"] = CHECKS["gpu_type"](gpu_type, "gpu_type")
        value = CHECKS[name](value, name)
        if value or not isinstance(value, (tuple, dict)):
            normalised[name] = value
    return normalised


def suggest_field(unknown: str, known: Collection[str]) -> str:
    """Like `suggest`, but it knows the other names of the flags: `partition` gets `queue`."""
    for name, field in FIELDS.items():
        if name in known and field.flag and f"--{unknown}" in field.flag.aliases:
            return suggest(name, known)
    return suggest(unknown, known, strict=True)


def restore(fields: Mapping[str, Any]) -> JobSpec:
    """A spec from fields that are normalised already. `cwd` may be text, as it is in the journal."""
    spec = object.__new__(JobSpec)
    vars(spec).update(fields)
    vars(spec).pop(BEFORE_POLICIES, None)
    if "cwd" in fields:
        vars(spec)["cwd"] = Path(fields["cwd"])
    return spec
