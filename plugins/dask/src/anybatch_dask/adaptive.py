"""Adaptive scaling in whole jobs."""

# mypy: allow-untyped-calls

import math
from typing import Any

import distributed


class Adaptive(distributed.Adaptive):
    """Dask's own class counts workers, so it would cancel a job to shed one of its processes, and then
    ask for it again. This one counts jobs, pending ones included.
    """

    cluster: Any

    def __init__(self, cluster: Any, *, wait_count: int = 10, **options: Any) -> None:
        self._lower: list[int] = []
        super().__init__(cluster, wait_count=wait_count, **options)

    async def target(self) -> int:
        target: int = await super().target()
        if not (connected := len(self.cluster.scheduler.workers)):  # Dask's answer is then in threads
            return math.ceil(target / int(self.cluster._recipe.threads))
        if target <= connected:  # which includes retiring workers, whose replacements are planned already
            return min(target, max(1, len(self.plan)))
        return target

    async def recommendations(self, target: int) -> dict[str, Any]:
        fleet, processes = self.cluster._fleet, self.cluster._recipe.processes
        wanted, now = math.ceil(target / processes), fleet.roster.target
        self._lower = [*self._lower, wanted][-self.wait_count :] if wanted < now else []
        if wanted > now:
            return {"status": "up", "n": wanted * processes}
        if len(self._lower) >= self.wait_count:
            busy = len(fleet.roster.staying) - fleet.spare()
            allowed = busy if math.isinf(self.maximum) else min(busy, math.ceil(self.maximum / processes))
            if (keep := max(*self._lower, allowed)) < now:
                self._lower = []
                return {"status": "down", "n": keep * processes}
        return {"status": "same"}

    async def scale_up(self, n: Any) -> None:
        self.cluster._fleet.aim(n // self.cluster._recipe.processes)

    async def scale_down(self, n: int) -> None:
        await self.scale_up(n)
