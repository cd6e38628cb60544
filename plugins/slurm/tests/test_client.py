"""What a user sees of Slurm through a `Client`."""

import subprocess
import sys

import pytest
from plugins.slurm.tests.helpers import gate, output, quick_client, until

from anybatch import JobSpec, State

pytestmark = pytest.mark.scheduler("slurm")


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = quick_client()
    yield client
    client.cancel(client.jobs())


def count_submits(wrap, path):
    wrap("sbatch", f'[ "$1" = --version ] || echo >>{path}; real "$@"')
    return lambda: path.read_text().count("\n")


def test_2000_different_commands_take_two_submissions(client, wrap, tmp_path):
    submits = count_submits(wrap, tmp_path / "submits")
    jobs = client.submit_many([JobSpec(["echo", f"n{n}"], native={"slurm": ["--hold"]}) for n in range(2000)])
    assert len({job.native_id for job in jobs} - {None}) == 2000
    sample = [0, 999, 1000, 1001, 1999]
    for n in sample:
        jobs[n].release()
    client.wait([jobs[n] for n in sample], timeout=180)
    assert [jobs[n].stdout.read_text() for n in sample] == [f"n{n}\n" for n in sample]
    assert submits() == 2


def test_a_job_on_two_nodes_starts_its_ranks_with_srun(client, monkeypatch):
    monkeypatch.setenv("INHERITED", "a b")
    monkeypatch.setenv("SLURM_NTASKS", "9")  # of an enclosing job
    ranks = """srun bash -c 'echo "$SLURMD_NODENAME $SLURM_CPUS_PER_TASK $INHERITED $GIVEN"' | sort"""
    spec = JobSpec(f"echo $ANYBATCH_HOSTS; {ranks}", nodes=2, ranks_per_node=2, cpus=4, env={"GIVEN": "c"})
    job = client.submit(spec)
    assert job.wait(timeout=180).state is State.SUCCEEDED
    assert job.stdout.read_text().splitlines() == ["n1 n2", *["n1 2 a b c"] * 2, *["n2 2 a b c"] * 2]


def test_a_job_that_inherits_nothing_has_a_home_and_srun(client, monkeypatch):
    monkeypatch.setenv("MINE", "1")
    job = client.submit(JobSpec(["srun", "env"], inherit_env=False))
    assert job.wait(timeout=180).state is State.SUCCEEDED
    names = {line.partition("=")[0] for line in job.stdout.read_text().splitlines()}
    assert names & {"HOME", "USER", "MINE"} == {"HOME", "USER"}


def test_a_job_that_sbatch_accepts_and_then_disowns_is_adopted(client, wrap, tmp_path):
    words = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"
    wrap("sbatch", f'[ "$1" = --version ] && exit; real "$@" >>{tmp_path}/accepted; echo {words} >&2; exit 1')
    job = client.submit(JobSpec("echo ran >> lines"))
    assert job.wait(timeout=180).state is State.SUCCEEDED
    assert (tmp_path / "lines").read_text() == "ran\n"
    assert (tmp_path / "accepted").read_text().split() == [job.native_id]


def test_a_memory_kill_of_a_child_outweighs_the_commands_exit_0(client, wrap, tmp_path, monkeypatch):
    """The testbed has no cgroups, so the kernel's count and Slurm's word are staged."""
    (tmp_path / "vmstat").write_text("oom_kill 0\n")
    monkeypatch.setattr("anybatch._spool.render.VMSTAT", str(tmp_path / "vmstat"))
    for program in ("squeue", "sacct"):
        wrap(program, 'real "$@" | sed s/COMPLETED/OUT_OF_MEMORY/')
    info = client.submit(JobSpec("echo oom_kill 1 > vmstat; exit 0")).wait(timeout=180)
    assert (info.state, info.exit_code) == (State.OUT_OF_MEMORY, 0)


def test_odd_characters_in_the_folder_the_spool_and_the_output(tmp_path):
    odd = tmp_path / "a b&c,%j'\"d"
    odd.mkdir()
    job = quick_client(spool_dir=odd / "spool").submit(
        JobSpec("pwd; echo e >&2", cwd=odd, stdout=odd / odd.name)
    )
    assert job.wait(timeout=180).state is State.SUCCEEDED
    assert (odd / odd.name).read_text() == f"{odd}\n"
    assert job.stderr.is_relative_to(odd / "spool")
    assert job.stderr.read_text() == "e\n"


def test_a_killed_client_loses_nothing(client, wrap, tmp_path):
    submits = count_submits(wrap, tmp_path / "submits")
    commands = [f"echo ran >> {code}; {gate('open')}; exit {code}" for code in (0, 3, 4)]
    program = (
        "import sys; from anybatch import Client, JobSpec; client = Client('slurm');"
        "jobs = client.submit_many([JobSpec(command) for command in sys.argv[1:]]);"
        "print(*(job.id for job in jobs), flush=True); client.wait(jobs)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, *commands], stdout=subprocess.PIPE, text=True
    ) as first:
        try:
            ids = first.stdout.readline().split()
            until(lambda: all((tmp_path / name).exists() for name in "034"))
        finally:
            first.kill()
    assert [(job.id, job.status().state) for job in client.jobs()] == [(id, State.RUNNING) for id in ids]
    (tmp_path / "open").touch()
    later = quick_client()
    assert [later.get(id).wait(timeout=180).exit_code for id in ids] == [0, 3, 4]
    assert [(tmp_path / name).read_text() for name in "034"] == ["ran\n"] * 3
    assert submits() == 1


def test_jobs_that_exit_0_on_an_outside_cancel_never_succeed(client, tmp_path):
    ready = "touch ready.$ANYBATCH_JOB_ID"
    commands = [
        f"trap 'exit 0' TERM; {ready}; sleep 600 & wait",
        ["bash", "-c", f"trap 'exit 0' TERM; {ready}; sleep 600 & wait"],
        ["bash", "-c", f"{ready}; sleep 600; exit 0"],
    ]
    for wave in (1, 2, 3):
        jobs = client.submit_many([JobSpec(command, memory="100M") for command in commands * 4])
        until(lambda: len(list(tmp_path.glob("ready.*"))) == 12 * wave)  # noqa: B023
        output("scancel", *(job.native_id for job in jobs))
    assert [job.wait(timeout=180).state for job in client.jobs()] == [State.CANCELLED] * 36


def test_a_signal_to_the_script_alone_reaches_the_program(client, tmp_path):
    program = (
        "import signal, sys, time; name = sys.argv[1];"
        "signal.signal(signal.Signals['SIG' + name], lambda *_: (print('got', name), sys.exit(0)));"
        "open(name, 'w').close(); time.sleep(600)"
    )
    usr1, term = (client.submit(JobSpec([sys.executable, "-c", program, name])) for name in ("USR1", "TERM"))
    until(lambda: (tmp_path / "USR1").exists() and (tmp_path / "TERM").exists())
    usr1.signal("USR1")
    output("scancel", "--batch", "--signal=TERM", term.native_id)
    assert usr1.wait(timeout=180).state is State.SUCCEEDED
    assert term.wait(timeout=180).state in (State.FAILED, State.CANCELLED)
    assert (usr1.stdout.read_text(), term.stdout.read_text()) == ("got USR1\n", "got TERM\n")


def test_growing_memory_succeeds_on_the_third_attempt(client, tmp_path):
    # Slurm samples memory, so an attempt with too little waits for its kill.
    program = (
        "import os, time; asked = os.environ['SLURM_MEM_PER_NODE']; os.system(f'echo {asked} >> asked');"
        "held = b'x' * (300 << 20); time.sleep(3 if int(asked) > 300 else 170)"
    )
    job = client.submit(JobSpec([sys.executable, "-c", program], memory="100M", retries=2, grow=2))
    assert job.wait(timeout=180).state is State.SUCCEEDED
    assert (tmp_path / "asked").read_text().split() == ["100", "200", "400"]


def test_a_job_that_slurm_would_never_start_ends_and_leaves_the_queue(client):
    job = client.submit(JobSpec("true", queue="short", time="1h"))
    info = job.wait(timeout=180)
    assert info.state is State.FAILED
    assert "PartitionTimeLimit" in info.reason
    until(lambda: not output("squeue", "-h", "-j", job.native_id))
