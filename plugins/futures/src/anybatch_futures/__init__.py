"""A `concurrent.futures.Executor` whose calls are jobs on any anybatch backend."""

from anybatch_futures.executor import Executor
from anybatch_futures.future import JobFuture
from anybatch_futures.results import JobError, result

__all__ = ["Executor", "JobError", "JobFuture", "result"]
