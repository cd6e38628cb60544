"""What reaches sbatch, the controller and the job, on a real cluster."""

import os
import shlex
import shutil

import pytest
from plugins.slurm.tests.helpers import ends, output, quick_client, submit, until

from anybatch import JobSpec, Shell, State
from anybatch_slurm import Slurm

pytestmark = pytest.mark.scheduler("slurm")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def printed(client, *specs):
    jobs = [client.submit(spec) for spec in specs]
    assert {info.state for info in client.wait(jobs, timeout=180)} == {State.SUCCEEDED}
    return [job.stdout.read_text() for job in jobs]


def test_a_job_runs_where_sbatch_has_no_export_file(wrap):
    """A stand-in for 23.11, whose RELEASE_NOTES say that the option is gone."""
    refusal = """echo "sbatch: unrecognized option '--export-file'" >&2; exit 255"""
    wrap("sbatch", f'[[ $* != *--export-file* ]] || {{ {refusal}; }}; real "$@"')
    assert printed(quick_client(), JobSpec("srun printenv GIVEN", env={"GIVEN": "a"})) == ["a\n"]


def test_sbatch_gets_only_what_it_needs_and_the_job_not_even_that(wrap, tmp_path, monkeypatch):
    needed = {"PROJECT": "sender", "TZ": "sender", "LD_LIBRARY_PATH": "/sender", "KRB5CCNAME": "sender"}
    others = {"SECRET": "sender", "A[b]": "sender", "BASH_FUNC_f%%": "() { sender; }", "TMPDIR": "/sender"}
    wrap("sbatch", f'env >{tmp_path}/seen; real "$@"')
    for name, value in (needed | others | {"PATH": f"{os.environ['PATH']}:/sender"}).items():
        monkeypatch.setenv(name, value)
    slurm = Slurm(Shell(), sbatch_variables=["PROJECT"])
    job = submit(slurm, tmp_path / "f", "env")
    seen = {line.partition("=")[0] for line in (tmp_path / "seen").read_text().splitlines()}
    assert seen & {*needed, *others} == set(needed)
    assert ends(slurm, job)[0].state is State.SUCCEEDED
    lines = (tmp_path / "f/log").read_text().splitlines()
    assert [line for line in lines if "sender" in line or line.startswith(("_ab_", "LC_ALL="))] == []
    # The first would have started a login shell, and the others would change what srun does.
    assert not [line for line in lines if line.startswith(("SLURM_GET_USER", "SLURM_EXPORT", "SLURM_OPEN"))]


def test_behind_a_prefix_a_job_has_the_far_sides_identity_and_srun(tmp_path):
    (far := tmp_path / "far").mkdir()
    (far / "srun").symlink_to(shutil.which("srun"))
    variables = [f"HOME={far}", "USER=far", "LOGNAME=far", f"PATH={far}:{os.environ['PATH']}"]
    prefix = ["env", "-i", *variables, f"SLURM_CONF={os.environ['SLURM_CONF']}", "sh", "-c", 'eval "$*"', "-"]
    client = quick_client(scheduler={"poll_interval": "1s", "command_prefix": prefix})
    who = "srun printenv HOME USER LOGNAME"
    assert printed(client, JobSpec(who), JobSpec(f"{who}; type -P srun", inherit_env=False)) == [
        f"{far}\nfar\nfar\n",
        f"{far}\nfar\nfar\n{far}/srun\n",
    ]


SHAPE = (
    'echo "$SLURM_JOB_NUM_NODES $SLURM_JOB_CPUS_PER_NODE $SLURM_NTASKS $SLURM_NTASKS_PER_NODE'
    ' $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_CPU $SLURM_MEM_PER_NODE $SLURM_GPUS $SLURM_JOB_QOS";'
    " srun echo rank"
)


def test_native_flags_give_what_they_give_to_plain_sbatch(tmp_path):
    requests = [
        "",
        "--ntasks=4 --nodes=1",
        "--ntasks=4 --ntasks-per-node=2",
        "--gpus=1 --cpus-per-gpu=2",
        "--cpus-per-task=2",
        "--mem-per-cpu=100M",
        "--gpus=2",
        "--nodes=2",
        "--qos normal",
    ]
    plain = []
    for number, request in enumerate(requests):
        argv = ["sbatch", "--parsable", f"--output={number}", "--error=/dev/null", *shlex.split(request)]
        plain.append(output(*argv, "--wrap", SHAPE).strip())
    natives = [[request] if request.startswith("--qos") else request.split() for request in requests]
    ours = printed(quick_client(), *(JobSpec(SHAPE, native={"slurm": native}) for native in natives))
    until(lambda: not output("squeue", "-h", "-j", ",".join(plain)))
    assert ours == [(tmp_path / str(number)).read_text() for number in range(len(requests))]


def test_native_flags_replace_fields_and_reach_srun():
    cpus = "srun printenv SLURM_CPUS_PER_TASK"
    assert printed(
        quick_client(),
        JobSpec("srun echo rank", native={"slurm": ["--ntasks=4"]}),
        JobSpec(cpus, native={"slurm": ["--cpus-per-task=2"]}),
        JobSpec(cpus, cpus=4, native={"slurm": ["-c3"]}),
        JobSpec("printenv SLURM_MEM_PER_CPU", memory="1G", native={"slurm": ["--mem-per-cpu=100M"]}),
        JobSpec("printenv SLURM_CPUS_ON_NODE", cpus=1, gpus=2, native={"slurm": ["--cpus-per-gpu=2"]}),
    ) == ["rank\n" * 4, "2\n", "3\n", "100\n", "4\n"]
