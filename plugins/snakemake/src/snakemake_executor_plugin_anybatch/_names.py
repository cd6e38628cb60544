"""How anybatch's commands show a Snakemake job. A group job has several rules, each with its wildcards."""

import shlex
from typing import Any

from anybatch import Caption

_LONGEST = 200
_BETWEEN = "; "


def name(job: Any) -> str:
    return "+".join(sorted(job.rules))[:_LONGEST]


def key(job: Any) -> str:
    """Such as `align sample=S17`. It is the same in every run."""
    parts = (
        shlex.join([rule, *(f"{wildcard}={value}" for wildcard, value in wildcards.items())])
        for rule, wildcards in job.get_target_spec()
    )
    return _BETWEEN.join(sorted(parts))


def targets(key: str) -> list[str]:
    """The keys that a group's jobs would have by themselves."""
    return key.split(_BETWEEN)


def caption(job: Any) -> Caption:
    """With its tag, `align.S17` stands for the job."""
    values = [str(value) for _, wildcards in job.get_target_spec() for value in wildcards.values()]
    tag = ",".join(sorted(set(values)) if job.is_group() else values)
    return Caption(tag=tag[:_LONGEST] or None, command=f"rule {key(job)}")
