"""The Slurm backend for anybatch."""

from anybatch_slurm.backend import Slurm

__all__ = ["Slurm"]
