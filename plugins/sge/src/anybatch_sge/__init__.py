"""The Grid Engine backend for anybatch."""

from anybatch_sge._backend import GridEngine

__all__ = ["GridEngine"]
