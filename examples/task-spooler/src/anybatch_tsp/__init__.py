"""An anybatch backend for task-spooler, a queue for one user on one machine."""

import re
import socket
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from anybatch import (
    Batch,
    Capabilities,
    ExitInfo,
    Handle,
    QueueFullError,
    RejectedError,
    Shell,
    SpecError,
    State,
    Status,
    UnavailableError,
    hookimpl,
    unknown_state,
)

# 7    finished   /tmp/ts-out.8AFfiz   3        0.01/0.00/0.00 [token]bash -c ...
ROW = re.compile(r"^(?P<id>\d+) +(?P<state>\w+) .*? (?:(?P<code>-?\d+) +\S+ )?\[(?P<token>\w+)\]", re.M)
LIVE = {"queued": State.PENDING, "allocating": State.PENDING, "running": State.RUNNING}
QUEUE_FULL = 2  # the exit status of `tsp -B`


class TaskSpooler:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    @hookimpl
    def capabilities(self) -> Capabilities:
        soon = timedelta(seconds=1)
        site = socket.gethostname()
        return Capabilities(resources={"cpus"}, enforces=(), site=site, poll_interval=soon, grace=5 * soon)

    @hookimpl
    def submit(self, batch: Batch) -> list[str]:
        if batch.native:
            raise SpecError("the tsp backend has no native options")
        cpus = batch.resources.cpus or 1
        slots = int(self._number(["tsp", "-S"]))
        if cpus > slots:  # tsp would let it wait for ever
            raise RejectedError(f"the job needs {cpus} slots and tsp has {slots}: run `tsp -S {cpus}`")
        (batch.folder / "script").write_text(batch.script)
        argv = ["tsp", "-B", "-N", str(cpus), "-L", batch.token]
        return [self._number([*argv, "bash", "-c", "exec bash script >>log 2>&1"], cwd=batch.folder)]

    @hookimpl
    def monitor(self, handles: Sequence[Handle]) -> dict[Handle, Status]:
        return {
            handle: Status(LIVE[row["state"]]) if row["state"] in LIVE else unknown_state(row["state"])
            for handle, row in self._rows(handles).items()
            if row["state"] != "finished"
        }

    @hookimpl
    def cancel(self, handles: Sequence[Handle]) -> None:
        for handle in self.monitor(handles):  # -r takes only a job that waits
            self._shell.run(["tsp", "-r", handle.id], check=False)
        for handle in self.monitor(handles):  # -k misses one that is just starting, or has ended
            started = (handle.folder / "log").exists()
            failed = self._shell.run(["tsp", "-k", handle.id], check=False).returncode != 0
            if (failed or not started) and self.monitor([handle]):
                raise UnavailableError(f"tsp is still starting job {handle.id}")

    @hookimpl
    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        rows = self._rows(handles)
        return {handle: _ended(row["code"]) for handle, row in rows.items() if row["state"] == "finished"}

    def _number(self, argv: list[str], cwd: Path | None = None) -> str:
        """Run a command that prints one number, and return that."""
        reply = self._shell.run(argv, cwd=cwd, check=False)
        if reply.returncode == QUEUE_FULL:
            raise QueueFullError(reply.message)
        if reply.returncode or not re.fullmatch(r"[0-9]{1,9}\n", reply.stdout):
            raise reply.unavailable()
        return reply.stdout.strip()

    def _rows(self, handles: Sequence[Handle]) -> dict[Handle, re.Match[str]]:
        """Return each job's row. Ids start again with the server, so the token must match too."""
        reply = self._shell.run(["tsp", "-l"])
        if not reply.stdout.startswith("ID "):
            raise reply.unavailable()
        rows = {(row["id"], row["token"]): row for row in ROW.finditer(reply.stdout)}
        return {h: rows[h.id, h.token] for h in handles if (h.id, h.token) in rows}


def _ended(code: str | None) -> ExitInfo:
    if code is None or int(code) < 0:  # tsp lists -1
        return ExitInfo(State.FAILED, reason="killed by a signal")
    return ExitInfo(State.SUCCEEDED if code == "0" else State.FAILED, exit_code=int(code))
