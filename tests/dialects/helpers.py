"""Reads a script with one backend's hook, and sums up the answer."""

from anybatch import Script
from anybatch.testing import ReplayShell
from anybatch_lsf import LSF
from anybatch_pbs import PBS
from anybatch_sge import GridEngine

BACKENDS = {"#$": GridEngine, "#PBS": PBS, "#BSUB": LSF}
MIB, GIB = 1024**2, 1024**3


def read_text(marker, text, options=None, **how):
    """The shell has no answers, so a reader that ran a command would fail."""
    how = {"folder": "/submit", "environment": {"HOME": "/home/ada", "USER": "ada", "SET": "yes"}} | how
    return BACKENDS[marker](ReplayShell([]), **options or {}).read_script(Script(text, **how))


def read(marker, lines, options=None, **how):
    """`lines` are directives without their marker, joined by ` | `."""
    text = "".join(f"{marker} {line}\n" for line in lines.split(" | "))
    return read_text(marker, f"#!/bin/bash\n{text}work\n", options, **how)


def at_home(reading):
    """The fields and the native words on the script's own scheduler."""
    fields = {name: value for each in reading.directives for name, value in each.fields.items()}
    return fields, " ".join(word for each in reading.directives for word in each.native)


def elsewhere(reading):
    """The fields on another scheduler, or else the lines that cannot be translated."""
    refused = [each.line for each in reading.directives if each.elsewhere is None and each.native]
    fields = {}
    for each in reading.directives:
        fields |= {**each.fields, **(each.elsewhere or {})}
    return refused or fields
