"""One submitted job."""

from pathlib import Path
from typing import TYPE_CHECKING

from anybatch._client import snapshots as views
from anybatch._client.snapshots import Attempt
from anybatch._engine import control, entries
from anybatch._journal.database import Row, decode_info
from anybatch._model import fields
from anybatch._model.spec import JobSpec
from anybatch._model.values import ExitInfo, Status
from anybatch.errors import SpecError

if TYPE_CHECKING:
    from anybatch._client.client import Client


class Job:
    """A job in the journal. `Client.submit` and `Client.get` make these; each call reads the journal."""

    __slots__ = ("_client", "_id", "_pk")

    def __init__(self, client: "Client", pk: int, id: str) -> None:
        self._client = client
        self._pk = pk
        self._id = id

    def __repr__(self) -> str:
        return f"Job({self._id!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def _row(self) -> Row:
        if rows := self._client._journal.rows(f"{entries.SELECT} WHERE j.pk = ?", self._pk):
            return rows[0]
        raise SpecError(f"the job {self._id} was removed by `anybatch clean`")

    @property
    def id(self) -> str:
        """`k3f9x2`, or `k3f9x2.17` in a group."""
        return self._id

    @property
    def native_id(self) -> str | None:
        """The scheduler's id of the latest attempt, once there is one."""
        found: str | None = self._row()["native_id"]
        return found

    @property
    def spec(self) -> JobSpec:
        """The job as it was submitted, with the defaults filled in."""
        return views.spec(self._row(), self._client._environments)

    @property
    def stdout(self) -> Path:
        """The file with the latest attempt's output. It exists once the job has started."""
        return self.attempts()[-1].stdout

    @property
    def stderr(self) -> Path:
        """The file with the latest attempt's errors."""
        return self.attempts()[-1].stderr

    def attempts(self) -> list[Attempt]:
        """Every attempt so far, the latest last."""
        return views.attempts(self._client._journal, self._row())

    def status(self) -> Status:
        """Where the job stands. It is cheap: the loop takes a step only when one is due."""
        self._client._step_if_due()
        return views.status(self._client._journal, self._row())

    def wait(self, timeout: float | None = None) -> ExitInfo:
        """Return once the state is certain. Raises `TimeoutError` after `timeout` seconds."""
        if not (info := self._client._journal.value("SELECT info FROM jobs WHERE pk = ?", self._pk)):
            return self._client.wait([self], timeout)[0]
        return decode_info(info)

    def exit_info(self) -> ExitInfo | None:
        """How the job ended, with usage from accounting. `None` while it is open."""
        if not self.status().state.ended:
            return None
        self._client._accountant.complete([self._pk])
        return decode_info(self._row()["info"])

    def cancel(self) -> None:
        """See `Client.cancel`."""
        self._client.cancel([self])

    def hold(self) -> None:
        """Keep the job from starting. One that has started is left alone."""
        control.hold(self._client._loop, [self._pk])

    def release(self) -> None:
        """Undo a hold."""
        control.release(self._client._loop, [self._pk])

    def signal(self, signal: int | str) -> None:
        """Send a signal, such as `"USR1"` or `signal.SIGTERM`, to the running job's program."""
        control.signal(self._client._loop, self._pk, fields.signal_name(signal))

    def set_priority(self, priority: int) -> None:
        """Change the priority. Higher starts sooner."""
        control.prioritise(self._client._loop, self._pk, fields.CHECKS["priority"](priority, "priority"))
