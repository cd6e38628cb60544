"""Gives all the calls of an executor again, from any process."""

import functools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from anybatch import Client, Job, SpecError
from anybatch_futures import _captions, _rank_results, results
from anybatch_futures._node import files
from anybatch_futures._packing import CALLS_SUFFIX, LABEL_PREFIX, RESULT_SUFFIX, split_key
from anybatch_futures._unpickling import Reader
from anybatch_futures.results import JobError, Outcome


class Call:
    """One call of a sweep, and what came of it.

    Attributes:
        name: The name of its job.
        value: What it returned, or `None` if it has an `error`.
        error: What its future would raise, or `None`.
        job: The latest try of its job, unless there is none.
    """

    def __init__(self, name: str, arguments: Callable[[], Any], outcome: Outcome, job: Job | None) -> None:
        self.name = name
        self.value: Any = outcome.value
        self.error = outcome.error
        self.job = job
        self._load_arguments = arguments

    @functools.cached_property
    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """They are loaded late, so that results can be read where an argument's package is missing."""
        try:
            args, kwargs = self._load_arguments()
        except Exception as cause:
            raise pickle.UnpicklingError(
                f"the call's arguments cannot be unpickled here: {cause!r}"
            ) from cause
        return args, kwargs

    @property
    def args(self) -> tuple[Any, ...]:
        """Its positional arguments, first those that a `functools.partial` binds."""
        return self._arguments[0]

    @property
    def kwargs(self) -> dict[str, Any]:
        """Its keyword arguments."""
        return self._arguments[1]

    def result(self) -> Any:
        """Return the value, or raise the error."""
        return Outcome(self.value, self.error).unwrap()

    def __repr__(self) -> str:
        try:
            call = _captions.of_call(self.name, self.args, self.kwargs)
        except pickle.UnpicklingError:
            call = f"{self.name}(...)"
        if self.error is None:
            return f"<{call} returned {_captions.of_value(self.value)}>"
        return f"<{call} raised {type(self.error).__name__}>"


def sweep(id: str = "last", client: Client | None = None, timeout: float | None = None) -> list[Call]:
    """Wait for the calls of an executor, from any process, and return them in the order of their submits.

    A call that was retried gives its latest try.

    Args:
        id: The jobs' name, which is the function's unless the executor has a `name`: it gives the calls
            of that name, in the latest executor that has any. The id of one of them, or of a group,
            gives the same of their executor. `Executor.id` gives all of its calls.
        client: The default is `Client()`.
        timeout: Raise `TimeoutError` if a job is still open after so many seconds.
    """
    client = client or Client()
    label, names = _find(client, id)
    watch = client.watch()
    watch.keep(label)  # from `clean`
    jobs = _latest_tries(client, label, names)
    if not jobs:
        raise SpecError(f"the executor {id} has no jobs: it submitted none, or `anybatch clean` removed them")
    client.wait(jobs.values(), timeout)
    root = results.result_path(next(iter(jobs.values()))).parent.parent
    calls_files = {int(path.stem): path for path in root.glob(f"*/*{CALLS_SUFFIX}")}
    if missing := jobs.keys() - calls_files.keys():
        raise SpecError(f"the arguments of job {jobs[min(missing)].id} were deleted from the spool {root}")
    reader = Reader()
    calls = []
    for number, path in sorted(calls_files.items()):
        name, program, all_arguments = files.load(path)
        if number in jobs or names is None or name in names:
            job = jobs.get(number)
            outcomes = _outcomes(job, path.with_suffix(RESULT_SUFFIX), len(all_arguments), reader)
            for pickled, outcome in zip(all_arguments, outcomes, strict=True):
                arguments = functools.partial(reader.arguments, pickled, path, root / program)
                calls.append(Call(name, arguments, outcome, job))
    return calls


def _find(client: Client, id: str) -> tuple[str, set[str] | None]:
    """The label of the executor, and the names of the jobs that are meant, unless all are."""
    if isinstance(id, str) and id.startswith(LABEL_PREFIX):
        return id, None
    names_by_label: dict[str, set[str]] = {}
    for snapshot in client.snapshots(client.jobs(id)):
        if found := split_key(snapshot.key):
            label = found[0]
            names_by_label[label] = names_by_label.pop(label, set()) | {snapshot.name}  # the latest goes last
    if not names_by_label:
        raise SpecError(
            f"{id} was not made by an Executor, or by one of release 0.1, for which there is `result`"
        )
    return names_by_label.popitem()


def _latest_tries(client: Client, label: str, names: set[str] | None) -> dict[int, Job]:
    """By their numbers in the executor. A retry has the key of the job that it replaces, and comes later."""
    by_id = {job.id: job for job in client.jobs(label=label)}
    latest = {}
    for snapshot in client.snapshots(by_id.values()):
        found = split_key(snapshot.key)
        if found and (
            names is None or snapshot.name in names or found[1] in latest
        ):  # a retry may be renamed
            latest[found[1]] = by_id[snapshot.id]
    return latest


def _outcomes(job: Job | None, result_file: Path, count: int, reader: Reader) -> list[Outcome]:
    """`clean` can remove some of an executor's jobs. Their files stay until the last is gone."""
    if job is not None:
        try:
            return results.read_outcomes(job, job.wait(), reader)
        except JobError as error:
            return [Outcome(error=error)] * count
    if result_file.exists():
        return results.unpickle_outcomes(files.load(result_file)[1], result_file, reader)
    if stored := _rank_results.latest(result_file):
        return [results.join_ranks(stored, result_file, reader)]
    reason = "the call has no result and no job: that was refused, or removed by `anybatch clean`"
    return [Outcome(error=SpecError(reason))] * count
