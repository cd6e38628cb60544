"""Sharing out GPUs. None has to exist, since a job only gets their names."""

import pytest
from plugins.local.tests.helpers import Queue, patch_supervisor, until
from plugins.local.tests.test_schedule import end, schedule_of, submit

from anybatch import Client, ConfigError, JobSpec, RejectedError, SpecError, State
from anybatch_local import _machine


@pytest.mark.parametrize(
    ("variable", "names"),
    [(None, ["0", "1"]), ("", []), ("-1", []), ("3, 1,3,-1,2", ["3", "1"]), ("GPU-8a-1", ["GPU-8a-1"])],
)
def test_the_default_is_what_cuda_would_see(tmp_path, monkeypatch, variable, names):
    for name in ("nvidia2", "nvidia5", "nvidiactl", "nvidia-uvm"):
        (tmp_path / name).touch()
    monkeypatch.setattr(_machine, "_DEVICES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if variable is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", variable)
    assert _machine.gpus() == names


@pytest.mark.parametrize("setting", [-1, 10**9, [0, 0], ["0,1"], [""]])
def test_a_bad_setting_is_refused(tmp_path, setting):
    with pytest.raises(ConfigError, match="gpus must be"):
        Queue(tmp_path, gpus=setting).job("true")


def test_no_two_jobs_share_one_even_under_a_new_supervisor(queue):
    queue.options |= {"cpus": 4, "gpus": [4, 6]}
    with pytest.raises(RejectedError, match=r"3 GPU.* has 2"):
        queue.job("true", gpus=3)
    jobs = queue.array("echo $CUDA_VISIBLE_DEVICES > gpu$i; gate go$i", 3, gpus=1)
    until(lambda: queue.lines("gpu0") and queue.lines("gpu1"))
    queue.kill_supervisor()
    assert queue.backend.monitor(jobs)[jobs[2]].reason == "waiting for free GPUs"
    queue.open("go1")
    assert [queue.pids(f"gpu{index}", 1) for index in range(3)] == [[4], [6], [6]]


def test_a_supervisor_that_knows_no_gpus_gets_no_such_job(queue, monkeypatch):
    old = "from anybatch_local._supervisor.supervisor import Supervisor; del Supervisor.on_has_gpus"
    patch_supervisor(monkeypatch, old)
    queue.options["gpus"] = 1
    with pytest.raises(RejectedError, match="release without GPUs"):
        queue.job("true", gpus=1)


def test_small_jobs_cannot_starve_one_that_needs_all():
    schedule = schedule_of(8)

    def start_all():
        started = []
        while element := schedule.next_to_start():
            array, index = element
            schedule.apply(["gpus", array.token, index, schedule.free_gpus(array.shape)[: array.shape.gpus]])
            schedule.apply(["start", array.token, index])
            started.append(array.token)
        return started

    for token, gpus, size in [("old", 1, 1), ("big", 2, 1), ("small", 1, 9)]:
        submit(schedule, token, gpus=gpus, size=size, devices=["0", "1"])
    assert start_all() == ["old", "small"]
    end(schedule, "old")
    submit(schedule, "none")
    assert start_all() == ["none"]
    end(schedule, "small")
    assert start_all() == ["big"]


def test_only_a_job_that_asks_for_none_inherits_its_submitters(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3,7")
    client = Client("local")
    jobs = [client.submit(JobSpec("echo $CUDA_VISIBLE_DEVICES", gpus=gpus)) for gpus in (2, None)]
    assert [info.state for info in client.wait(jobs)] == [State.SUCCEEDED] * 2
    assert [job.stdout.read_text() for job in jobs] == ["5,3\n", "5,3,7\n"]


def test_a_machine_with_none_names_the_option(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    client = Client("local")
    with pytest.raises(SpecError, match=r"cannot express gpus: .* set gpus under \[backends.local\]"):
        client.submit(JobSpec("true", gpus=1))
    with pytest.raises(SpecError, match=r"cannot express disk: .* with native"):
        client.submit(JobSpec("true", disk="1G"))


def test_a_preview_counts_one_in_the_singular(queue):
    queue.options |= {"cpus": 1, "gpus": 1}
    assert "1 of 1 CPU, 1 of 1 GPU" in queue.backend.preview(queue.batch("true", gpus=1))


@pytest.mark.parametrize("options", [{}, {"gpus": 1}])
@pytest.mark.parametrize("senders", ["", "0,1"])
def test_a_retry_has_its_submitters_whoever_sends_it(tmp_path, monkeypatch, senders, options):
    config = {"backends": {"local": options}, "scheduler": {"keeper": False}}
    command = "echo $CUDA_VISIBLE_DEVICES >> seen; ((ANYBATCH_ATTEMPT > 1))"
    spec = JobSpec(command, cwd=tmp_path, gpus=1, time="1m", retries=1, retry_on=["failed"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,6")
    job_id = Client("local", config=config).submit(spec).id
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", senders)
    assert Client("local", config=config).get(job_id).wait(timeout=60).state is State.SUCCEEDED
    assert (tmp_path / "seen").read_text() == "5\n5\n"
