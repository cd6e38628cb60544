"""Adaptive scaling in whole jobs."""

# mypy: allow-untyped-calls

import math
from typing import Any

import distributed


class Adaptive(distributed.Adaptive):
    """Counts jobs, pending ones included.

    Dask's own class counts workers, so it would cancel a job to shed one of its processes, and then ask for
    it again. The methods still take and give numbers of workers, as Dask expects.
    """

    cluster: Any

    def __init__(self, cluster: Any, *, wait_count: int = 10, **options: Any) -> None:
        self._low_targets: list[int] = []  # in jobs, of the latest checks in a row that asked for fewer
        super().__init__(cluster, wait_count=wait_count, **options)

    async def target(self) -> int:
        target: int = await super().target()
        connected = len(self.cluster.scheduler.workers)
        if not connected:  # Dask's answer is then in threads
            return math.ceil(target / int(self.cluster._job_spec.threads))
        if target <= connected:  # which includes retiring workers, whose replacements are planned already
            return min(target, max(1, len(self.plan)))
        return target

    async def recommendations(self, target: int) -> dict[str, Any]:
        processes = self.cluster._job_spec.processes
        wanted, current = math.ceil(target / processes), self.cluster._scaler.worker_jobs.target
        if wanted < current:
            self._low_targets = [*self._low_targets, wanted][-self.wait_count :]
        else:
            self._low_targets = []

        if wanted > current:
            return {"status": "up", "n": wanted * processes}
        if len(self._low_targets) >= self.wait_count:
            keep = max(*self._low_targets, self._busy_jobs_to_keep())
            if keep < current:
                self._low_targets = []
                return {"status": "down", "n": keep * processes}
        return {"status": "same"}

    def _busy_jobs_to_keep(self) -> int:
        busy: int = self.cluster._scaler.count_busy_jobs()
        if math.isinf(self.maximum):
            return busy
        return min(busy, math.ceil(self.maximum / int(self.cluster._job_spec.processes)))

    async def scale_up(self, n: Any) -> None:
        self.cluster._scaler.set_target(n // self.cluster._job_spec.processes)

    async def scale_down(self, n: int) -> None:
        await self.scale_up(n)
