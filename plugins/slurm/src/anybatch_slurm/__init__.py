"""The Slurm backend for anybatch."""

from anybatch_slurm._backend import Slurm

__all__ = ["Slurm"]
