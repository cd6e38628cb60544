"""Writes the three kinds of file that make a batch's script: the stub, the run file and the part files.

The code is in runner/. This module adds only data to it: assignments, calls and the labels of a `case`.
So a queued job keeps the code that it was sent with, whatever is installed later.

the stub      `Batch.script`, which the scheduler gets. It finds the element's number, and reads the run file
run           the batch's inputs, and then the runner's code. It reads one part file
SHARD/partK   for each job of up to 16 elements, a call of `_ab_run_job` with its inputs
"""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from anybatch._model.values import Capabilities
from anybatch._spool import bash
from anybatch._spool.environment import EnvironmentInputs
from anybatch._spool.inputs import BatchInputs, JobInputs, JobOptions, StubInputs

_SHEBANG = "#!/bin/bash -p"  # -p: read no BASH_ENV, and import no functions

_FOR_SCRIPTS = ("script.sh", "directives.sh")

# Each element parses all of its part file, and the client writes each file. These strike the balance.
_PART_BYTES = 16_384
_PART_ELEMENTS = 16


@dataclass(slots=True)
class JobCall:
    """One call of `_ab_run_job`: its arguments, and the options to set before it."""

    inputs: JobInputs
    options: JobOptions
    words: Sequence[str]


def stub(
    folder: Path,
    size: int,
    capabilities: Capabilities,
    indices: Sequence[range] = (),
    *,
    as_lane: bool = False,
) -> str:
    """The script that the scheduler gets. It holds no user text but the spool's path, in hex."""
    ranges = indices or [range(capabilities.first_index, capabilities.first_index + size)]
    inputs = StubInputs(
        index_variable=capabilities.index_variable if size > 1 else None,
        index_ranges=" ".join(f"{each.start} {each.step} {len(each)}" for each in ranges),
        folder=str(folder) if capabilities.shared_filesystem else None,
        as_lane=as_lane,
    )
    return f"{_SHEBANG}\n{bash.assignments(inputs, quote=bash.ascii_quote)}\n{bash.load('stub.sh')}"


def run_file(batch: BatchInputs, environment: EnvironmentInputs, *, has_scripts: bool) -> str:
    """What every element of a batch reads first."""
    code = "".join(map(bash.load, (*_FOR_SCRIPTS, "main.sh") if has_scripts else ("main.sh",)))
    return f"{bash.assignments(batch)}\n{bash.assignments(environment)}\n{code}"


def elements(calls: Iterable[JobCall], jobs_per_element: int) -> list[str]:
    """The text of each element: its jobs, in turn."""
    texts = [_job_text(call) for call in calls]
    starts = range(0, len(texts), jobs_per_element)
    return ["".join(texts[start : start + jobs_per_element]) for start in starts]


def _job_text(call: JobCall) -> str:
    text = f"_ab_run_job {bash.arguments(call.inputs)} {shlex.join(call.words)}\n"
    if not call.options.has_options:
        return text
    return f"{bash.assignments(call.options, skip_empty=True)}\n{text}_ab_reset_options\n"


def elements_per_part(texts: Sequence[str]) -> int:
    """How many elements share a part file, so that each reads its own text and at most 16 KiB besides."""
    longest = max(len(text) for text in texts)
    return max(1, min(_PART_ELEMENTS, _PART_BYTES // longest))


def part_file(texts: Sequence[str], first_element: int) -> str:
    """A file with the texts of consecutive elements. Each runs its own, and any other element fails."""
    cases = [f"{element})\n{text}true;;\n" for element, text in enumerate(texts, first_element)]
    return f"case $_ab_element in\n{''.join(cases)}*) false;;\nesac\n"
