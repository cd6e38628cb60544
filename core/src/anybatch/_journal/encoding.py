"""Values as the journal stores them."""

import json
from datetime import UTC, datetime

from anybatch._model.values import ExitInfo, State, Usage


def storable(text: str | None) -> str | None:
    """Text that SQLite can store, which a lone surrogate is not."""
    if text is None or text.isascii():
        return text
    return text.encode(errors="backslashreplace").decode()


def to_datetime(seconds: float | None) -> datetime | None:
    """A stored time."""
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def _to_seconds(moment: datetime | None) -> float | None:
    return None if moment is None else moment.timestamp()


# Where a query finds `started` and `ended` in an encoded `ExitInfo`.
STARTED_PATH = "$[5]"
ENDED_PATH = "$[6]"


def encode_info(info: ExitInfo) -> str:
    """An `ExitInfo` as a JSON list."""
    facts = [info.state, info.exit_code, info.signal, info.reason, info.host]
    times = [_to_seconds(info.started), _to_seconds(info.ended)]
    usage = [info.usage.wall_seconds, info.usage.cpu_seconds, info.usage.max_rss_bytes]
    return json.dumps(facts + times + usage)


def decode_info(stored: str) -> ExitInfo:
    """The inverse of `encode_info`."""
    state, code, signal, reason, host, started, ended, *usage = json.loads(stored)
    return ExitInfo(
        State(state), code, signal, reason, host, to_datetime(started), to_datetime(ended), Usage(*usage)
    )
