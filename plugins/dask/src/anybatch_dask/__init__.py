"""A Dask cluster whose workers are jobs on any anybatch backend."""

from anybatch_dask.cluster import Cluster
from anybatch_dask.failure import WorkersFailedError

__all__ = ["Cluster", "WorkersFailedError"]
