"""The book-keeping of worker jobs: which count, which go, and how many to add. It does no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field

PROVEN_SECONDS = 60.0
"""A job whose workers served this long shows that workers can live here."""


@dataclass(eq=False)
class Member:
    """One open job. Times are those of a monotonic clock."""

    id: str
    strikes: int = 0  # the roster's, when it was submitted
    started: float | None = None
    joined: float | None = None  # when its first worker connected
    seen: float | None = None  # when it last had one
    proven: bool = False
    leaving: bool = False


@dataclass
class Roster:
    """Open jobs, and the count of deaths in a row.

    Jobs that were submitted together and die are one strike, so the loss of a node or of a whole array
    does not use up `replacements`. Only the death of a replacement is a further strike.
    """

    replacements: int
    target: int = 0
    strikes: int = 0
    probing: bool = False  # the last job to die never had a worker
    members: dict[str, Member] = field(default_factory=dict)

    @property
    def staying(self) -> list[Member]:
        """The jobs that count towards the target, whether they run or wait."""
        return [member for member in self.members.values() if not member.leaving]

    @property
    def exhausted(self) -> bool:
        return self.strikes > self.replacements

    def add(self, id: str) -> None:
        self.members[id] = Member(id, self.strikes)

    def forgive(self) -> None:
        self.strikes, self.probing = 0, False
        for member in self.members.values():
            member.strikes = 0

    def saw(self, member: Member, now: float) -> None:
        """This job has a worker connected."""
        member.seen = now
        if member.started is None:
            member.started = now
        if member.joined is None:
            member.joined, self.probing = now, False
        if not member.proven and now - member.joined >= PROVEN_SECONDS:
            member.proven = True
            if member.strikes == self.strikes:
                self.forgive()

    def expired(self, member: Member) -> None:
        """This job has served until near its time limit."""
        member.leaving = True
        self.forgive()

    def died(self, member: Member) -> None:
        """This job went without being asked to."""
        member.leaving = True
        self.probing = member.joined is None
        if not member.proven:
            self.strikes = max(self.strikes, member.strikes + 1)

    def shortfall(self) -> int:
        """How many jobs to submit now. While no job gets as far as a worker, one at a time is tried."""
        staying = self.staying
        if self.exhausted:
            return 0
        doubtful = self.probing and all(member.joined is None for member in staying)
        return max(0, (min(1, self.target) if doubtful else self.target) - len(staying))

    def surplus(self, load: Mapping[str, tuple[int, int]]) -> list[Member]:
        """The jobs above the target: pending ones first, then by `load`, their tasks and bytes."""
        newest_first = self.staying[::-1]
        newest_first.sort(key=lambda m: (m.id in load, m.started is not None, load.get(m.id, (0, 0))))
        return newest_first[: max(0, len(newest_first) - self.target)]
