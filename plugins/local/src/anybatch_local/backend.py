"""The hooks. Each is one request to the supervisor."""

import os
import signal
import socket
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

from anybatch import (
    Action,
    Batch,
    Capabilities,
    ConfigError,
    ExitInfo,
    Handle,
    RejectedError,
    Shell,
    SpecError,
    State,
    Status,
    Usage,
    format_duration,
    format_size,
    hookimpl,
    parse_duration,
    parse_size,
)
from anybatch_local import channel, machine, protocol
from anybatch_local.protocol import Limits, Result, Submission

STATUSES = {
    chr(protocol.BLOCKED): Status(State.PENDING, "waiting for other jobs to end"),
    chr(protocol.HELD): Status(State.HELD, "held by its owner"),
    chr(protocol.RUNNING): Status(State.RUNNING),
    chr(protocol.SUSPENDED): Status(State.SUSPENDED, "stopped by a signal"),
}


class Local:
    """A queue on this machine, shared by all clients with the same `state_dir`.

    Args:
        shell: Not used: this scheduler has no commands.
        state_dir: The queue lives in a folder for this host below it.
        cpus: CPUs that jobs may use together. The default is all that this process may use.
        memory: Memory that jobs may ask for together. The default is the machine's.
        kill_wait: How long a job has between TERM and KILL.
    """

    def __init__(
        self,
        shell: Shell,
        *,
        state_dir: Path,
        cpus: int | None = None,
        memory: str | int | None = None,
        kill_wait: str | timedelta = "5s",
    ) -> None:
        if cpus is not None and (type(cpus) is not int or cpus < 1):
            raise ConfigError(f"[backends.local] cpus must be a whole number from 1 up, not {cpus!r}")
        self._cpus = cpus
        try:
            self._memory = None if memory is None else parse_size(memory)
            self._kill_wait = parse_duration(kill_wait, "kill_wait")
        except SpecError as error:
            raise ConfigError(f"[backends.local] {error}") from None
        self._host = socket.gethostname()
        self._folder = Path(state_dir).absolute() / "local" / quote(self._host, safe="")

    @hookimpl
    def capabilities(self) -> Capabilities:
        return Capabilities(
            resources=frozenset({"cpus", "memory", "time", "hosts", "priority", "ranks_per_node"}),
            max_array_size=protocol.MAX_ARRAY_SIZE,
            index_variable=protocol.INDEX_VARIABLE,
            throttle=True,
            ordering=True,
            job_variables=(protocol.INDEX_VARIABLE, protocol.MARK_VARIABLE),
            site=self._host,
            poll_interval=timedelta(seconds=0.5),
            grace=timedelta(seconds=2),
        )

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        limits = self._limits()
        return _ids(self._ask("submit", submission=self._submission(batch, limits), limits=limits), batch)

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        number = self._ask("find", token=batch.token)
        return None if number is None else _ids(number, batch)

    @hookimpl
    def preview(self, batch: Batch) -> str:
        limits = self._limits()
        wanted = self._submission(batch, limits)
        parts = [
            f"{batch.size} x {wanted['cpus']} of {limits['cpus']} CPUs",
            wanted["memory"] and f"{format_size(wanted['memory'])} of memory",
            batch.resources.time and f"for at most {format_duration(batch.resources.time)}",
            wanted["priority"] and f"priority {wanted['priority']}",
            batch.max_running and f"{batch.max_running} at a time",
            batch.after and f"after {len(batch.after)} other job(s)",
        ]
        return f"local queue on {self._host}: {', '.join(str(part) for part in parts if part)}"

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        groups = _by_token(handles)
        found = {}
        for token, (number, codes, reason) in self._ask("states", tokens=list(groups)).items():
            statuses = {**STATUSES, chr(protocol.READY): Status(State.PENDING, reason)}
            number, size = str(number), len(codes)
            for handle in groups[token]:
                head, _, tail = handle.id.partition(".")
                index = int(tail) if tail.isdecimal() else size if tail else 0
                if head == number and index < size and (status := statuses.get(codes[index])):
                    found[handle] = status
        return found

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        rows = self._ask("results", elements=_elements(handles))
        return {h: _exit_info(Result(*row), self._host) for h, row in zip(handles, rows, strict=True) if row}

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        self._ask("cancel", elements=_elements(handles))

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        if action == "signal":
            self._ask("signal", elements=_elements(handles), number=_signal_number(value))
        elif action == "priority":
            if type(value) is not int:
                raise SpecError(f"a priority is a whole number, not {value!r}")
            self._ask("priority", elements=_elements(handles), value=value)
        else:
            self._ask(action, elements=_elements(handles))

    def _ask(self, operation: str, **arguments: Any) -> Any:
        return channel.ask(self._folder, operation, **arguments)

    def _limits(self) -> Limits:
        affinity = machine.affinity()
        return Limits(
            cpus=self._cpus or len(affinity),
            memory=self._memory or machine.memory(),
            kill_wait=self._kill_wait.total_seconds(),
            affinity=affinity,
        )

    def _submission(self, batch: Batch, limits: Limits) -> Submission:
        wanted = batch.resources
        cpus, memory = wanted.cpus or wanted.ranks_per_node or 1, wanted.memory or 0
        if batch.native:
            raise SpecError(f"the local backend has no native options: leave out {batch.native!r}")
        if batch.size > protocol.MAX_ARRAY_SIZE:
            raise RejectedError(f"a local array holds at most {protocol.MAX_ARRAY_SIZE} jobs")
        if cpus > limits["cpus"]:
            raise RejectedError(
                f"the job asks for {cpus} CPUs and the local queue has {limits['cpus']}: "
                "ask for fewer, or set cpus under [backends.local]"
            )
        if memory > limits["memory"]:
            raise RejectedError(
                f"the job asks for {format_size(memory)} of memory and the local queue has "
                f"{format_size(limits['memory'] >> 20 << 20)}: "
                "ask for less, or set memory under [backends.local]"
            )
        if wanted.hosts and not any(map(machine.is_this_host, wanted.hosts)):
            raise RejectedError(
                f"the job asks for {', '.join(wanted.hosts)} and the local backend runs only on "
                f"{self._host}: leave hosts out, or use another backend"
            )
        return Submission(
            token=batch.token,
            script=batch.script,
            size=batch.size,
            bash=os.fsencode(machine.bash()).decode("latin-1"),
            log=os.fsencode(batch.folder.absolute() / "log").decode("latin-1"),
            umask=machine.umask(),
            cpus=cpus,
            memory=memory,
            seconds=wanted.time.total_seconds() if wanted.time else None,
            priority=wanted.priority or 0,
            max_running=batch.max_running,
            after=[(token, index) for token, _, index in _elements(batch.after)],
            paired=batch.paired and len(batch.after) == batch.size,
        )


def _ids(number: int, batch: Batch) -> list[str]:
    return [str(number)] if batch.size == 1 else [f"{number}.{index}" for index in range(batch.size)]


def _by_token(handles: Sequence[Handle]) -> dict[str, list[Handle]]:
    groups = defaultdict(list)
    for handle in handles:
        groups[handle.token].append(handle)
    return groups


def _elements(handles: Sequence[Handle]) -> list[tuple[str, str, int]]:
    """Token, batch number and index. An id that is not of our making matches no batch."""
    parts = ((handle.token, *handle.id.partition(".")) for handle in handles)
    return [
        (token, head, int(tail or 0)) if tail.isdecimal() or not tail else (token, "", 0)
        for token, head, _, tail in parts
    ]


def _signal_number(name: str | int | None) -> int:
    try:
        return signal.Signals[f"SIG{str(name).upper().removeprefix('SIG')}"].value
    except KeyError:
        raise SpecError(f"this machine has no signal {name!r}: use a name such as USR1") from None


def _exit_info(result: Result, host: str) -> ExitInfo:
    def moment(seconds: float | None) -> datetime | None:
        return None if seconds is None else datetime.fromtimestamp(seconds, UTC)

    code = result.code
    if code is not None and code < 0:
        code = 128 - code
    return ExitInfo(
        State(result.state),
        exit_code=code,
        signal=code - 128 if code is not None and 128 < code < 128 + signal.NSIG else None,
        reason=result.reason,
        host=None if result.started is None else host,
        started=moment(result.started),
        ended=moment(result.ended),
        usage=Usage(result.wall_seconds, result.cpu_seconds, result.max_rss_bytes),
    )
