"""When the scheduler may be asked again. Pure: the journal keeps the value for all of a user's clients.

Every round takes a token. The bucket holds 8 and gains 1.2 in each poll interval, so ten intervals
never see more than 20 rounds.
"""

import math
from dataclasses import dataclass, replace

BURST = 8.0
REFILL = 1.2
_SPARE_FOR_STATUS = 3.0
_SPARE_AFTER_SUBMIT = 6.0


@dataclass(frozen=True, slots=True)
class Pace:
    """Times are seconds since the epoch."""

    last: float = 0.0  # the last round
    tokens: float = BURST  # left after it
    wanted: float | None = None  # a round is wanted at this time
    gap: float = 0.0  # the one after that, if it is needed, this much later
    urgent: bool = False  # a verdict waits for it, so it may take the last token


def _tokens(pace: Pace, now: float, interval: float) -> float:
    return min(BURST, pace.tokens + max(0.0, now - pace.last) * REFILL / interval)


def _when_holding(pace: Pace, count: float, interval: float) -> float:
    return pace.last + max(0.0, count - pace.tokens) * interval / REFILL


def due(pace: Pace, now: float, interval: float) -> float:
    """The time of the next round."""
    if pace.last > now + interval:  # the clock was set back
        return now
    early = math.inf
    if pace.wanted is not None:
        early = max(pace.wanted, _when_holding(pace, 1 if pace.urgent else _SPARE_AFTER_SUBMIT, interval))
    return min(pace.last + interval, early)


def rest(pace: Pace, now: float, interval: float) -> float:
    """Seconds until the bucket has a token."""
    return max(0.0, 1 - _tokens(pace, now, interval)) * interval / REFILL


def allows_status(pace: Pace, now: float, interval: float) -> bool:
    """Whether a person's question may start a round now. Some tokens stay for verdicts."""
    return _tokens(pace, now, interval) >= _SPARE_FOR_STATUS and now - pace.last >= min(1.0, interval / 4)


def urged(pace: Pace, now: float, interval: float) -> Pace:
    """A verdict waits for the scheduler: ask soon, once it has had a moment to notice."""
    gap = min(0.7, interval / 4)
    wanted = min(pace.wanted, now + gap) if pace.urgent and pace.wanted else now + gap
    return replace(pace, wanted=wanted, gap=gap * 3, urgent=True)


def submitted(pace: Pace, now: float, interval: float) -> Pace:
    """New jobs are out: look soon for why they wait, if tokens are plenty, and then back off."""
    if pace.last + interval < now:  # after a pause, the next regular round is one interval from now
        pace = replace(pace, last=now, tokens=_tokens(pace, now, interval))
    if pace.urgent:
        return pace
    return replace(pace, wanted=min(pace.wanted or math.inf, now + interval / 12), gap=interval / 4)


def spent(pace: Pace, now: float, interval: float) -> Pace:
    """A round starts."""
    return Pace(now, max(0.0, _tokens(pace, now, interval) - 1), None, pace.gap)


def answered(pace: Pace, now: float, interval: float, *, chasing: bool, deadline: float | None) -> Pace:
    """A round is over. `chasing`: a verdict still waits. `deadline`: a grace period ends then."""
    if pace.urgent:  # urged again meanwhile
        return pace
    gap = pace.gap or interval
    wanted = now + gap if gap < interval else None
    if deadline is not None:
        wanted = min(wanted or deadline, deadline) if chasing else deadline
    return replace(pace, wanted=wanted, gap=min(interval, gap * 3), urgent=chasing or deadline is not None)
