"""The description of one job."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from anybatch._model.fields import normalise
from anybatch._model.values import State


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
        memory: Memory on each node: `"512M"`, `"1.5G"` or bytes.
        disk: Scratch space on each node, written like `memory`.
        gpus: GPUs on each node. `"a100:4"` also sets `gpu_type`.
        gpu_type: The model of GPU.
        nodes: The command runs once, on the first node, and starts its own ranks.
        ranks_per_node: How many ranks share each node's `cpus`.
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
        native: Values by backend name, read by that backend and ignored by the others.
    """

    command: str | tuple[str, ...] | None = None
    prefix: tuple[str, ...] = ()
    name: str | None = None
    cwd: Path | None = None
    env: Mapping[str, str] = dataclasses.field(default_factory=dict, hash=False)
    inherit_env: bool | None = None
    setup: tuple[str, ...] = ()
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    join_output: bool | None = None
    cpus: int | None = None
    memory: int | None = None
    disk: int | None = None
    gpus: int | None = None
    gpu_type: str | None = None
    nodes: int | None = None
    ranks_per_node: int | None = None
    hosts: tuple[str, ...] = ()
    time: timedelta | None = None
    warn_before: timedelta | None = None
    warn_signal: str | None = None
    queue: str | None = None
    account: str | None = None
    priority: int | None = None
    after: "tuple[str | JobSpec, ...]" = dataclasses.field(default=(), hash=False)
    after_any: "tuple[str | JobSpec, ...]" = dataclasses.field(default=(), hash=False)
    retries: int | None = None
    retry_on: tuple[State, ...] = ()
    grow: float | None = None
    restartable: bool | None = None
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    native: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)

    def __init__(self, command: str | Sequence[str | PathLike[str]] | None, **fields: Any) -> None:
        # Only what is set is stored, and the class supplies the rest: a million specs stay small.
        vars(self).update(normalise({"command": command, **fields}))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> dict[str, Any]:
            if name in ("env", "native"):
                return {}
            raise AttributeError(f"JobSpec has no field {name!r}")

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed. `None` unsets a field."""
        return type(self)(**{"command": None, **vars(self), **changes})

    def __repr__(self) -> str:
        shown = [repr(self.command)]
        for name, value in vars(self).items():
            if name == "env":
                value = dict.fromkeys(value, ...)
            elif name in ("after", "after_any"):
                value = [parent if isinstance(parent, str) else ... for parent in value]
            if name != "command":
                shown.append(f"{name}={value!r}")
        return f"JobSpec({', '.join(shown)})"


def restore(fields: Mapping[str, Any]) -> JobSpec:
    """A spec from fields that are normalised already."""
    spec = object.__new__(JobSpec)
    vars(spec).update(fields)
    if "cwd" in fields:
        vars(spec)["cwd"] = Path(fields["cwd"])
    return spec
