"""A script as one job or an array, as `Client.submit_script` and the commands take it."""

from collections.abc import Iterable
from typing import NamedTuple

from anybatch._client.job_scripts import dialects
from anybatch._client.job_scripts.reader import AS_WRITTEN, ScriptReader
from anybatch._engine.cluster import Cluster
from anybatch._model.spec import JobSpec
from anybatch.errors import SpecError


class Submission(NamedTuple):
    """What to submit. `indices` is `None` for a single job."""

    spec: JobSpec
    indices: list[int] | None
    max_running: int | None

    @property
    def specs(self) -> list[JobSpec]:
        return [self.spec] * (1 if self.indices is None else len(self.indices))

    def throttle_beside(self, workers: int | None, slots: int | None) -> int | None:
        """Its `max_running`, unless so few workers run no more than that anyway."""
        at_once = (
            workers * (slots or 1) if isinstance(workers, int) and isinstance(slots, int | None) else None
        )
        return None if at_once and self.max_running and at_once <= self.max_running else self.max_running


def plan(
    cluster: Cluster, spec: JobSpec, indices: Iterable[int] | None, max_running: int | None
) -> Submission:
    """The given indices replace the script's array, with its throttle. The program need not be a script."""
    given = None if indices is None else list(indices)
    if spec.directives is None and isinstance(spec.command, str):
        return Submission(spec, given, max_running)
    dialect = spec.directives or dialects.AUTO
    if not isinstance(dialect, str):
        raise SpecError('directives is "auto", "ignore" or the name of a backend')
    spec = spec.replace(directives={"dialect": dialect, "array": given is not None})
    _, script = ScriptReader(cluster, is_first_look=True).apply(vars(spec))
    if script is None:
        return Submission(spec.replace(directives=dialect), given, max_running)
    array: bool | str = given is not None
    if given is None and script.reading.indices is not None:
        array = AS_WRITTEN
        given, max_running = list(script.reading.indices), max_running or script.reading.max_running
    return Submission(spec.replace(directives={"dialect": dialect, "array": array}), given, max_running)
