"""The anybatch backend for IBM LSF, Volclava and OpenLava."""

from anybatch_lsf._backend import LSF

__all__ = ["LSF"]
