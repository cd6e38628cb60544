"""Jobs as `--json` prints them."""

import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from typing import Any

from anybatch._client.snapshots import Snapshot
from anybatch._model.values import ExitInfo


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None


def as_json(job: Snapshot) -> dict[str, Any]:
    """The object for one job."""
    info = job.info or ExitInfo(job.state)  # in which nothing is known
    return {
        "id": job.id,
        "name": job.name,
        "backend": job.backend,
        "native_id": job.native_id,
        "state": str(job.state),
        "exit_code": info.exit_code,
        "signal": info.signal,
        "reason": job.reason,
        "host": job.host,
        "submitted": _iso(job.submitted),
        "started": _iso(job.started),
        "ended": _iso(info.ended),
        "attempts": job.attempts,
        "stdout": str(job.stdout),
        "stderr": str(job.stderr),
        "usage": asdict(info.usage),
        "tag": job.tag,
        "replaced_by": job.replaced_by,
    }


def print_json(jobs: Iterable[Snapshot]) -> None:
    """One object per job and line."""
    sys.stdout.writelines(json.dumps(as_json(job)) + "\n" for job in jobs)
    sys.stdout.flush()
