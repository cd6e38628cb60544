"""What the scheduler behind the library gives a job's script, as far as we know it."""

from anybatch import Inheritance
from anybatch_drmaa._site import Site

_GRID_ENGINE = Inheritance(
    copies_variables=False,
    id_variable="JOB_ID",
    folder_variable="SGE_O_WORKDIR",
    array_variables={
        "SGE_TASK_ID": "index",
        "SGE_TASK_FIRST": "first",
        "SGE_TASK_LAST": "last",
        "SGE_TASK_STEPSIZE": "step",
    },
    elements_share_id=True,
)
# slurm-drmaa sends the whole environment of its process. It sends no arrays for us.
_SLURM = Inheritance(
    id_variable="SLURM_JOB_ID",
    folder_variable="SLURM_SUBMIT_DIR",
    array_variables={
        "SLURM_ARRAY_TASK_ID": "index",
        "SLURM_ARRAY_TASK_MIN": "first",
        "SLURM_ARRAY_TASK_MAX": "last",
        "SLURM_ARRAY_TASK_STEP": "step",
        "SLURM_ARRAY_TASK_COUNT": "count",
        "SLURM_ARRAY_JOB_ID": "id",
    },
)


def describe(site: Site, index_variable: str | None) -> Inheritance:
    """Return what this site does. Of any other scheduler we know only the configured index."""
    if site.is_grid_engine:
        return _GRID_ENGINE
    if site.is_slurm:
        return _SLURM
    return Inheritance(array_variables={index_variable: "index"} if index_variable else None)
