"""The values that pass between users, the core and backends. All are frozen, and none does I/O."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

from anybatch._model.inheritance import Inheritance
from anybatch.errors import SpecError

# An option's name and then a space, as in "--qos high" or "-R select[big]", but not "--comment=a b".
_OPTION_THEN_SPACE = re.compile(r"\s*(--\w[\w-]*|-[A-Za-z@])\s")
_SINGLE_DASH_NAME_THEN_SPACE = re.compile(r"\s*--?[A-Za-z@][\w-]*\s")

Action = Literal["hold", "release", "signal", "priority"]
"""What the `control` hook can be asked to do."""


class State(StrEnum):
    """Where a job stands. An ended state never changes."""

    PENDING = "pending"
    HELD = "held"
    RUNNING = "running"
    SUSPENDED = "suspended"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    NODE_FAILURE = "node_failure"
    PREEMPTED = "preempted"
    SKIPPED = "skipped"
    LOST = "lost"

    @property
    def ended(self) -> bool:
        """False for `pending`, `held`, `running` and `suspended`."""
        return self not in _NOT_ENDED


_NOT_ENDED = frozenset({State.PENDING, State.HELD, State.RUNNING, State.SUSPENDED})


@dataclass(frozen=True, slots=True)
class Status:
    """A job's state now, and why.

    Attributes:
        state: The state.
        reason: Why the job waits, or why it ended as it did.
        parked: Set by a backend, with an ended state, for a job that would stay in the queue for
            good. The core keeps the state and the reason, and then cancels the job.
    """

    state: State
    reason: str | None = None
    _: KW_ONLY
    parked: bool = field(default=False, repr=False)


@dataclass(frozen=True, slots=True)
class Usage:
    """What a job used. What is not known is `None`.

    Attributes:
        wall_seconds: How long it ran.
        cpu_seconds: The CPU time of its processes, user and system together.
        max_rss_bytes: Its peak of resident memory.
    """

    wall_seconds: float | None = None
    cpu_seconds: float | None = None
    max_rss_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class ExitInfo:
    """How a job ended. What is not known is `None`, and times carry a zone.

    A shell cannot tell `exit 137` from signal 9, so a code of 128+N comes with `signal` N as well.

    Attributes:
        state: An ended state.
        exit_code: The exit code.
        signal: The number of the signal that ended it.
        reason: Why it ended so.
        host: The node on which it ran, or the first of them.
        started: When it started.
        ended: When it ended.
        usage: What it used.
    """

    state: State
    exit_code: int | None = None
    signal: int | None = None
    reason: str | None = None
    host: str | None = None
    started: datetime | None = None
    ended: datetime | None = None
    usage: Usage = Usage()


@dataclass(frozen=True, kw_only=True)  # with slots, early releases of Python 3.11 replace `__setstate__`
class Resources:
    """What each element of a batch asks for. `None` leaves the choice to the site.

    The core sets only the fields that `Capabilities.resources` lists. A backend rounds up.

    Attributes:
        cpus: CPUs on each node, shared by that node's ranks. A multiple of `ranks_per_node`.
        memory: Bytes of memory on each node.
        disk: Bytes of scratch space on each node.
        gpus: GPUs on each node.
        gpu_type: The model of GPU. Comes with `gpus`.
        nodes: Distinct nodes, if more than one. The script runs once, on the first.
        ranks_per_node: Processes that the command will start on each node.
        ranks: Two or more processes, on any nodes. It never comes with `cpus`, `nodes` or
            `ranks_per_node`, and with it `memory`, `disk` and `gpus` are for each rank.
        cpus_per_rank: CPUs for each of `ranks`, on that rank's node. It comes only with `ranks`.
        hosts: Any of these may run the job.
        time: The limit on wall-clock time, in whole seconds.
        queue: The queue or partition.
        account: The account or project to charge.
        priority: Higher starts sooner, and 0 is the scheduler's default.
    """

    cpus: int | None = None
    memory: int | None = None
    disk: int | None = None
    gpus: int | None = None
    gpu_type: str | None = None
    nodes: int | None = None
    ranks_per_node: int | None = None
    hosts: tuple[str, ...] = ()
    time: timedelta | None = None
    queue: str | None = None
    account: str | None = None
    priority: int | None = None
    ranks: int | None = None
    cpus_per_rank: int | None = None

    def __getstate__(self) -> list[Any]:
        return [getattr(self, name) for name in self.__dataclass_fields__]

    def __setstate__(self, state: list[Any]) -> None:
        """A pickle has the fields by position. So new ones go last, and a stored result may lack them."""
        self.__init__(**dict(zip(self.__dataclass_fields__, state, strict=False)))  # type: ignore[misc]

    @property
    def may_span_nodes(self) -> bool:
        """Whether the job can have more nodes than the one that runs its script."""
        return bool(self.nodes or self.ranks)

    def on_one_node(self) -> "Resources":
        """The same request with all of `ranks` on one node, for a scheduler that gives a job no more."""
        if not self.ranks:
            return self
        return replace(
            self,
            ranks=None,
            cpus_per_rank=None,
            ranks_per_node=self.ranks,
            cpus=self.ranks * (self.cpus_per_rank or 1),
            memory=self.memory and self.memory * self.ranks,
            disk=self.disk and self.disk * self.ranks,
            gpus=self.gpus and self.gpus * self.ranks,
        )


@dataclass(frozen=True, slots=True)
class Handle:
    """One element of a submitted batch.

    Attributes:
        id: The native id that `submit` returned for it.
        token: The batch's token, to tell a reused id from ours.
        submitted: Just before the submit, by the client's clock, to bound an accounting query.
        folder: The batch's private folder.
        name: The batch's name, if that does not start with the token: see `Capabilities.name_first`.
        element: Its position in the batch, from 0: that of its id, and of its entry in `Batch.files`.
    """

    id: str
    token: str
    submitted: datetime
    folder: Path
    name: str | None = field(default=None, compare=False)
    element: int = field(default=0, compare=False)

    def __hash__(self) -> int:
        return hash(self.id)  # nearly unique, and far cheaper than hashing the time and the path too


@dataclass(frozen=True, slots=True)
class Transfer:
    """What travels with one element where no file system is shared.

    Both are folders directly in `Batch.folder`, named `in.N` and `out.N` for element N (from 0).

    Attributes:
        send: Copy it, under its own name, into the folder where the script starts. It holds links
            to files, which must be followed.
        fetch: The script leaves a folder of this name where it started. The scheduler copies that to
            here before the job leaves the queue, or else the backend has the hook `fetch`.
    """

    send: Path
    fetch: Path


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    """One submission: run `script` `size` times, with these resources, after these jobs.

    Attributes:
        script: A short ASCII script for bash, with a `#!` line and no directives. It needs no
            environment, no particular working folder and no input.
        size: The number of elements. With 1 the script reads no index, so send a plain job.
        name: A job name that is legal on every scheduler. It starts with `token`, or with
            `Capabilities.name_first` is the user's name, a hyphen and `token`.
        token: Twelve lower-case letters and digits, a letter first, unique to this submission.
        folder: A private folder that exists, for the scheduler's own logs. Its path may hold any
            character. The script prints nothing unless it cannot work, so all elements can append to
            one file. The core quotes the end of a file named `log` here when a job leaves no record.
        resources: What each element asks for.
        native: The user's `native` value for this backend, any JSON, or `None`.
        after: Start once these have ended, in any way. Empty unless the backend has `ordering`.
            Waiting for more, such as a whole array in place of one element, is allowed.
        paired: Element N needs only `after[N]`. A backend may use this to start elements sooner.
        max_running: Run at most this many elements at once. `None` unless the backend has `throttle`.
        restartable: Whether the scheduler may start an element again. If not, switch that off.
        files: One entry per element where no file system is shared; otherwise empty.
        indices: The user's own indices, in ascending order, if `Capabilities.index_ranges` allows them. Give
            these to the elements, in place of those from `first_index`.
        comment: For people who look at the job: our id, its folder and its output. At most 1,000 letters,
            digits, spaces and `_./~+@%:=-`. It must not replace a comment of the user's.
        lane_script: With `Capabilities.lanes`, a script that runs many elements in turn, far more cheaply
            than `script`, or `None`. Each element may run by either. Start it as you would `script`, with a
            Unix socket of type `SOCK_SEQPACKET` as its stdin. This **lane** first sends `PID PID`, its own
            processes, which are no job's. If it exits before that, use `script`. Then send it the JSON
            `[ELEMENT, {NAME: VALUE}, RECEIPT]` with one to eight open files. It writes the text `RECEIPT`
            to the first and closes all, so a start is recorded even if you crash, and runs the element with
            those variables. It answers `CODE CPU_SECONDS` and is free again. Treat it as the script of the
            element that it runs: signal it, and stop it at a limit. After a signal, or if processes are left,
            it exits with the element's code in place of an answer. It also exits once you close the socket.
        dry_run: It is for `--dry-run`. Only `preview` and a policy's wrapper of `submit` get such a batch.
    """

    script: str
    size: int = 1
    name: str
    token: str
    folder: Path
    resources: Resources = Resources()
    native: Any = None
    after: tuple[Handle, ...] = ()
    paired: bool = False
    max_running: int | None = None
    restartable: bool = False
    files: tuple[Transfer, ...] = ()
    indices: tuple[range, ...] = ()
    comment: str | None = None
    lane_script: str | None = None
    dry_run: bool = False

    def native_words(self, *, single_dash_names: bool = False) -> list[str]:
        """Return `native` as words for a submit command.

        One string is split as a shell would split it. In a list, so is each item that starts with an
        option and a space, such as `"--qos high"`. Any other item, such as `"--comment=a b"`, is one word.

        Args:
            single_dash_names: The command has options such as `-pe`. Otherwise `"-Jmy job"` is the option
                `-J` with its value, and so one word.

        Raises:
            SpecError: `native` is neither a string nor a list of strings, or a quote is left open.
        """
        return _native_words(self.native, single_dash_names)


def _native_words(native: Any, single_dash_names: bool) -> list[str]:
    if native is None:
        return []
    items = native if isinstance(native, list | tuple) else [native]
    option_then_space = _SINGLE_DASH_NAME_THEN_SPACE if single_dash_names else _OPTION_THEN_SPACE
    words = []
    for item in items:
        if not isinstance(item, str) or "\0" in item:
            raise SpecError(
                'native must be a list of words for the submit command, such as ["-a", "value"], '
                f"not {native!r:.80}"
            )
        if isinstance(native, str) or option_then_space.match(item):
            try:
                words += shlex.split(item)
            except ValueError as error:
                raise SpecError(f"native {item!r:.80} cannot be split into words: {error}") from None
        else:
            words.append(item)
    return words


@dataclass(frozen=True, slots=True)
class Request:
    """What a job, or the configuration's `[defaults]`, asks of the scheduler.

    Attributes:
        resources: The fields that it sets.
        native: Its `native` value for this backend, any JSON, or `None`.
    """

    resources: Resources = Resources()
    native: Any = None

    def native_words(self, *, single_dash_names: bool = False) -> list[str]:
        """Return `native` as words for a submit command, as `Batch.native_words` does."""
        return _native_words(self.native, single_dash_names)


@dataclass(frozen=True, slots=True)
class Defaults:
    """What a scheduler's own variables add to a job, such as `SBATCH_ACCOUNT`.

    Attributes:
        variables: For each variable that counts, the fields that it sets, as `JobSpec` takes them. A field
            that is `None` loses its configured default. A variable that only adds to `native` sets none.
        native: The job's whole `native` value for this backend: the configured part, that of the variables,
            and the job's own. `None` leaves it as it is.
    """

    variables: Mapping[str, Mapping[str, Any]]
    native: Any = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Capabilities:
    """What a backend can do. The core makes up for the rest, or refuses the job.

    Attributes:
        resources: The fields of `Resources` that it can express.
        enforces: Which of `"time"` and `"memory"` the scheduler stops a job for, and says so.
        controls: The actions that its `control` hook takes, if it has one.
        max_array_size: The most elements in one batch.
        index_variable: The environment variable that tells an element its index. Needed for arrays.
        first_index: That variable's value in the first element.
        index_ranges: In how many ranges it can take `Batch.indices`, each from `first_index` to `max_index`.
        max_index: The highest index that it can take there.
        name_first: Whether it can find a job whose name ends with the token. Jobs whose names start with
            theirs have to be found all the same.
        reserved_exit_codes: Those that the scheduler acts on, or that would be misread as a signal. The
            script exits with the command's code unless it is one of these.
        throttle: Whether it honours `Batch.max_running`.
        ordering: Whether it honours `Batch.after`.
        lanes: Whether it can use `Batch.lane_script`. It needs Linux, and a `first_index` of 0.
        shared_filesystem: Whether nodes see the client's files. If not, it must honour `Batch.files`,
            offer `find`, and stop restarts itself.
        host_variable: The environment variable with the node's name. The default is its host name.
        hosts_command: Bash that prints the names of a job's nodes, if it has several.
        slots_command: Bash that prints a node's name for each slot of a job with `ranks`, if it has
            several nodes. Every rank has the same number of slots, in a row.
        launcher: `"srun"`, if that can start a job's ranks.
        job_variables: Shell patterns for the variables that describe a job, such as `"PBS_JOB*"`. A
            job never inherits these from an enclosing job, and keeps the ones the scheduler gives it.
        inheritance: What else the scheduler gives a job's script.
        signal_delay: For a scheduler that stops a job's processes children first: how much later the
            script may get the signal. It waits that long before it calls a command's exit its own.
        site: Names the cluster. Only clients with the same site submit a job or ask about it.
        controller: `HOST` or `HOST:PORT`, where two clusters can have one `site`. Clients must then agree in
            both. So name the primary controller, not the acting one. The core replaces `localhost`.
        version: The scheduler's version, for `anybatch doctor`.
        poll_interval: Replaces the default of 60 s, where queries cost nobody anything.
        grace: Replaces the default of 60 s, where records and accounting are never late.
    """

    resources: Collection[str] = frozenset({"cpus", "memory", "time", "queue"})
    enforces: Collection[str] = frozenset({"time", "memory"})
    controls: Collection[Action] = frozenset({"hold", "release", "signal", "priority"})
    max_array_size: int = 1
    index_variable: str | None = None
    first_index: int = 0
    index_ranges: int = 0
    max_index: int = 0
    name_first: bool = False
    reserved_exit_codes: Collection[int] = frozenset(range(64, 256))
    throttle: bool = False
    ordering: bool = False
    lanes: bool = False
    shared_filesystem: bool = True
    host_variable: str | None = None
    hosts_command: str | None = None
    slots_command: str | None = None
    launcher: Literal["srun"] | None = None
    job_variables: Collection[str] = ()
    inheritance: Inheritance = Inheritance()  # noqa: RUF009 (it is frozen)
    signal_delay: timedelta | None = None
    site: str = ""
    controller: str | None = None
    version: str | None = None
    poll_interval: timedelta | None = None
    grace: timedelta | None = None


@dataclass(frozen=True, slots=True)
class Command:
    """A site's rules for one of the scheduler's commands: `[scheduler.commands.NAME]`.

    Attributes:
        users_flags: Those of `extra_flags` that are not the site's, where the site forbids some.
    """

    path: str | None = None
    extra_flags: Sequence[str] = ()
    forbidden_flags: Sequence[str] = ()
    users_flags: Sequence[str] = ()
