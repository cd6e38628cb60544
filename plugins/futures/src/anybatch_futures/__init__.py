"""A `concurrent.futures.Executor` whose calls are jobs on any anybatch backend.

Import from this package alone. `executor` and `results` have no underscore only because pickles in the spool
name them: a queued call may use `Executor` or `result`, and a stored result may be a `JobError`.
"""

from anybatch_futures._future import JobFuture
from anybatch_futures._sweep import Call, sweep
from anybatch_futures.executor import Executor
from anybatch_futures.results import JobError, result

__all__ = ["Call", "Executor", "JobError", "JobFuture", "result", "sweep"]
