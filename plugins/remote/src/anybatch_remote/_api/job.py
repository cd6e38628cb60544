"""A job in a remote's journal."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anybatch import Attempt, ExitInfo, Job, JobSpec, Status, UnreadableError
from anybatch_remote._files import labels
from anybatch_remote._places import labels_folder
from anybatch_remote._ssh.connection import Connection, value_of

if TYPE_CHECKING:
    from anybatch_remote._api.client import RemoteClient


class RemoteJob(Job):
    """Each call asks the remote, but for what is final once the job has ended and its outputs are here."""

    __slots__ = ("_client", "_end", "_final_spec")

    def __init__(self, client: "RemoteClient", id: str) -> None:
        if not re.fullmatch(r"[a-z0-9]+(\.[0-9]+)?", id):  # it becomes a file's name
            raise UnreadableError(f"the remote gave {id!r:.60} for a job's id")
        self._client = client
        self._id = id
        self._end: ExitInfo | None = None
        self._final_spec: JobSpec | None = None

    def _call(self, name: str, *args: Any) -> Any:
        return self._client.calls.call(name, args, job=self._id)

    def note_end(self, info: ExitInfo, spec: JobSpec) -> None:
        self._end, self._final_spec = info, spec

    @property
    def native_id(self) -> str | None:
        found: str | None = self._client.calls.read("native_id", self._id)
        return found

    @property
    def spec(self) -> JobSpec:
        """Its `cwd` is the cluster's, unless it is a `Client.folder`."""
        spec: JobSpec = self._final_spec or self._client.calls.read("spec", self._id)
        _, ours, rest = str(spec.cwd).partition(f"{labels_folder()}/")
        return spec.replace(cwd=ours + rest) if ours and ".." not in rest else spec

    @property
    def stdout(self) -> Path:
        return self._copy_of("stdout")

    @property
    def stderr(self) -> Path:
        return self._copy_of("stderr")

    def _copy_of(self, stream: str) -> Path:
        """As it is now."""
        path = labels.log_copy(self._client.calls.link.host, self._id, stream)
        part = path.with_name(f"{path.name}.{os.urandom(8).hex()}")

        def work(connection: Connection) -> bool:
            connection.channel.send({"op": "read_stream", "id": self._id, "stream": stream})
            with open(part, "wb") as file:
                while "file" in (frame := connection.channel.receive())[0]:
                    file.write(frame[1])
            return bool(value_of(frame[0]))

        try:
            if self._client.calls.link.run(work):
                part.replace(path)
        finally:
            part.unlink(missing_ok=True)
        return path

    def attempts(self) -> list[Attempt]:
        return list(self._call("attempts"))

    def status(self) -> Status:
        status: Status = self._call("status")
        return status

    def wait(self, timeout: float | None = None) -> ExitInfo:
        return self._end or self._client.wait(self, timeout)[0]

    def exit_info(self) -> ExitInfo | None:
        info: ExitInfo | None = self._call("exit_info")
        if info:
            self.wait()  # for its outputs
        return info

    def cancel(self) -> None:
        self._call("cancel")

    def hold(self) -> None:
        self._call("hold")

    def release(self) -> None:
        self._call("release")

    def signal(self, signal: int | str) -> None:
        self._call("signal", getattr(signal, "name", signal))  # a number may mean another signal there

    def set_priority(self, priority: int) -> None:
        self._call("set_priority", priority)
