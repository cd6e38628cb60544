"""The context in which a client's check runs once more, with its jobs on a worker."""

from typing import Any

from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._model.spec import JobSpec
from anybatch._model.values import Action
from anybatch._model.workers import OWN_MEMORY
from anybatch.testing._context.client import ClientContext


class WorkerContext(ClientContext):
    """Gives each group one worker with one slot."""

    extra_memory = OWN_MEMORY

    def submit_many(self, specs: list[JobSpec], client: Client | None = None, **options: Any) -> list[Job]:
        self.needs(self.capabilities.shared_filesystem, "Capabilities.shared_filesystem is false")
        options.pop("max_running", None)  # the slot sees to that
        return super().submit_many(specs, client, workers=1, **options)

    def needs_enforced(self, name: str) -> None:
        """A worker enforces its jobs' limits itself."""
        self.needs_resource(name)

    def needs_control(self, *actions: Action) -> None:
        """And no scheduler has a job to hold or to signal."""
