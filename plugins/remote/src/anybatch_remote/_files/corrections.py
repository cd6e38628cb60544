"""What the user has done to a farm's outputs on the laptop, which its next start has to see there."""

import os
import stat
from typing import NamedTuple

from anybatch_remote._files import ledger
from anybatch_remote._files.listing import Found
from anybatch_remote._files.plan import Plan
from anybatch_remote._wire.files import signature


class Corrections(NamedTuple):
    """Of the outputs that have been fetched.

    Attributes:
        edited: Those that are to be sent.
        fetched_as: The cluster's signature of each that was edited or deleted. A file that no longer has it
            is newer work, and is left alone.
    """

    edited: list[Found]
    fetched_as: dict[str, str]


def find(name: str, plan: Plan) -> Corrections:
    found = Corrections([], {})
    if not plan.lasting:
        return found
    with ledger.opened() as known:
        placed = known.placed(name)
    for path, far_state, state in placed:
        if not plan.is_left_out(path):  # it goes up as any input does
            continue
        if not os.path.exists(path):
            found.fetched_as[path] = far_state
        elif stat.S_ISREG((status := os.stat(path)).st_mode) and signature(os.lstat(path)) != state:
            found.edited.append(Found(path, path, status))
            found.fetched_as[path] = far_state
    return found
