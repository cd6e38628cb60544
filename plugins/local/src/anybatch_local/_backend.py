"""The hooks. Each is one request to the supervisor."""

import signal
import socket
import sys
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from anybatch import (
    Action,
    Batch,
    Capabilities,
    ConfigError,
    ExitInfo,
    Handle,
    Inheritance,
    Shell,
    SpecError,
    Status,
    hookimpl,
    parse_duration,
    parse_size,
)
from anybatch_local import _connection, _elsewhere, _ids, _machine, _site, _status, _submit
from anybatch_local._protocol import INDEX_VARIABLE, MARK_VARIABLE, MAX_ARRAY_SIZE, BatchState, Limits, Result

_RESOURCES = frozenset(
    {"cpus", "memory", "time", "hosts", "priority", "ranks", "ranks_per_node", "cpus_per_rank"}
)
_MAX_GPUS = 1024


class Local:
    """A queue on this machine, shared by all clients with the same `state_dir`.

    Args:
        shell: Not used: this scheduler has no commands.
        state_dir: The queue lives in a folder for this host below it.
        cpus: CPUs that jobs may use together. The default is all that this process may use.
        memory: Memory that jobs may ask for together. The default is the machine's.
        gpus: The GPUs to share out: their names, or how many. The default is all that this process may use.
        kill_wait: How long a job has between TERM and KILL.
    """

    def __init__(
        self,
        shell: Shell,
        *,
        state_dir: Path,
        cpus: int | None = None,
        memory: str | int | None = None,
        gpus: int | list[int | str] | None = None,
        kill_wait: str | timedelta = "5s",
    ) -> None:
        if cpus is not None and cpus < 1:
            raise ConfigError(f"[backends.local] cpus must be a whole number from 1 up, not {cpus!r}")
        self._cpus = cpus
        self._gpus = None if gpus is None else _gpu_names(gpus)
        try:
            self._memory = None if memory is None else parse_size(memory)
            self._kill_wait = parse_duration(kill_wait, "kill_wait")
        except SpecError as error:
            raise ConfigError(f"[backends.local] {error}") from None
        self._host = socket.gethostname()
        self._queues = Path(state_dir).absolute() / "local"
        self._use_noted = False

    @property
    def found_options(self) -> dict[str, list[str]]:
        """The GPUs by name, since the client that sends a later attempt may see others."""
        devices = self._devices()
        return {"gpus": devices} if devices else {}

    @cached_property
    def _site_name(self) -> str:
        return _site.own_site(self._queues, self._host)

    @hookimpl
    def capabilities(self) -> Capabilities:
        return Capabilities(
            resources=_RESOURCES | {"gpus"} if self._devices() else _RESOURCES,
            max_array_size=MAX_ARRAY_SIZE,
            index_variable=INDEX_VARIABLE,
            reserved_exit_codes=frozenset(range(128, 256)),  # which stand for signals
            throttle=True,
            ordering=True,
            lanes=sys.platform == "linux",
            job_variables=(INDEX_VARIABLE, MARK_VARIABLE),
            inheritance=Inheritance(on_submit_host=True, copies_variables=False),
            site=self._site_name,
            poll_interval=timedelta(seconds=0.5),
            grace=timedelta(seconds=2),
        )

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        limits = self._limits()
        submission = _submit.submission(batch, limits, self._devices(), self._host)
        _connection.replace_restricted_supervisor(_site.folder_of(self._queues, self._site_name))
        if "gpus" in submission:
            _connection.require_gpus(_site.folder_of(self._queues, self._site_name))
        number = self._request("submit", submission=submission, limits=limits)
        return _ids.job_ids(number, batch.size)

    @hookimpl
    def find(self, batch: Batch) -> list[str] | None:
        number = self._request("find", token=batch.token)
        return None if number is None else _ids.job_ids(number, batch.size)

    @hookimpl
    def preview(self, batch: Batch) -> str:
        return _submit.describe(batch, self._limits(), self._devices(), self._host)

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        by_token = _ids.group_by_token(handles)
        found: dict[Handle, Status] = {}
        for token, row in self._request("states", tokens=list(by_token)).items():
            found |= _status.statuses(by_token[token], BatchState(*row))
        return found

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        rows = self._request("results", elements=_ids.elements(handles))
        return {
            handle: _status.exit_info(Result(*row), self._host)
            for handle, row in zip(handles, rows, strict=True)
            if row
        }

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        self._request("cancel", elements=_ids.elements(handles))

    @hookimpl
    def cancel_elsewhere(self, site: str, handles: Sequence[Handle]) -> Literal["stopped", "gone"] | None:
        folder = _site.folder_of(self._queues, site)
        if site in ("", ".", "..") or not folder.is_dir():  # a configured `site` names no queue
            return None
        return _elsewhere.cancel(folder, site, _ids.elements(handles))

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        elements = _ids.elements(handles)
        if action == "signal":
            self._request("signal", elements=elements, number=_signal_number(value))
        elif action == "priority":
            if type(value) is not int:
                raise SpecError(f"a priority is a whole number, not {value!r}")
            self._request("priority", elements=elements, value=value)
        else:
            self._request(action, elements=elements)

    def _request(self, operation: str, **arguments: Any) -> Any:
        folder = _site.folder_of(self._queues, self._site_name)
        if not self._use_noted:
            _connection.make_private(folder)
            _site.note_use(folder, self._host)
            self._use_noted = True
        return _connection.request(folder, operation, **arguments)

    def _devices(self) -> list[str]:
        return _machine.gpus() if self._gpus is None else self._gpus

    def _limits(self) -> Limits:
        affinity = _machine.affinity()
        return Limits(
            cpus=self._cpus or len(affinity),
            memory=self._memory or _machine.memory(),
            kill_wait=self._kill_wait.total_seconds(),
            affinity=affinity,
        )


def _gpu_names(setting: int | list[int | str]) -> list[str]:
    """A count means the first of those that this process may use, or if it sees fewer, the lowest numbers."""
    if isinstance(setting, int):
        if 0 <= setting <= _MAX_GPUS:
            visible = _machine.gpus()
            return visible[:setting] if len(visible) >= setting else list(map(str, range(setting)))
    elif all(map(_machine.is_gpu_name, names := list(map(str, setting)))) and len(set(names)) == len(names):
        return names
    raise ConfigError(
        f"[backends.local] gpus must be a count up to {_MAX_GPUS}, or a list of different numbers or UUIDs "
        f"such as [0, 2], not {setting!r:.80}"
    )


def _signal_number(name: str | int | None) -> int:
    bare_name = str(name).upper().removeprefix("SIG")
    try:
        return signal.Signals[f"SIG{bare_name}"].value
    except KeyError:
        raise SpecError(f"this machine has no signal {name!r}: use a name such as USR1") from None
