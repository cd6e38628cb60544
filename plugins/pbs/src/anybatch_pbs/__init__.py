"""The anybatch backend for PBS Pro, OpenPBS and Torque."""

from anybatch_pbs.backend import PBS

__all__ = ["PBS"]
