"""A private cluster with a job_submit plugin, a cli_filter and limits, whose administrator changes things."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from plugins.slurm.tests.helpers import gate, make_batch, output, quick_client, submit, until
from testbeds import Testbed

from anybatch import (
    ArrayTooLargeError,
    ConfigError,
    JobSpec,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    Shell,
    State,
    UnavailableError,
)
from anybatch_slurm import Slurm

pytestmark = pytest.mark.scheduler("slurm")
slurm = Slurm(Shell())
ANYBATCH = Path(sys.executable).with_name("anybatch")

SETTINGS = """JobSubmitPlugins=lua
CliFilterPlugins=lua
AccountingStorageEnforce=limits,qos
PartitionName=elsewhere Nodes=n1 AllocNodes=n2
PartitionName=picky Nodes=n1"""
# A job's comment is "WHO:WORDS". The plugin or the filter says these words, and refuses unless WHO is "note".
JOB_SUBMIT = """
function slurm_job_submit(job)
    local who, words = string.match(job.comment or "", "(%a+):(.*)")
    if who then slurm.log_user("%s", words) end
    if who == "policy" then return slurm.ESLURM_ACCOUNTING_POLICY end
    return who == "plugin" and slurm.ERROR or slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
"""
CLI_FILTER = """
function slurm_cli_pre_submit(options)
    local words = string.match(options["comment"] or "", "filter:(.*)")
    if words then slurm.log_error("%s", words) end
    return words and slurm.ERROR or slurm.SUCCESS
end
function slurm_cli_setup_defaults() return slurm.SUCCESS end
function slurm_cli_post_submit() return slurm.SUCCESS end
"""
MISLEADING = [
    "add --account and try again",
    "your munge ticket timed out: Connection refused",
    "MaxSubmitJobs is 10 here, and the job queue full",
    "Access/permission denied",
    "Batch job submission failed: Socket timed out on send/recv operation",
]


@pytest.fixture(scope="module", autouse=True)
def bed():
    bed = Testbed("slurm", EXTRA_CONF=SETTINGS)
    (bed.folder / "etc").mkdir(parents=True)
    (bed.folder / "etc/job_submit.lua").write_text(JOB_SUBMIT)
    (bed.folder / "etc/cli_filter.lua").write_text(CLI_FILTER)
    with bed:
        limits = {"large": "MinTRES=cpu=4", "full": "MaxSubmitJobsPerUser=1", "busy": "MaxJobsPerUser=0"}
        for name, limit in limits.items():
            output("sacctmgr", "-i", "add", "qos", name, limit)
        output("sacctmgr", "-i", "modify", "user", "root", "set", f"qos+={','.join(limits)}")
        until(lambda: subprocess.run(["sbatch", "--test-only", "-qfull", "--wrap=true"]).returncode == 0)
        output("scontrol", "update", "PartitionName=picky", "AllowQos=large")
        yield bed


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(folder, **options):
    with pytest.raises(Exception) as caught:
        slurm.submit(make_batch(folder, **options))
    return caught.value


@pytest.mark.parametrize("words", MISLEADING)
@pytest.mark.parametrize("who", ["plugin", "policy", "filter"])
def test_a_sites_words_are_shown_and_decide_nothing(tmp_path, who, words):
    error = refusal(tmp_path, native=[f"--comment={who}:{words}"])
    assert (type(error), words in str(error)) == (RejectedError, True)


def test_a_sites_note_does_not_turn_acceptance_into_failure(tmp_path):
    native = {"slurm": ["--comment=note:timed out, sleeping and retrying"]}
    job = quick_client().submit(JobSpec("echo ran >> lines", native=native))
    assert job.wait(timeout=180).state is State.SUCCEEDED
    assert (tmp_path / "lines").read_text() == "ran\n"


def test_a_plugins_refusal_is_sent_once_and_exits_with_2(wrap, tmp_path):
    wrap("sbatch", f'[ "$1" = --version ] || echo >>{tmp_path}/submits; real "$@"')
    argv = [ANYBATCH, "submit", "-b", "slurm", f"--native=--comment=plugin:{MISLEADING[0]}", "true"]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert (done.returncode, MISLEADING[0] in done.stderr) == (2, True)
    assert (tmp_path / "submits").read_text() == "\n"


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"size": 2, "native": ["--qos=full", "--comment=note:hello"]}, QueueFullError),
        ({"size": 1002}, ArrayTooLargeError),
        ({"queue": "elsewhere"}, ConfigError),
        ({"native": ["--qos=unknown"]}, RejectedError),
        ({"native": ["--no-such-flag"]}, RejectedError),
    ],
)
def test_slurms_own_refusals(tmp_path, options, kind):
    assert type(refusal(tmp_path, **options)) is kind


def test_a_drained_partition_holds_its_jobs_back_and_no_others(tmp_path):
    client = quick_client()
    output("scontrol", "update", "PartitionName=short", "State=DRAIN")
    try:
        assert type(refusal(tmp_path, queue="short")) is QueueClosedError
        held = client.submit_many([JobSpec("echo ran >> lines", queue="short")] * 6)
        assert client.submit(JobSpec("true")).wait(timeout=180).state is State.SUCCEEDED
        assert {job.status().state for job in held} == {State.PENDING}
        assert "inactive or drain" in held[0].status().reason
    finally:
        output("scontrol", "update", "PartitionName=short", "State=UP")
    assert {info.state for info in client.wait(held, timeout=180)} == {State.SUCCEEDED}
    assert (tmp_path / "lines").read_text() == "ran\n" * 6


def test_a_campaign_outlasts_a_drain(tmp_path):
    client = quick_client(scheduler={"poll_interval": "1s", "max_queued": 2})
    specs = [JobSpec(f"{gate('open')}; echo {n} >> lines", queue="short") for n in range(8)]
    jobs = client.submit_many(specs)
    output("scontrol", "update", "PartitionName=short", "State=DRAIN")
    try:
        (tmp_path / "open").touch()
        until(lambda: "inactive or drain" in (jobs[-1].status().reason or ""))
    finally:
        output("scontrol", "update", "PartitionName=short", "State=UP")
    assert {info.state for info in client.wait(jobs, timeout=180)} == {State.SUCCEEDED}
    assert sorted((tmp_path / "lines").read_text().split()) == list("01234567")


def test_a_request_below_a_minimum_or_in_the_wrong_qos_ends_with_the_reason():
    client = quick_client()
    small = client.submit(JobSpec("true", native={"slurm": ["--qos=large"]}))
    info = small.wait(timeout=180)
    assert (info.state, "QOSMinCpuNotSatisfied" in info.reason) == (State.FAILED, True)
    info = client.submit(JobSpec("true", queue="picky")).wait(timeout=180)
    assert (info.state, "QOS not permitted" in info.reason) == (State.FAILED, True)
    until(lambda: not output("squeue", "-h"))


def test_a_job_keeps_waiting_while_another_of_its_qos_may_take_it(tmp_path):
    if slurm.capabilities().version < "24.11":
        pytest.skip("a job has one QOS")
    jobs = [
        handle
        for both in ("large,busy", "busy,large")
        for handle in submit(slurm, tmp_path / both, native=[f"--qos={both}"])
    ]
    until(lambda: any("QOSMinCpu" in (status.reason or "") for status in slurm.monitor(jobs).values()))
    assert {status.state for status in slurm.monitor(jobs).values()} == {State.PENDING}
    slurm.cancel(jobs)


def test_a_missing_munged_is_an_outage_and_a_wrong_key_is_for_a_person(bed, tmp_path, monkeypatch):
    job = submit(slurm, tmp_path / "f", queue="closed")
    hooks = [lambda: slurm.monitor(job), lambda: slurm.cancel(job), lambda: slurm.find(make_batch(tmp_path))]
    settings = Path(os.environ["SLURM_CONF"]).read_text().replace("munge.socket", "other.socket")
    (bed.folder / "etc/other.conf").write_text(settings)
    (key := tmp_path / "key").write_bytes(os.urandom(128))
    files = [f"--{name}-file={tmp_path / name}" for name in ("pid", "seed")]
    socket = bed.folder / "run/other.socket"
    with monkeypatch.context() as patch:
        patch.setenv("SLURM_CONF", str(bed.folder / "etc/other.conf"))
        assert type(refusal(tmp_path)) is UnavailableError
        with pytest.raises(UnavailableError, match="Munge encode failed"):
            slurm.monitor(job)
        argv = ["/usr/sbin/munged", "--foreground", "--force", f"--key-file={key}", f"--socket={socket}"]
        with subprocess.Popen([*argv, *files], stderr=subprocess.DEVNULL) as munged:
            try:
                until(socket.exists)
                for hook in hooks:
                    with pytest.raises(ConfigError, match="authentication"):
                        hook()
            finally:
                munged.terminate()
    assert slurm.monitor(job)[job[0]].state is State.PENDING
    slurm.cancel(job)
