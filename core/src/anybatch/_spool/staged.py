"""A batch's folder where no file system is shared. The backend carries in.N to element N, and out.N back.

in.N/run, in.N/part      the script's text        out.N/SLOT          the record
in.N/work.SLOT/          the working folder       out.N/SLOT.out|err  the streams
in.N/SLOT.stdin|program                           out.N/SLOT.K        output number K
in.N/SLOT.script/        a script from elsewhere

Claims and records are out of the client's sight until a job ends. So the backend must offer `find` and stop
restarts itself, the client holds children back, and the jobs of a killed pack share its end. A client moves
streams and outputs to their places, so such jobs keep the keeper alive.
"""

import contextlib
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, ClassVar

from anybatch._model.values import ExitInfo, State, Transfer
from anybatch._spool import carrying, claims, files, layout, render, script
from anybatch._spool.exit_record import Record
from anybatch._spool.protocol import BatchContents, Destination, JobToRun
from anybatch._spool.scripts.copies import KeptScript

_ON_EVERY_NODE = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")
_OUTSIDE = ("/", "../")  # of the working folder
_LEADING_PATH = re.compile(r"\s*([\w.+-]+(?:/[\w.+-]+)+)(?:\s|;|$)")
_RETURNED = re.compile(r"out\.([0-9]+)")


@dataclass(frozen=True, slots=True)
class StagedSpool:
    """A `BatchSpool` whose claims are out of the client's sight until their jobs have ended."""

    folder: str
    slots: int
    pack: int

    can_revoke_claims: ClassVar[bool] = False
    shows_progress: ClassVar[bool] = False
    needs_delivery: ClassVar[bool] = True
    # A scheduler that stops a job brings nothing back. So the script keeps the job's time limit itself, and
    # the scheduler's is longer by this much, which is also the time that the files have to travel.
    extra_time: ClassVar[timedelta] = timedelta(minutes=30)

    @property
    def event_log(self) -> None:
        return None

    def _element(self, slot: int) -> int:
        return slot // (self.pack or 1)

    def transfers(self) -> tuple[Transfer, ...]:
        elements = range(math.ceil(self.slots / (self.pack or 1)))
        return tuple(Transfer(Path(self.folder, f"in.{n}"), Path(self.folder, f"out.{n}")) for n in elements)

    def write(self, contents: BatchContents) -> None:
        paths = [self._stage(job) for job in contents.jobs]
        run = render.run_file(contents, pack=self.pack, elements_per_part=1, event_log=None, staged=True)
        files.write(f"{self.folder}/run", run)
        for element, text in enumerate(render.elements(contents, paths, self.pack)):
            os.symlink(f"{self.folder}/run", f"{self.folder}/in.{element}/run")
            files.write(f"{self.folder}/in.{element}/part", script.part_file([text], element))

    def _stage(self, job: JobToRun) -> render.NodePaths:
        """Gather one job's files. They have the same relative paths on the node as in the batch's folder."""
        element = self._element(job.slot)
        outgoing, returning = f"in.{element}", f"out.{element}"
        cwd, node_cwd = job.fields["cwd"], f"{outgoing}/work.{job.slot}"
        os.makedirs(f"{self.folder}/{outgoing}", 0o700, exist_ok=True)
        for path in job.fields.get("inputs", ()):
            carrying.mirror(f"{cwd}/{path}", f"{self.folder}/{node_cwd}/{path}")

        kept = self._stage_script(job, outgoing, node_cwd)
        program_copy = None
        program = _program_path(job.fields)
        is_kept = job.script is not None and program == job.script.call.path
        source = job.script.copy if job.script and is_kept else os.path.join(cwd, program or "")
        if program and os.path.isfile(source) and not (kept and is_kept):
            relative = os.path.normpath(program)
            if relative.startswith(_OUTSIDE):
                # A program from outside the working folder is used only if the node has none at that path.
                program_copy = f"{outgoing}/{job.slot}.program"
            else:
                program_copy = f"{node_cwd}/{relative}"
            carrying.mirror(source, f"{self.folder}/{program_copy}")

        stdin = job.stdin
        if stdin != os.devnull:
            stdin = f"{outgoing}/{job.slot}.stdin"
            carrying.mirror(job.stdin, f"{self.folder}/{stdin}")
        stdout = f"{returning}/{job.slot}.out"
        stderr = stdout if job.streams.stderr == job.streams.stdout else f"{returning}/{job.slot}.err"
        return render.NodePaths(node_cwd, stdin, stdout, stderr, program_copy, kept)

    def _stage_script(self, job: JobToRun, outgoing: str, node_cwd: str) -> KeptScript | None:
        """The copy takes the script's place in the working folder. One from elsewhere is returned."""
        if job.script is None:
            return None
        call, copy = job.script.call, job.script.copy
        relative = os.path.normpath(call.path)
        if not relative.startswith(_OUTSIDE) and not job.script.setting:
            carrying.mirror(copy, f"{self.folder}/{node_cwd}/{relative}")
            return None
        if os.path.normpath(call.folder).startswith(("/", "..")):
            return None  # the line goes to a folder of the node's own, from which no path leads to the copy
        carried = f"{outgoing}/{job.slot}.script/{os.path.basename(copy)}"
        carrying.mirror(copy, f"{self.folder}/{carried}")
        return job.script.carried_to(carried, os.path.relpath(carried, os.path.join(node_cwd, call.folder)))

    def claim_path(self, slot: int) -> str:
        return f"{self.folder}/out.{self._element(slot)}/{slot}"

    def read_record(self, slot: int) -> Record | None:
        return claims.read(self.claim_path(slot))

    def was_purged(self) -> bool:
        return not os.path.exists(f"{self.folder}/run")

    def revoke_claim(self, slot: int) -> bool:
        return False

    def close_claim(self, slot: int) -> None:
        """The claim is out of reach."""

    def rule_out(self, slot: int) -> bool:
        return not self.was_purged() and not os.path.exists(self.claim_path(slot))

    def request_stop(self, slot: int) -> None:
        """The script is out of reach, so such a pack can only be cancelled whole."""

    def claimed_slots(self) -> set[int]:
        return set()  # what has come back may be incomplete until the scheduler says that the job has ended

    def returned_elements(self) -> list[int]:
        try:
            names = os.listdir(self.folder)
        except OSError:
            return []
        return [int(match[1]) for name in names if (match := _RETURNED.fullmatch(name))]

    def deliver(self, slot: int, record: Record, reported: ExitInfo | None, to: Destination) -> Record:
        claim = self.claim_path(slot)
        for source, target in zip((f"{claim}.out", f"{claim}.err"), to.streams, strict=True):
            with contextlib.suppress(OSError):
                if to.attempt > 1 and os.path.exists(source) and os.path.isfile(target):
                    os.replace(target, layout.set_aside(target, to.attempt - 1))
                carrying.move(source, target)
        if _was_stopped(reported):  # what came back may be a part, or cut short
            return Record(started=record.started, host=record.host)
        for number, path in enumerate(to.fields.get("outputs", ())):
            try:
                carrying.move(f"{claim}.{number}", os.path.join(to.fields["cwd"], path))
            except OSError:
                record = record.with_missing_output(number)
        return record


def _program_path(fields: Mapping[str, Any]) -> str | None:
    """The job's program, if the command names it by a path that a node may lack."""
    command = fields.get("prefix") or fields["command"]
    if isinstance(command, str):
        match = _LEADING_PATH.match(command)
        return match[1] if match else None
    program: str = command[0]
    return program if "/" in program and not program.startswith(_ON_EVERY_NODE) else None


def _was_stopped(reported: ExitInfo | None) -> bool:
    """Whether the scheduler ended the element, and not its script."""
    if reported is None or reported.state is State.SUCCEEDED:
        return False
    if reported.state is State.FAILED:
        return reported.exit_code is None and reported.signal is None
    return True
