"""A right backend for toy.sh, and wrong ones that each make one mistake."""

import subprocess
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from anybatch import Capabilities, ExitInfo, Reply, State, Status, UnavailableError, hookimpl


class Right:
    def __init__(self, shell, *, state_dir):
        self.shell, self.folder = shell, state_dir / "toy"

    def toy(self, *words, **options):
        self.folder.mkdir(parents=True, exist_ok=True)
        script = Path(__file__).with_name("toy.sh")
        return self.shell.run(["bash", str(script), str(self.folder), *map(str, words)], **options)

    def rows(self, handles):
        reply = self.toy("list", *(handle.id for handle in handles))
        if not reply.stdout.startswith("ID "):
            raise reply.unavailable()
        codes = {(job, name): code for job, name, code in map(str.split, reply.stdout.splitlines())}
        return {h: codes[h.id, h.token] for h in handles if (h.id, h.token) in codes}

    def start(self, batch, first=1):
        last = first + batch.size - 1
        reply = self.toy("submit", batch.token, first, last, batch.resources.cpus, stdin=batch.script)
        if not reply.stdout.strip().isdigit():
            raise reply.unavailable()
        return [f"{reply.stdout.strip()}.{index}" for index in range(first, last + 1)]

    def stop(self, ids):
        reply = self.toy("kill", *ids, check=False)
        if reply.returncode and "has ended" not in reply.stderr:
            raise reply.unavailable()

    @hookimpl
    def capabilities(self):
        return Capabilities(
            resources={"cpus"},
            max_array_size=100,
            index_variable="TOY_INDEX",
            first_index=1,
            poll_interval=timedelta(seconds=0.2),
            grace=timedelta(seconds=2),
        )

    @hookimpl
    def submit(self, batch):
        return self.start(batch)

    @hookimpl
    def monitor(self, handles):
        return {h: Status(State.RUNNING) for h, code in self.rows(handles).items() if code == "-"}

    @hookimpl
    def cancel(self, handles):
        self.stop(handle.id for handle in self.rows(handles))

    @hookimpl
    def exit_info(self, handles):
        codes = {h: int(code) for h, code in self.rows(handles).items() if code != "-"}
        return {h: ExitInfo(State.FAILED if code else State.SUCCEEDED, code) for h, code in codes.items()}


class MissingIsSuccess(Right):
    def rows(self, handles):
        return dict.fromkeys(handles, "0") | super().rows(handles)


class OutageIsEmpty(Right):
    def rows(self, handles):
        try:
            return super().rows(handles)
        except UnavailableError:
            return {}


class OffByOne(Right):
    def start(self, batch):
        return super().start(batch, first=0)


class SwapsElements(Right):
    def start(self, batch):
        return super().start(batch)[::-1]


class SwapsAnswers(Right):
    def rows(self, handles):
        rows = super().rows(handles)
        return dict(zip(sorted(rows, key=lambda handle: handle.id), rows.values(), strict=True))


class IgnoresCpus(Right):
    def start(self, batch):
        return super().start(replace(batch, resources=replace(batch.resources, cpus=1)))


class FailsOnEndedJob(Right):
    def stop(self, ids):
        self.toy("kill", *ids)


class CancelsTheArray(Right):
    def stop(self, ids):
        super().stop(each.partition(".")[0] for each in ids)


class OneAtATime(Right):
    def rows(self, handles):
        return {h: code for handle in handles for h, code in Right.rows(self, [handle]).items()}


class TrustsIds(Right):
    def rows(self, handles):
        rows = [line.split() for line in self.toy("list", *(h.id for h in handles)).stdout.splitlines()]
        return {handle: code for handle in handles for job, _, code in rows if job == handle.id}


class SubmitsAgain(Right):
    def start(self, batch):
        try:
            return super().start(batch)
        except UnavailableError:
            return super().start(batch)


class KeepsState(Right):
    mine = ()

    def start(self, batch):
        self.mine += (batch.token,)
        return super().start(batch)

    def rows(self, handles):
        return super().rows([handle for handle in handles if handle.token in self.mine])


class NeverCancels(Right):
    def stop(self, ids):
        pass


class SwallowsAFailedStop(Right):
    def stop(self, ids):
        self.toy("kill", *ids, check=False)


class ReturnsOneId(Right):
    def start(self, batch):
        return super().start(batch)[0]


class ArraysIgnoreOneParent(Right):
    """As OAR's do. A child that is to wait is listed as pending, and never started."""

    @hookimpl
    def capabilities(self):
        return replace(super().capabilities(), ordering=True)

    def start(self, batch):
        if batch.after and not (batch.size > 1 and len(batch.after) == 1):
            return [f"waiting-{batch.token}"]
        return super().start(batch)

    @hookimpl
    def monitor(self, handles):
        waiting = {handle: Status(State.PENDING) for handle in handles if handle.id.startswith("waiting")}
        return super().monitor(handles) | waiting


class AvoidsTheShell(Right):
    """That is no mistake, but the kit cannot give it an outage."""

    def toy(self, *words, stdin="", check=True):
        self.folder.mkdir(parents=True, exist_ok=True)
        argv = ("bash", str(Path(__file__).with_name("toy.sh")), str(self.folder), *map(str, words))
        done = subprocess.run(argv, input=stdin, capture_output=True, text=True)
        return Reply(argv, done.returncode, done.stdout, done.stderr)
