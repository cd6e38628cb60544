"""The hooks against a real pool. All scenarios are submitted together."""

import contextlib
import dataclasses
import shutil
import sys
from datetime import timedelta

import pytest
from plugins.htcondor.tests.helpers import HOSTILE, condor, ends, handles, make_batch, until

from anybatch import RejectedError, Resources, Shell, State, Status, UnavailableError
from anybatch.testing import ReplayShell
from anybatch_htcondor import HTCondor, _accounting

pytestmark = pytest.mark.scheduler("htcondor")

backend = HTCondor(Shell(), accounting_group_user="bob")

GATE = "until [ -e go ]; do sleep 0.5; done"
COPY = "mkdir out.$n; cat in.$n/link > out.$n/copy"
HOG = f"exec {sys.executable} -c 'import time; x = b\"x\" * (150 << 20); time.sleep(300)'"
NEVER = Resources(hosts=("nowhere",))
ASKED = Resources(
    cpus=2,
    memory=(200 << 20) + 1,
    disk=(1 << 20) + 1,
    time=timedelta(hours=2),
    hosts=(HOSTILE, "localhost"),
    account="physics.higgs",
    priority=-3,
)
THROTTLED = {"size": 4, "max_running": 1}
SCENARIOS = {
    "exit": {"body": "exit 3"},
    "signal": {"body": "kill -SEGV $$"},
    "time": {"body": "sleep 300", "resources": Resources(time=timedelta(seconds=2))},
    "memory": {"body": HOG, "resources": Resources(memory=50 << 20)},
    "no_output": {"transfer": True},
    "no_input": {"transfer": True, "native": "hold = true"},
    "asked": {"resources": ASKED, "native": ['+Project = "x"', "requirements = Cpus > 0"]},
    "gpu": {"resources": Resources(gpus=1, gpu_type="A100 (80G)")},
    "evicted": {"body": "echo run >> runs; sleep 300"},
    "interrupted": {"body": "echo run >> runs; sleep 300"},
    "restarted": {"body": "[ -e runs ] || { echo run >> runs; sleep 300; }", "restartable": True},
    "running": {"body": GATE},
    "code_34": {"resources": NEVER},
    "held": {"resources": NEVER},
    "stranger": {"resources": NEVER},
    "throttled": {"body": f"{GATE}; echo $n >> ran", **THROTTLED},
    "dropped": {"resources": NEVER, **THROTTLED},
    f"shared {HOSTILE}": {"body": "echo $n", "size": 2, "max_running": 1},
    f"carried {HOSTILE}": {"body": COPY, "transfer": True, "size": 2, "max_running": 1},
    "carried a b&,%\"'é": {"body": COPY, "transfer": True},
}


@pytest.fixture(scope="module")
def batches(tmp_path_factory):
    root = tmp_path_factory.mktemp("batches")
    made = {name: make_batch(root / name, **fields) for name, fields in SCENARIOS.items()}
    (root / "data").write_text("data")
    for batch in made.values():
        for transfer in batch.files:
            (transfer.send / "link").symlink_to(root / "data")
    return made


@pytest.fixture(scope="module")
def jobs(batches):
    submitted = {name: handles(batch, backend.submit(batch)) for name, batch in batches.items()}
    shutil.rmtree(batches["no_input"].files[0].send)
    backend.control(submitted["no_input"], "release", None)
    yield submitted
    backend.cancel([handle for group in submitted.values() for handle in group])


def states(group):
    found = backend.monitor(group)
    return [found[handle].state if handle in found else None for handle in group]


def attribute(handle, *names):
    return condor("condor_q", handle.id, "-af", *names).strip()


def test_elements_that_do_not_exist_yet_can_be_cancelled_and_held(jobs):
    group = jobs["throttled"]
    backend.cancel([group[1]])
    backend.control([group[2]], "hold", None)
    assert states(group)[1:] == [State.CANCELLED, State.HELD, State.PENDING]
    assert backend.exit_info(group).keys() == {group[1]}
    with pytest.raises(RejectedError, match="does not exist yet"):
        backend.control([group[3]], "priority", 1)
    (group[0].folder / "go").touch()
    until(lambda: attribute(group[2], "JobStatus"))
    assert states(group)[2:] == [State.HELD, State.PENDING]
    backend.control(group, "release", None)
    assert [end.state for end in ends(backend, group)] == ["succeeded", "cancelled", "succeeded", "succeeded"]
    assert (group[0].folder / "ran").read_text().split() == ["0", "2", "3"]


def test_the_largest_throttled_batch_takes_few_calls(tmp_path):
    calls = []
    counted = HTCondor(Shell(listener=lambda call, _: calls.append(call.argv[0])))
    batch = make_batch(tmp_path, size=20_000, max_running=1, resources=NEVER)
    group = handles(batch, backend.submit(batch))
    try:
        counted.cancel(group[10_000:])
        counted.cancel([group[5]])
        assert calls.count("condor_qedit") == 2
        assert states(group) == [*["pending"] * 5, "cancelled", *["pending"] * 9994, *["cancelled"] * 10_000]
    finally:
        backend.cancel([*group[:5], *group[6:10_000]])
    assert {end.state for end in ends(backend, group[::1000])} == {State.CANCELLED}


def test_a_running_job_that_is_held_from_outside_does_not_run_again(jobs):
    [job] = jobs["interrupted"]
    until(lambda: (job.folder / "runs").exists() and attribute(job, "NumJobStarts") == "1")
    condor("condor_hold", job.id)
    assert states([job]) == [State.HELD]
    backend.control([job], "release", None)
    assert ends(backend, [job])[0].state is State.PREEMPTED
    assert (job.folder / "runs").read_text() == "run\n"


def test_cancelling_a_whole_throttled_batch_stops_its_factory(jobs):
    group = jobs["dropped"]
    backend.cancel(group)
    assert [end.state for end in ends(backend, group)] == [State.CANCELLED] * 4
    assert condor("condor_history", group[3].id, "-af", "ProcId") == ""


@pytest.mark.parametrize(
    ("name", "state", "code", "signal", "reason"),
    [
        ("exit", State.FAILED, 3, None, ""),
        ("signal", State.FAILED, None, 11, ""),
        ("time", State.TIMEOUT, None, None, "duration"),
        ("memory", State.OUT_OF_MEMORY, None, None, "memory"),
        ("no_output", State.FAILED, None, None, "out.0"),
        ("no_input", State.FAILED, None, None, "in.0"),
    ],
)
def test_a_job_leaves_the_queue_by_itself_and_keeps_its_cause(
    jobs, monkeypatch, name, state, code, signal, reason
):
    [from_history] = ends(backend, jobs[name])
    assert from_history.ended.tzinfo
    monkeypatch.setattr(_accounting, "query_history", lambda *_: [])
    for end in (from_history, *ends(backend, jobs[name])):
        assert (end.state, end.exit_code, end.signal) == (state, code, signal)
        assert reason in (end.reason or "")


def test_requests_reach_the_job_rounded_up(jobs):
    [end] = ends(backend, jobs["asked"])
    assert (end.state, end.host) == (State.SUCCEEDED, "localhost")
    names = "RequestCpus RequestMemory RequestDisk AllowedJobDuration AccountingGroup JobPrio Project"
    shown = condor("condor_history", jobs["asked"][0].id, "-match", "1", "-af", *names.split())
    assert shown.split() == ["2", "201", "1025", "7200", "physics.higgs.bob", "-3", "x"]


@pytest.mark.parametrize(("device", "fits"), [("NVIDIA a100 (80g) PCIe", "true"), ("A100 80G", "false")])
def test_a_gpu_type_is_part_of_the_device_name(jobs, device, fits):
    [job] = jobs["gpu"]
    test = condor("condor_q", job.id, "-af:r", "RequireGPUs").strip().replace("DeviceName", f'"{device}"')
    assert attribute(job, "RequestGPUs", test) == f"1 {fits}"


@pytest.mark.parametrize(("name", "state"), [("evicted", State.PREEMPTED), ("restarted", State.SUCCEEDED)])
def test_only_a_restartable_job_runs_again(jobs, name, state):
    [job] = jobs[name]
    until(lambda: (job.folder / "runs").exists() and attribute(job, "NumJobStarts") == "1")
    condor("condor_vacate_job", job.id)
    assert ends(backend, [job])[0].state is state
    assert (job.folder / "runs").read_text() == "run\n"


def test_a_hold_spares_a_running_job(jobs):
    group = jobs["running"]
    until(lambda: states(group) == [State.RUNNING])
    backend.control(group, "hold", None)
    (group[0].folder / "go").touch()
    assert ends(backend, group)[0].state is State.SUCCEEDED


def test_field_fault_10_code_34_is_out_of_memory_and_an_owners_hold_is_held(jobs):
    [hog], [held] = jobs["code_34"], jobs["held"]
    condor("condor_hold", held.id, "-reason", "needs more memory")
    condor("condor_hold", hog.id)
    condor("condor_qedit", hog.id, "HoldReasonCode=34")  # the pool has no cgroups to do it
    assert ends(backend, [hog])[0].state is State.OUT_OF_MEMORY
    assert states([held]) == [State.HELD]
    assert backend.exit_info([held]) == {}
    backend.control([held], "release", None)
    backend.control([held], "priority", -7)
    assert backend.monitor([held]) == {held: Status(State.PENDING)}
    assert attribute(held, "JobPrio") == "-7"
    backend.cancel([held])
    assert ends(backend, [held])[0].state is State.CANCELLED


def test_a_strangers_job_with_our_id_is_left_alone(jobs, tmp_path):
    (tmp_path / "throttled").touch()
    old = [dataclasses.replace(jobs[name][0], token="t0", folder=tmp_path) for name in ("stranger", "exit")]
    backend.control(old, "hold", None)
    backend.cancel(old)
    assert backend.monitor(old) == backend.exit_info(old) == {}
    assert states(jobs["stranger"]) == [State.PENDING]


def test_a_folder_may_have_any_name(jobs, batches):
    for name in (name for name in jobs if " " in name):
        assert {end.state for end in ends(backend, jobs[name])} == {State.SUCCEEDED}
        for transfer in batches[name].files:
            assert (transfer.fetch / "copy").read_text() == "data"
    assert (batches[f"shared {HOSTILE}"].folder / "log").read_text() == "0\n1\n"


@pytest.mark.parametrize("name", ["stranger", "exit", "dropped"])
def test_find_gives_the_ids_of_submit(jobs, batches, name):
    assert backend.find(batches[name]) == [handle.id for handle in jobs[name]]


def test_find_asks_the_history_when_there_is_no_event_log(jobs, batches, tmp_path):
    ends(backend, jobs["exit"])
    assert backend.find(dataclasses.replace(batches["exit"], folder=tmp_path)) == [jobs["exit"][0].id]


@pytest.mark.parametrize(
    ("line", "words"), [("request_memory = 1+", "Parse error"), ("prioirty = 1", "Is it a typo")]
)
def test_a_faulty_native_line_submits_nothing(tmp_path, line, words):
    batch = make_batch(tmp_path, native=line, **THROTTLED)
    with pytest.raises(RejectedError, match=words):
        backend.submit(batch)
    assert backend.find(batch) is None


def test_many_jobs_go_in_chunks(tmp_path):
    calls = []
    counted = HTCondor(Shell(listener=lambda call, _: calls.append(call.argv[0])))
    group = [h for n in range(1200) for h in handles(make_batch(tmp_path), [f"{10**8 + n}.0"])]
    assert counted.monitor(group) == {}
    counted.cancel(group)
    assert calls == ["condor_q"] * 6 + ["condor_rm"] * 3


def test_a_plain_cluster_costs_one_query(jobs):
    calls = []
    assert HTCondor(Shell(listener=lambda call, _: calls.append(call))).monitor(jobs["stranger"])
    assert len(calls) == 1


def test_the_pool_is_detected_and_named():
    found = backend.capabilities()
    assert backend.detect()
    assert found.version in condor("condor_version")
    assert condor("condor_config_val", "COLLECTOR_HOST").strip() in found.site


def test_a_pool_is_never_named_after_half_an_answer():
    replies = []
    truth = HTCondor(Shell(listener=lambda _, reply: replies.append(reply))).capabilities()
    [reply] = replies
    for end in range(len(reply.stdout)):
        with contextlib.suppress(UnavailableError):
            shell = ReplayShell([{"argv": reply.argv, "stdout": reply.stdout[:end]}])
            assert HTCondor(shell).capabilities() == truth
