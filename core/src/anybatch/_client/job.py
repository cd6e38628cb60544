"""One submitted job."""

from collections.abc import Iterable
from pathlib import Path

from anybatch._client import snapshots, waiting
from anybatch._client.context import Context
from anybatch._client.snapshots import Attempt
from anybatch._client.status import Statuses
from anybatch._engine import cancels, control
from anybatch._journal.rows import JobRow
from anybatch._model import fields
from anybatch._model.spec import JobSpec
from anybatch._model.values import ExitInfo, State, Status
from anybatch.errors import SpecError


class Job:
    """A job in the journal. `Client.submit` and `Client.get` make these; each call reads the journal."""

    __slots__ = ("_context", "_id", "_pk")

    def __init__(self, context: Context, pk: int, id: str) -> None:
        self._context = context
        self._pk = pk
        self._id = id

    def __repr__(self) -> str:
        return f"Job({self._id!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def _row(self) -> JobRow:
        row = self._context.journal.jobs.get(self._pk)
        if row is None:
            raise SpecError(f"the job {self._id} was removed by `anybatch clean`")
        if row.id != self._id:
            raise SpecError(f"the job {self._id} is not in the journal, which was replaced by an older copy")
        return row

    @property
    def id(self) -> str:
        """`k3f9x2`, or `k3f9x2.17` in a group."""
        return self._id

    @property
    def group(self) -> str:
        """The id of its group, which stands for all the jobs of that call."""
        return snapshots.group_id(self._id)

    @property
    def native_id(self) -> str | None:
        """The scheduler's id of the latest attempt, once there is one."""
        return self._row().native_id

    @property
    def spec(self) -> JobSpec:
        """The job as it was submitted, with the defaults filled in."""
        return snapshots.spec(self._context, self._row())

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
        return snapshots.attempts(self._context.journal, self._row())

    def status(self) -> Status:
        """Where the job stands. It is cheap: the loop takes a step only when one is due."""
        self._context.step_if_due()
        status = Statuses(self._context.journal).of(self._row())
        if status.state.ended:
            self._told(status.state)
        return status

    def _told(self, state: State) -> None:
        if state is State.SUCCEEDED:  # which spares a query
            self._context.in_use.told([self._pk])
        else:
            self._context.told([self._pk])

    def wait(self, timeout: float | None = None) -> ExitInfo:
        """Return once the state is certain. Raises `TimeoutError` after `timeout` seconds."""
        (known,) = self._context.journal.jobs.verdicts([self._pk])
        if known is None:
            return waiting.wait_for(self._context, [self._pk], timeout)[0]
        self._told(known.state)
        return known

    def exit_info(self) -> ExitInfo | None:
        """How the job ended, with usage from accounting. `None` while it is open."""
        if not self.status().state.ended:
            return None
        self._context.accountant.complete([self._pk])
        return self._row().exit_info()

    def cancel(self) -> None:
        """See `Client.cancel`."""
        cancels.cancel(self._context.journal, self._context.clusters, [self._pk])

    def hold(self) -> None:
        """Keep the job from starting. One that has started is left alone."""
        control.hold(self._context.loop, [self._row().pk])

    def release(self) -> None:
        """Undo a hold."""
        control.release(self._context.loop, [self._row().pk])

    def signal(self, signal: int | str) -> None:
        """Send a signal, such as `"USR1"` or `signal.SIGTERM`, to the running job's program."""
        control.send_signal(self._context.loop, self._row().pk, fields.signal_name(signal))

    def set_priority(self, priority: int) -> None:
        """Change the priority. Higher starts sooner."""
        checked = fields.CHECKS["priority"](priority, "priority")
        control.set_priority(self._context.loop, self._row().pk, checked)


def jobs_for(context: Context, pks: Iterable[int]) -> list[Job]:
    """The jobs with these keys in the order of submission, but for those that were cleaned away."""
    return [Job(context, pk, id) for pk, id in context.journal.jobs.ids(pks)]
