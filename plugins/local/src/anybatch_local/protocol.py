"""What a client and the supervisor say to each other: one JSON request and one JSON reply a connection."""

from typing import NamedTuple, TypedDict

SOCKET = "socket"
LOG = "supervisor.log"
INDEX_VARIABLE = "ANYBATCH_LOCAL_INDEX"
MARK_VARIABLE = "ANYBATCH_LOCAL_MARK"
MAX_ARRAY_SIZE = 100_000

# A launcher's words: a new supervisor listens, or another holds the lock.
STARTED, TAKEN = "started", "taken"
WATCH_VARIABLE = "ANYBATCH_LOCAL_WATCH"  # if set, the launcher stays to see whether the supervisor lives

# The size of this file counts against supervisors that died young, one after the other. Somebody may have
# had a reason to kill one, and the next carries on, so that is one strike. A crash is likely to recur.
STRIKES = "strikes"
CRASH_STRIKES = 8
MOST_STRIKES = 24

# Where an element stands, in one byte, so that a whole array travels as one string.
READY, BLOCKED, HELD, RUNNING, SUSPENDED, ENDED = b"qdhrse"


class Limits(TypedDict):
    """The queue's settings. Those of the latest submission hold."""

    cpus: int
    memory: int
    kill_wait: float
    affinity: list[int]


class Submission(TypedDict):
    """A batch. Paths are their bytes read as Latin-1, since the two sides may differ in locale."""

    token: str
    script: str
    size: int
    bash: str
    log: str
    umask: int
    cpus: int
    memory: int  # 0: nothing is reserved and nothing enforced
    seconds: float | None
    priority: int
    max_running: int | None
    after: list[tuple[str, int]]
    paired: bool


class Result(NamedTuple):
    """How an element ended. `state` is a value of `anybatch.State`, and a negative `code` is a signal."""

    state: str
    reason: str | None = None
    code: int | None = None
    started: float | None = None
    ended: float | None = None
    wall_seconds: float | None = None
    cpu_seconds: float | None = None
    max_rss_bytes: int | None = None


class Refused(Exception):
    """The supervisor understood the request and will not do it."""
