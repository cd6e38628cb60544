"""A batch's folder on a file system that the nodes share with the client.

manifest.json     which attempts it carries: see batch_log.py
run               what every element reads first
SHARD/partK       the jobs of a few elements
SHARD/SLOT        a job's claim. A shard holds 1,000 claims, and as many part files
SHARD/SLOT.stop   asks a pack to stop that job
lane.json, tasks  the same jobs for lanes, if the batch can have any: see lanes.py
log               the scheduler's own log, if the backend puts one here
"""

import contextlib
import math
import os
from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar

from anybatch._model.values import ExitInfo, Transfer
from anybatch._spool import claims, event_log, files, lanes, render, script
from anybatch._spool.exit_record import Record
from anybatch._spool.layout import SHARD
from anybatch._spool.protocol import BatchContents, Destination


@dataclass(frozen=True, slots=True)
class SharedSpool:
    """A `BatchSpool` whose jobs write straight to their places.

    Attributes:
        witness: A file of the folder that is older than any claim. While it is there, no purge has taken a
            claim, so a job with none has not started.
    """

    folder: str
    slots: int
    pack: int
    event_log: str
    witness: str

    can_revoke_claims: ClassVar[bool] = True
    shows_progress: ClassVar[bool] = True
    needs_delivery: ClassVar[bool] = False
    extra_time: ClassVar[timedelta] = timedelta(0)

    def _shards(self) -> list[str]:
        return [f"{self.folder}/{number}" for number in range(math.ceil(self.slots / SHARD))]

    def transfers(self) -> tuple[Transfer, ...]:
        return ()

    def write(self, contents: BatchContents) -> None:
        paths = (
            render.NodePaths(job.fields["cwd"], job.stdin, *job.streams, script=job.script)
            for job in contents.jobs
        )
        calls = list(render.calls(contents, paths, self.pack or 1))
        elements = script.elements(calls, self.pack or 1)
        per_part = script.elements_per_part(elements)
        event_log.create(self.event_log)
        os.makedirs(self.folder, 0o700)
        for shard in self._shards():
            os.mkdir(shard, 0o700)
        for number, first in enumerate(range(0, len(elements), per_part)):
            text = script.part_file(elements[first : first + per_part], first)
            files.write(f"{self.folder}/{number // SHARD}/part{number}", text)
        lane = lanes.write(self.folder, self.event_log, contents, calls) if contents.batch.lane_script else ()
        run = render.run_file(
            contents,
            pack=self.pack,
            elements_per_part=per_part,
            event_log=self.event_log,
            staged=False,
            lane_command=lane,
        )
        files.write(f"{self.folder}/run", run)
        for logs in {job.log_folder for job in contents.jobs}:
            os.makedirs(logs, 0o700, exist_ok=True)

    def claim_path(self, slot: int) -> str:
        return f"{self.folder}/{slot // SHARD}/{slot}"

    def read_record(self, slot: int) -> Record | None:
        return claims.read(self.claim_path(slot))

    def was_purged(self) -> bool:
        return not os.path.exists(f"{self.folder}/{self.witness}")

    def revoke_claim(self, slot: int) -> bool:
        if not self.was_purged():
            return claims.revoke(self.claim_path(slot))
        record = self.read_record(slot)
        return record is not None and record.never_ran

    def close_claim(self, slot: int) -> None:
        claims.close(self.claim_path(slot))

    def rule_out(self, slot: int) -> bool:
        return self.revoke_claim(slot)

    def request_stop(self, slot: int) -> None:
        claim = self.claim_path(slot)
        with files.writing(claim), contextlib.suppress(FileNotFoundError):
            files.write(f"{claim}.stop", "")

    def claimed_slots(self) -> set[int]:
        found: set[int] = set()
        for shard in self._shards():
            with contextlib.suppress(OSError):
                found.update(int(name) for name in os.listdir(shard) if name.isdecimal())
        return found

    def returned_elements(self) -> list[int]:
        return []

    def deliver(self, slot: int, record: Record, reported: ExitInfo | None, to: Destination) -> Record:
        return record
