"""The hooks, and the little that is known about particular libraries."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from anybatch import (
    Action,
    Batch,
    Capabilities,
    ConfigError,
    ExitInfo,
    Handle,
    RejectedError,
    Shell,
    State,
    Status,
    hookimpl,
    unknown_state,
)
from anybatch_drmaa import _slurm, _template
from anybatch_drmaa._ledger import Ledger
from anybatch_drmaa._session import SESSION

_GRID_ENGINE = re.compile(r"(SGE|GE|OGS/GE|UGE|AGE|OCS|GCS)\b")
_GRID_ENGINE_VARIABLES = (
    *(
        "SGE_TASK_*",
        "SGE_O_*",
        "SGE_STD*_PATH",
        "SGE_HGR_*",
        "SGE_JOB_*",
        "SGE_CWD_PATH",
        "SGE_BINDING*",
        "JOB_ID",
        "JOB_NAME",
    ),
    *(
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
    ),
)
_STATES = {
    "queued_active": Status(State.PENDING),
    "system_on_hold": Status(State.PENDING, "held by the scheduler"),
    "user_on_hold": Status(State.HELD),
    "user_system_on_hold": Status(State.HELD),
    "running": Status(State.RUNNING),
    "system_suspended": Status(State.SUSPENDED),
    "user_suspended": Status(State.SUSPENDED),
    "user_system_suspended": Status(State.SUSPENDED),
}
_SLURM_STATES = _STATES | {"system_on_hold": Status(State.HELD, "held by an administrator")}


class Drmaa:
    """Any DRMAA 1 library. The keywords are the keys of `[backends.drmaa]`."""

    def __init__(
        self,
        shell: Shell,
        *,
        state_dir: Path,
        library: str | None = None,
        contact: str | None = None,
        native_specification: str = "",
        resources: Mapping[str, str] | None = None,
        index_variable: str | None = None,
        job_variables: Sequence[str] = (),
    ) -> None:
        texts = {"library": library, "contact": contact, "index_variable": index_variable}
        for option, value in (texts | {"native_specification": native_specification}).items():
            if not isinstance(value, str | None) or "\0" in (value or ""):
                raise ConfigError(f"{option} under [backends.drmaa] must be a string")
        if not isinstance(job_variables, list | tuple) or not all(isinstance(v, str) for v in job_variables):
            raise ConfigError('job_variables under [backends.drmaa] must be a list, such as ["SLURM_*"]')
        self._prefixed = bool(shell.prefix)
        self._state_dir = Path(state_dir)
        self._library = library and os.path.expanduser(library)
        self._given_contact = contact
        self._native = native_specification
        self._templates = _template.check_templates({} if resources is None else resources)
        self._index_variable = index_variable
        self._job_variables = tuple(job_variables)

    @hookimpl
    def capabilities(self) -> Capabilities:
        known = self._grid_engine
        index = self._index_variable or ("SGE_TASK_ID" if known else None)
        if SESSION.is_slurm:
            # slurm-drmaa cannot follow an array once a waiting task is cancelled. Before Slurm 25.11, it also
            # holds and releases all waiting tasks for one.
            index = None
        return Capabilities(
            resources=frozenset({"cpus", *self._templates}),  # one CPU needs no template
            enforces=frozenset(),  # DRMAA never says why a job was killed
            controls=frozenset({"hold", "release"}),
            max_array_size=1000 if index else 1,
            index_variable=index,
            first_index=1,
            job_variables=self._job_variables + (_GRID_ENGINE_VARIABLES if known else ()),
            site=self._site,
            version=self._system,
        )

    @hookimpl
    def preview(self, batch: Batch) -> str:
        bulk = {"bulk": f"1-{batch.size}"} if batch.size > 1 else {}
        return _template.describe(self._attributes(batch) | bulk)

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        attributes = self._attributes(batch)
        try:
            _template.script_path(batch).write_text(batch.script)
        except OSError as error:
            raise ConfigError(f"cannot write the job script in {batch.folder}: {error.strerror}") from None
        with SESSION.joined(self._contact):
            ids = SESSION.run(attributes, batch.size)
        self._ledger.note(ids, batch.token)
        return ids

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        with SESSION.joined(self._contact):
            words = self._words(handles)
        states = _SLURM_STATES if SESSION.is_slurm else _STATES
        return {handle: states.get(word) or unknown_state(word) for handle, word in words.items()}

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        with SESSION.joined(self._contact):
            ends = {handle: SESSION.end(handle.id) for handle in self._ledger.current(handles)}
        return {handle: end for handle, end in ends.items() if end}

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        self._control(handles, "terminate")

    @hookimpl
    def control(self, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
        if action not in ("hold", "release"):
            raise RejectedError(f"DRMAA 1 has no {action} action")
        self._control(handles, action)

    def _control(self, handles: Sequence[Handle], action: str) -> None:
        with SESSION.joined(self._contact):
            for handle in self._words(handles):
                SESSION.control(handle.id, action)

    def _words(self, handles: Sequence[Handle]) -> dict[Handle, str]:
        """The state word of each of these jobs that is ours and still with the scheduler."""
        asked = {handle: SESSION.status(handle.id) for handle in self._ledger.current(handles)}
        words = {handle: word for handle, word in asked.items() if word}
        if self._grid_engine:
            # All our clients share one named session, so a job outside it is a stranger's.
            if not all(SESSION.holds(handle.id) for handle in words):
                SESSION.rejoin()
            return {handle: word for handle, word in words.items() if SESSION.holds(handle.id)}
        return words

    def _attributes(self, batch: Batch) -> dict[str, object]:
        restart = f"-r {'y' if batch.restartable else 'n'}" if self._grid_engine else ""
        native = _template.native_specification(batch, self._templates, restart, self._native)
        return _template.attributes(batch, _slurm.in_whole_minutes(native) if SESSION.is_slurm else native)

    @property
    def _system(self) -> str:
        # Not in the constructor: detection makes every backend, and another may be meant by the prefix.
        if self._prefixed:
            raise ConfigError("DRMAA runs inside this process and cannot use command_prefix: remove that key")
        return SESSION.system(self._library)

    @property
    def _grid_engine(self) -> bool:
        return bool(_GRID_ENGINE.match(self._system))

    @property
    def _contact(self) -> str | None:
        default = f"session=anybatch.{os.getuid()}" if self._grid_engine else None
        return self._given_contact or default

    @property
    def _site(self) -> str:
        if self._grid_engine:
            return f"{os.environ.get('SGE_ROOT', '')}/{os.environ.get('SGE_CELL', 'default')}"
        return " ".join([*self._system.split()[:1], self._given_contact or ""]).strip()

    @property
    def _ledger(self) -> Ledger:
        # One for each host: clusters that share a home hand out the same ids.
        name = hashlib.sha256(os.fsencode(f"{os.uname().nodename} {self._site}")).hexdigest()[:16]
        return Ledger(self._state_dir / "drmaa" / name)
