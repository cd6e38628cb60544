"""A Dask cluster whose workers are jobs on any anybatch backend.

`_cluster` is what users see. It starts Dask's `_scheduler`, and a `_scaler` that keeps the `_worker_jobs` at
their target by submitting copies of one `_job_spec`.
"""

from anybatch_dask._cluster import Cluster
from anybatch_dask._failure import WorkersFailedError

__all__ = ["Cluster", "WorkersFailedError"]
