"""The anybatch backend for PBS Pro, OpenPBS and Torque."""

from anybatch_pbs._backend import PBS

__all__ = ["PBS"]
