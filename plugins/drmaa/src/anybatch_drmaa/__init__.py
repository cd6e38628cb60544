"""The DRMAA 1 backend for anybatch."""

from anybatch_drmaa._backend import Drmaa

__all__ = ["Drmaa"]
