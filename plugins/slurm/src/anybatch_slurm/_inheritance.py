"""What Slurm gives a job's script."""

from collections.abc import Mapping

from anybatch import Inheritance

_LIMITS = ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK")
# sbatch sets these for the launchers of MPI, unless the user has.
_MPI_DEFAULTS = ("*HYDRA_*", "*_MCA_plm_slurm_args")


def describe(settings: Mapping[str, str], *, remote: bool) -> Inheritance:
    """Return what a cluster with these settings does. Behind a prefix, sbatch copies the far side's login."""
    return Inheritance(
        copies_variables=False,  # see _environment.py
        default_variables=("*",) if remote else _MPI_DEFAULTS,
        passes_limits=() if remote else _passed_limits(settings),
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


def _passed_limits(settings: Mapping[str, str]) -> tuple[str, ...]:
    def named(key: str, default: str) -> set[str]:
        names = {name.removeprefix("RLIMIT_") for name in settings.get(key, default).upper().split(",")}
        return set(_LIMITS) if "ALL" in names else names.intersection(_LIMITS)

    if settings.get("propagateresourcelimitsexcept", "(null)") != "(null)":  # how scontrol shows none
        return tuple(sorted(set(_LIMITS) - named("propagateresourcelimitsexcept", "")))
    return tuple(sorted(named("propagateresourcelimits", "ALL")))
