"""An executor's workers, which all of its groups share as one pool."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any


@dataclass(frozen=True)
class Workers:
    """As `Executor` describes them. With no `count` there are none, and the core refuses the others."""

    count: int | None
    slots: int | None
    time: str | timedelta | None
    python: str | os.PathLike[str] | None

    def arguments(self, pool: str) -> dict[str, Any]:
        """For `Client.submit_many`."""
        return {
            "workers": self.count,
            "slots": self.slots,
            "worker_time": self.time,
            "worker_python": self.python,
            "worker_pool": pool if self.count else None,
        }


def plain_interpreter(python: str | Sequence[str] | None) -> str | None:
    """The calls' Python, unless a command such as a container's starts it. The nodes surely have that one."""
    words = [python] if isinstance(python, str | os.PathLike) else list(python or ())
    return os.fspath(words[0]) if len(words) == 1 else None
