"""One job's attributes, and the plain facts that follow from them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from anybatch import State

MOVED = "M"  # to another server, where it may well be running
# By job_state.
NOT_ENDED_STATES = {
    "Q": State.PENDING,
    "H": State.PENDING,  # for a dependency or a throttle, unless Hold_Types says otherwise
    "W": State.PENDING,
    "T": State.PENDING,
    MOVED: State.PENDING,
    "R": State.RUNNING,
    "B": State.RUNNING,
    "E": State.RUNNING,
    "S": State.SUSPENDED,
    "U": State.SUSPENDED,
}
_ENDED_STATES = frozenset("FXC")

# Pro's substates.
SUBSTATE_DELETED = "91"
SUBSTATE_FINISHED = "92"
SUBSTATE_FAILED = "93"

# The letters of Hold_Types.
MANUAL_HOLDS = frozenset("uop")  # by the user, an operator, or for a bad password
SYSTEM_HOLD = "s"
THROTTLE_HOLD = "l"  # Torque: for the array's limit on running elements
NEW_ARRAY_HOLD = "a"  # Torque: until it has made all of the array's elements

# The start of each id in a list. An escaped colon comes before a server's port, and separates nothing.
_LISTED_ID = re.compile(r"(?:^|(?<!\\):)([0-9][^:@\\]*)")


@dataclass(frozen=True, slots=True)
class Job:
    """One job as `qstat` lists it. `job["name"]` gives an attribute, or `""` if it has none.

    Attributes:
        id: Its id.
        attributes: Its own attributes.
        array: Those of its array, if it is an element and the dialect is Pro.
    """

    id: str
    attributes: Mapping[str, str]
    array: Mapping[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> str:
        return self.attributes.get(name, "")

    def has_token(self, token: str) -> bool:
        """Whether its name has the token, or had it before a `qalter -N`."""
        if token in self["job_name"]:
            return True
        # Torque's name, and Pro's, which a running element has only on its array.
        arguments = self["submit_args"] or self["submit_arguments"] or self.array.get("submit_arguments", "")
        return bool(re.search(rf" -N (\w+-)?{re.escape(token)}", f" {arguments}"))

    @property
    def ended(self) -> bool:
        if self["job_state"] == MOVED:
            return self["substate"] == SUBSTATE_FINISHED
        return self["job_state"] in _ENDED_STATES

    @property
    def waiting(self) -> bool:
        return NOT_ENDED_STATES.get(self["job_state"]) is State.PENDING

    @property
    def holds(self) -> set[str]:
        """The letters of its own holds and of its array's."""
        return set(self["hold_types"] + self.array.get("hold_types", ""))

    @property
    def awaited_parents(self) -> list[str]:
        """The ids of the jobs for which PBS is holding this one."""
        if not self.waiting or SYSTEM_HOLD not in self.holds:
            return []
        parents = []
        for clause in (self.array.get("depend") or self["depend"]).split(","):
            kind, _, job_ids = clause.partition(":")
            if kind.startswith("after"):
                parents += _LISTED_ID.findall(job_ids)
        return parents
