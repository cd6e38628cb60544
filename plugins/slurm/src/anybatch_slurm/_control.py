"""Cancels and changes jobs. Ids are reused, so the queue is listed first, to see which are still ours."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from anybatch import Action, Handle, Shell, State
from anybatch_slurm import _errors, _ids, _rows, _status
from anybatch_slurm._commands import Commands
from anybatch_slurm._rows import Row

_WAITING = (State.PENDING, State.HELD)
_STARTED = (State.RUNNING, State.SUSPENDED)


def cancel(commands: Commands, handles: Sequence[Handle]) -> None:
    """Cancel those of the jobs that have not ended."""
    # Slurm 26.05 can lose a scancel that meets a job's launch: the job leaves the queue and runs on. The core
    # has taken back the claim of a job that had not started, so its script runs nothing.
    queue = _status.list_jobs(commands, handles, strict=False)
    for ids in _targets(queue, handles, _WAITING + _STARTED):
        _change(commands, "scancel", *ids)


def control(commands: Commands, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
    """Do this to those of the jobs whose state allows it."""
    queue = _status.list_jobs(commands, handles, strict=False)

    def scontrol(subcommand: str, state: State) -> None:
        for ids in _targets(queue, handles, [state]):
            _change(commands, "scontrol", subcommand, ",".join(ids))

    if action == "hold":
        scontrol("uhold", State.PENDING)
    elif action == "release":
        scontrol("release", State.HELD)
    elif action == "signal":
        for ids in _targets(queue, handles, _STARTED):
            _change(commands, "scancel", "--batch", f"--signal={value}", *ids)
    elif action == "priority":
        for ids in _targets(queue, handles, _WAITING):
            _change(commands, "scontrol", "update", f"JobId={','.join(ids)}", f"Nice={-int(value or 0)}")
        # A new nice value leaves a held job beyond the reach of `release`, until it is held again.
        scontrol("uhold", State.HELD)


def _targets(queue: list[Row], handles: Sequence[Handle], states: Collection[State]) -> Iterator[list[str]]:
    """Name those of the jobs that are in these states, in few words. Each list fits one command line."""
    live_count: Counter[str] = Counter()
    chosen = []
    for row in queue:
        # A job that would never start is reported as failed, but to Slurm it is still pending.
        state = State.PENDING if row.status.parked else row.status.state
        if not state.ended:
            task_count = sum(len(span) for span in row.tasks)
            live_count[row.job] += max(task_count, 1)
        if state in states:
            chosen.append(row)

    words = []
    for (job, _token), tasks in _ids.by_job(_rows.by_handle(chosen, handles)).items():
        indices = [task for task in tasks if task is not None]
        if 0 < len(indices) < live_count[job]:
            words += _ids.format_tasks(job, indices)
        else:  # a plain job, or all that is left of an array
            words.append(job)
    return Shell.chunks(words)


def _change(commands: Commands, program: str, *words: str) -> None:
    if error := _errors.change_error(commands.run(program, *words)):
        raise error
