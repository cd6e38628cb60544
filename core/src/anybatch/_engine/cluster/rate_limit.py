"""When the scheduler may be polled again: a token bucket. Pure.

Every poll takes a token. The bucket holds 8 and gains 1.2 in each poll interval, so ten intervals
never see more than 20 polls. Each function that returns a `Bucket` is named for the event that it counts.
"""

import math
from dataclasses import dataclass, replace

CAPACITY = 8.0
REFILL_PER_INTERVAL = 1.2

# Tokens that the bucket must hold for a poll ahead of time. The rest stay for more urgent ones.
_NEEDED_FOR_VERDICT = 1.0
_NEEDED_FOR_STATUS = 3.0
_NEEDED_AFTER_SUBMIT = 6.0

_SECONDS_TO_NOTICE = 0.7  # that a scheduler takes to see that a job's script has ended
_SECONDS_BETWEEN_STATUSES = 1.0
_SHORT_PART = 4  # no short wait is longer than this part of the interval
_FIRST_LOOK_PART = 12  # the first poll after a submit comes after this part of the interval
_BACK_OFF = 3


@dataclass(frozen=True, slots=True)
class Bucket:
    """Times are seconds on one clock. The journal stores the fields in this order."""

    last_poll: float = 0.0
    tokens: float = CAPACITY  # left after that poll
    wanted_at: float | None = None  # a poll ahead of time
    next_gap: float = 0.0  # the one after that, if it is needed, comes this much later
    urgent: bool = False  # a verdict waits for it, so it may take the last token


def _tokens(bucket: Bucket, now: float, interval: float) -> float:
    elapsed = max(0.0, now - bucket.last_poll)
    return min(CAPACITY, bucket.tokens + elapsed * REFILL_PER_INTERVAL / interval)


def _time_of_holding(bucket: Bucket, tokens: float, interval: float) -> float:
    return bucket.last_poll + max(0.0, tokens - bucket.tokens) * interval / REFILL_PER_INTERVAL


def next_poll(bucket: Bucket, now: float, interval: float) -> float:
    """The time of the next poll."""
    if bucket.last_poll > now + interval:  # the clock was set back
        return now
    regular = bucket.last_poll + interval
    if bucket.wanted_at is None:
        return regular
    needed = _NEEDED_FOR_VERDICT if bucket.urgent else _NEEDED_AFTER_SUBMIT
    return min(regular, max(bucket.wanted_at, _time_of_holding(bucket, needed, interval)))


def seconds_to_next_token(bucket: Bucket, now: float, interval: float) -> float:
    """It is 0 if the bucket has one."""
    return max(0.0, 1 - _tokens(bucket, now, interval)) * interval / REFILL_PER_INTERVAL


def allows_status(bucket: Bucket, now: float, interval: float) -> bool:
    """Whether a person's question may start a poll now."""
    rested = now - bucket.last_poll >= min(_SECONDS_BETWEEN_STATUSES, interval / _SHORT_PART)
    return rested and _tokens(bucket, now, interval) >= _NEEDED_FOR_STATUS


def poll_requested(bucket: Bucket, now: float, interval: float) -> Bucket:
    """A verdict waits for the scheduler: ask soon, once it has had a moment to notice."""
    gap = min(_SECONDS_TO_NOTICE, interval / _SHORT_PART)
    wanted_at = now + gap
    if bucket.urgent and bucket.wanted_at:
        wanted_at = min(bucket.wanted_at, wanted_at)
    return replace(bucket, wanted_at=wanted_at, next_gap=gap * _BACK_OFF, urgent=True)


def jobs_submitted(bucket: Bucket, now: float, interval: float) -> Bucket:
    """New jobs are out: look soon for why they wait, if tokens are plenty, and then back off."""
    if bucket.last_poll + interval < now:  # after a pause, the next regular poll is one interval from now
        bucket = replace(bucket, last_poll=now, tokens=_tokens(bucket, now, interval))
    if bucket.urgent:
        return bucket
    wanted_at = min(bucket.wanted_at or math.inf, now + interval / _FIRST_LOOK_PART)
    return replace(bucket, wanted_at=wanted_at, next_gap=interval / _SHORT_PART)


def poll_started(bucket: Bucket, now: float, interval: float) -> Bucket:
    """A poll takes its token."""
    return Bucket(
        last_poll=now, tokens=max(0.0, _tokens(bucket, now, interval) - 1), next_gap=bucket.next_gap
    )


def poll_finished(
    bucket: Bucket, now: float, interval: float, *, verdict_waits: bool, grace_ends: float | None
) -> Bucket:
    """A poll is over. `grace_ends` is when the next job's grace period does."""
    if bucket.urgent:  # another was requested meanwhile
        return bucket
    gap = bucket.next_gap or interval
    wanted_at = now + gap if gap < interval else None
    if grace_ends is not None:
        wanted_at = min(wanted_at, grace_ends) if verdict_waits and wanted_at else grace_ends
    urgent = verdict_waits or grace_ends is not None
    return replace(bucket, wanted_at=wanted_at, next_gap=min(interval, gap * _BACK_OFF), urgent=urgent)
