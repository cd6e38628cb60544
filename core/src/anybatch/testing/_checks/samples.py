"""Folder names, commands and requests that checks of both kinds use."""

from datetime import timedelta
from typing import Any

from anybatch._model.units import MIB

AWKWARD_FOLDER = "a b&c,d%j'e"

# Six processes of 40 MB, since some schedulers limit each process and stop a job only for the sum.
# Each `tail` holds its input until the `sleep` ends. If one is killed, the whole script dies.
MEMORY_HOG = (
    "for n in 1 2 3 4 5 6; do { head -c 40000000 /dev/zero; sleep 150; } "
    "| { tail -c 40000000 >/dev/null || kill -KILL $$; } & done; wait"
)

# Two values of each resource. `ranks_per_node` is missing: a scheduler need not hear of it.
RESOURCE_VALUES: dict[str, tuple[Any, Any]] = {
    "cpus": (1, 2),
    "memory": (256 * MIB, 2048 * MIB),
    "disk": (256 * MIB, 2048 * MIB),
    "gpus": (1, 2),
    "gpu_type": ("alpha", "beta"),
    "nodes": (2, 3),
    "hosts": (("alpha",), ("beta",)),
    "time": (timedelta(minutes=2), timedelta(minutes=4)),
    "queue": ("alpha", "beta"),
    "account": ("alpha", "beta"),
    "priority": (-10, -20),
}


def request_for(name: str, value: Any) -> dict[str, Any]:
    """The fields that ask for one resource, with any other that it needs."""
    if name == "gpu_type":
        return {"gpus": 1, name: value}
    return {name: value}
