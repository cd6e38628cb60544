"""What a client and the supervisor say to each other, and the files in their folder that both know.

A connection carries one JSON request, `[operation, arguments]`, and one JSON reply, `[outcome, value]`.
The operations are the `on_` methods of `Supervisor`. A supervisor may be older than its client, so what
travels must not change.
"""

import signal
from typing import NamedTuple, NotRequired, TypedDict

SOCKET_FILE = "socket"
LOG_FILE = "supervisor.log"
LOCK_FILE = "lock"

# A client on another host cannot use the socket. It leaves a file in this folder, with a JSON list of the
# elements to cancel. The supervisor renames the file as it acts on it, and deletes it when they have ended.
CANCELS_FOLDER = "cancels"
CANCEL_WANTED = ".wanted"
CANCEL_TAKEN = ".taken"
CANCELS_CHECK_SECONDS = 1.0

INDEX_VARIABLE = "ANYBATCH_LOCAL_INDEX"
MARK_VARIABLE = "ANYBATCH_LOCAL_MARK"  # a number that tells which job a process belongs to
GPU_VARIABLE = "CUDA_VISIBLE_DEVICES"
MAX_ARRAY_SIZE = 100_000

# The outcome in a reply. With the last two, the value is a message.
OK = "ok"
REFUSED = "refused"
FAILED = "failed"

# What a launcher prints if all is well: a new supervisor listens, or another one holds the lock.
STARTED = "started"
LOCK_TAKEN = "taken"
WATCH_VARIABLE = "ANYBATCH_LOCAL_WATCH"  # if set, the launcher stays to see whether the supervisor lives

# The size of this file counts the strikes against supervisors that died young, one after the other. Somebody
# may have had a reason to kill one, and the next carries on, so that is one strike. A crash tends to recur.
STRIKES_FILE = "strikes"
STRIKES_PER_CRASH = 8
MAX_STRIKES = 24

# An element's state is one byte, so that a whole array travels as one string.
READY = ord("q")
BLOCKED = ord("d")  # it waits for other jobs to end
HELD = ord("h")
RUNNING = ord("r")
SUSPENDED = ord("s")
ENDED = ord("e")


class Element(NamedTuple):
    """Names one job in a request. It matches only if the token and the number are of the same batch."""

    token: str
    batch_number: str
    position: int  # its index in the batch


class Limits(TypedDict):
    """The queue's settings. Those of the latest submission apply."""

    cpus: int
    memory: int
    kill_wait: float
    affinity: list[int]


class Submission(TypedDict):
    """A batch. Its paths, `bash` and `log`, come from `encode_path`."""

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
    after: list[tuple[str, int]]  # each parent's token and index
    paired: bool
    lane_script: NotRequired[str]
    gpus: NotRequired[int]
    devices: NotRequired[list[str]]  # the GPUs to choose from


class BatchState(NamedTuple):
    """Where the elements of a batch stand."""

    number: int
    states: str  # one character for each element
    reason: str  # why those that are ready have not started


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


def encode_path(path: bytes) -> str:
    """Return a path as text with one character for each byte, since the two sides may differ in locale."""
    return path.decode("latin-1")


def decode_path(text: str) -> bytes:
    """Undo `encode_path`."""
    return text.encode("latin-1")


def describe_exit(code: int) -> str:
    """Say how a launcher or a supervisor ended that gave no cause itself. A negative code is a signal."""
    if code < 0:
        return f"it was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"it exited with {code} and said nothing"
