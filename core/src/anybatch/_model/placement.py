"""Where a job goes. A policy chooses that by the job's size, and so chooses anew when the size changes."""

from collections.abc import Mapping
from typing import Any

PLACEMENT = ("queue", "native")

BEFORE_POLICIES = "before_policies"
"""Stored with a job's fields: for those of `PLACEMENT` that a policy changed, the earlier value or `None`."""


def without_policies(job: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The job, placed as its user asked. `stored` are its fields in the journal."""
    before = {**stored.get(BEFORE_POLICIES, {}), BEFORE_POLICIES: None}
    return {name: value for name, value in {**job, **before}.items() if value is not None}
