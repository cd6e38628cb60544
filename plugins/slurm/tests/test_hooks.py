"""What is particular to Slurm, through the hooks, on a real cluster."""

import os
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from plugins.slurm.tests.helpers import ends, make_batch, make_handles, output, states, submit, until

from anybatch import RejectedError, Shell, State
from anybatch_slurm import Slurm

pytestmark = pytest.mark.scheduler("slurm")
slurm = Slurm(Shell())


@pytest.fixture
def run(tmp_path):
    submitted = []

    def run(*args, **options):
        handles = submit(slurm, tmp_path / str(len(submitted)), *args, **options)
        submitted.extend(handles)
        return handles

    yield run
    slurm.cancel(submitted)


def printed(handles):
    assert {info.state for info in ends(slurm, handles)} == {State.SUCCEEDED}
    return (handles[0].folder / "log").read_text()


def test_the_file_and_the_controller_give_the_same_capabilities():
    from_file, asked = slurm.capabilities(), Slurm(Shell(["sh", "-c", 'eval "$*"', "-"])).capabilities()
    # Behind a prefix, a job inherits from the far side's login.
    assert from_file.inheritance.passes_limits and not asked.inheritance.passes_limits
    here = {"job_variables": from_file.job_variables, "inheritance": from_file.inheritance}
    assert replace(asked, **here) == from_file


def test_the_submitters_variables_neither_reach_the_job_nor_hide_it(run, monkeypatch):
    for pair in (
        "SBATCH_ARRAY_INX=1-3",
        "SLURM_ARRAY_TASK_ID=7",
        "SLURM_MEM_PER_NODE=9",
        "SRUN_ERROR=x",
        "MINE=1",
    ):
        monkeypatch.setenv(*pair.split("="))
    monkeypatch.setenv("SQUEUE_PARTITION", "short")
    monkeypatch.setenv("SLURM_TIME_FORMAT", "relative")
    job = run("GIVEN=yes srun env", cpus=2)
    seen = dict(line.split("=", 1) for line in printed(job).splitlines())
    assert not seen.keys() & {
        "SBATCH_ARRAY_INX",
        "SLURM_ARRAY_TASK_ID",
        "SLURM_MEM_PER_NODE",
        "SRUN_ERROR",
        "MINE",
    }
    assert (seen["GIVEN"], seen["SLURM_CPUS_PER_TASK"]) == ("yes", "2")
    assert states(slurm, job) == [State.SUCCEEDED]
    assert ends(slurm, job)[0].started.tzinfo


@settings(max_examples=6)
@given(st.text(" %j\\'\"$,;&\né", min_size=1, max_size=8))
@example("a %j%%")
@example("a\\b %j\n")
def test_slurms_log_lands_in_any_folder(tmp_path_factory, name):
    assert printed(submit(slurm, tmp_path_factory.mktemp("odd") / name, "echo here")) == "here\n"


def test_slurm_reads_the_resources_as_meant(run):
    (job,) = run(
        cpus=4,
        ranks_per_node=2,
        memory=2**30,
        gpus=2,
        time=timedelta(seconds=90),
        queue="closed",
        priority=-9,
    )
    shown = output("scontrol", "show", "job", job.id).split()
    wanted = "NumCPUs=4 CPUs/Task=2 MinMemoryNode=1G TimeLimit=00:02:00 Nice=9 Requeue=0"
    assert set(wanted.split()) <= set(shown)
    assert any(word.startswith("TresPerNode=") and word.endswith("gpu:2") for word in shown)


def test_a_launch_failure_is_no_signal(tmp_path):
    (folder := tmp_path / "f").mkdir()
    (folder / "starts").mkdir()  # which Slurm cannot open as a log
    batch = make_batch(folder)
    (info,) = ends(slurm, make_handles(slurm.submit(batch), batch.token, folder))
    assert (info.state, info.exit_code, info.signal) == (State.FAILED, None, None)
    assert info.reason == "JobLaunchFailure"


def test_memory_per_cpu_adds_up_to_the_request(tmp_path):
    job = submit(
        Slurm(Shell(), memory_flag="--mem-per-cpu"),
        tmp_path / "f",
        "echo $SLURM_MEM_PER_CPU",
        cpus=2,
        memory=2**28,
    )
    assert printed(job) == "128\n"


def test_any_one_of_the_hosts_runs_the_job(run):
    either, second = (run("echo $SLURM_JOB_NODELIST", hosts=hosts) for hosts in [("n1", "n2"), ("n2",)])
    assert printed(either) in ("n1\n", "n2\n")
    assert printed(second) == "n2\n"
    with pytest.raises(RejectedError, match="no node named n9"):
        run(hosts=("n1", "n9"))


def test_a_job_that_can_never_start_is_parked_and_can_be_removed(run):
    job = run(queue="short", time=timedelta(hours=1))
    until(lambda: slurm.monitor(job)[job[0]].parked)
    assert "never start it: PartitionTimeLimit" in slurm.monitor(job)[job[0]].reason
    slurm.cancel(job)
    assert states(slurm, job) == [State.CANCELLED]


def test_a_held_task_is_told_from_its_siblings_and_survives_a_new_priority(run):
    tasks = run(size=4, queue="closed")
    slurm.control(tasks[1:3], "hold", None)
    slurm.control(tasks[:2], "priority", -5)
    assert states(slurm, tasks) == [State.PENDING, State.HELD, State.HELD, State.PENDING]
    slurm.control(tasks, "release", None)
    assert states(slurm, tasks) == [State.PENDING] * 4
    listing = output("squeue", "-hr", "-j", tasks[0].id.partition("_")[0], "-o", "%K:%y")
    assert sorted(listing.split()) == ["0:5", "1:5", "2:0", "3:0"]


def test_the_last_waiting_task_is_released_without_complaint_about_its_ended_sibling(run):
    tasks = run(size=2, native=["--hold"])
    for task in tasks:
        slurm.control([task], "release", None)
        assert printed([task]) == ""


def test_a_strangers_job_with_our_id_is_neither_reported_nor_touched(run):
    theirs = run(queue="closed")
    ours = [replace(theirs[0], token="older0000000")]
    slurm.control(ours, "hold", None)
    slurm.cancel(ours)
    assert (slurm.monitor(ours), slurm.exit_info(ours)) == ({}, {})
    assert states(slurm, theirs) == [State.PENDING]


def test_cancel_spares_the_rest_of_an_array(run, monkeypatch):
    monkeypatch.setenv("SCANCEL_PARTITION", "short")
    tasks = run(size=1000, queue="closed")
    slurm.cancel(tasks[::2])
    assert [state is State.PENDING for state in states(slurm, tasks)] == [False, True] * 500


def test_a_waiting_task_that_is_cancelled_from_outside_is_known_to_be(run):
    tasks = run(size=3, queue="closed")
    output("scancel", tasks[1].id)
    slurm.cancel(tasks)
    assert [info.state for info in ends(slurm, tasks)] == [State.CANCELLED] * 3


def test_a_paired_child_waits_for_its_own_parent_and_is_never_stranded(run, tmp_path):
    gate = tmp_path / "gate"
    body = f"case $SLURM_ARRAY_TASK_ID in 1) exit 3;; 2) until [ -e {gate} ]; do sleep 0.5; done;; esac"
    parents = run(body, 3)
    children = run(size=3, after=tuple(parents), paired=True)
    of_one = run(size=2, after=(parents[1],))
    assert [info.state for info in ends(slurm, children[:1] + of_one)] == [State.SUCCEEDED] * 3
    assert states(slurm, children[2:]) == [State.PENDING]
    gate.touch()
    assert [info.state for info in ends(slurm, children)] == [State.SUCCEEDED] * 3


def test_a_memory_kill_is_put_down_to_the_right_task(run):
    hog = "exec python3 -c 'import time; x = b\"x\" * (120 << 20); time.sleep(170)'"
    tasks = run(f"[ $SLURM_ARRAY_TASK_ID = 1 ] || kill -KILL $$; {hog}", 3, memory=50 << 20)
    assert [info.state for info in ends(slurm, tasks)] == [State.FAILED, State.OUT_OF_MEMORY, State.FAILED]
    until(lambda: (ends(slurm, tasks)[1].usage.max_rss_bytes or 0) > 50 << 20)


def test_a_named_cluster_is_used(tmp_path):
    named = Slurm(Shell(), cluster=slurm.capabilities().site)
    batch = make_batch(tmp_path, size=2, queue="closed", hosts=("n1", "n2"))
    assert named.find(batch) is None
    tasks = submit(named, tmp_path / "f", size=2, queue="closed", hosts=("n1", "n2"), token=batch.token)
    assert named.find(batch) == [task.id for task in tasks]
    named.control(tasks, "hold", None)
    assert states(named, tasks) == [State.HELD] * 2
    named.cancel(tasks)
    assert [info.state for info in ends(named, tasks)] == [State.CANCELLED] * 2


def test_slurm_is_detected_by_its_commands(monkeypatch):
    assert slurm.detect()
    monkeypatch.setenv("PATH", os.devnull)
    assert not slurm.detect()
