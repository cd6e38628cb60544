"""An example site policy. Copy this folder, and change the rules to your own."""

import logging
from collections.abc import Generator
from typing import Any

from anybatch import Batch, JobSpec, RejectedError, hookimpl

GPU_QUEUE = "gpu"

# Shown by `anybatch --verbose`. Add a SysLogHandler to keep a record of your own.
log = logging.getLogger("anybatch.site")


class SitePolicy:
    """Every job names an account, and GPU jobs go to their own queue."""

    @hookimpl
    def adjust(self, spec: JobSpec) -> dict[str, Any] | None:
        """Return the fields to change, or raise to refuse the job.

        It is called for each job with its defaults filled in, and once more if a user retries it.
        """
        if not spec.account:
            raise RejectedError("every job here needs an account: add --account, or set it under [defaults]")
        if spec.gpus or spec.gpu_type:
            return None if spec.queue else {"queue": GPU_QUEUE}
        if spec.queue == GPU_QUEUE:
            raise RejectedError(f"the {GPU_QUEUE} queue is for jobs that use a GPU: add --gpus 1")
        return None

    @hookimpl(wrapper=True)
    def submit(self, batch: Batch) -> Generator[None, list[str], list[str]]:
        """Log each submission. The backend's own `submit` runs at the `yield`."""
        ids = yield
        log.info("charged %d job(s) to %s, from %s on", len(ids), batch.resources.account, ids[0])
        return ids
