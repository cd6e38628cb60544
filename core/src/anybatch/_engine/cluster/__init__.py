"""One scheduler as this client reaches it. `Cluster` joins the parts, and `Clusters` loads each once."""

from anybatch._engine.cluster.cluster import Cluster
from anybatch._engine.cluster.registry import Clusters

__all__ = ["Cluster", "Clusters"]
