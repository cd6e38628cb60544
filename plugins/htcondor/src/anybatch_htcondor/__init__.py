"""The HTCondor backend of anybatch, with or without a shared file system."""

from anybatch_htcondor._backend import HTCondor

__all__ = ["HTCondor"]
