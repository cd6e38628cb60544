"""`anybatch farm`: its options, and what it shows while the jobs run."""

from anybatch_farm._cli.command import farm

__all__ = ["farm"]
