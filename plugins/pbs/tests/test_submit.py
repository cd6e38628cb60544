"""What goes to `qsub` and `qselect`, and what their answers mean."""

import shlex
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.pbs.tests.helpers import TOKEN, batch, handle, replaying, row, sent

from anybatch import (
    ArrayTooLargeError,
    QueueFullError,
    RejectedError,
    SpecError,
    UnavailableError,
    UnknownParentError,
)
from anybatch_pbs._qstat import formats

BOTH = pytest.mark.parametrize("dialect", ["openpbs", "torque"])
COMMON = f"-N {TOKEN} -S /bin/bash -j oe -o /dev/null -m n"


def options(dialect, site=None, **fields):
    text = replaying(dialect=dialect, **site or {})[0].preview(batch(**fields))
    start = f"qsub -f {COMMON} " if dialect == "openpbs" else f"qsub {COMMON} "
    assert text.startswith(start)
    return " ".join(shlex.split(text.removeprefix(start)))


@pytest.mark.parametrize(
    ("fields", "pro", "torque"),
    [
        ({}, "-r n", "-r n"),
        ({"restartable": True}, "-r y", "-r y"),
        ({"size": 3}, "-J 0-2 -r y", "-t 0-2 -r n"),
        ({"size": 9, "max_running": 2}, "-J 0-8%2 -r y", "-t 0-8%2 -r n"),
        ({"size": 1, "max_running": 1}, "-r n", "-r n"),
        ({"cpus": 4}, "-r n -l select=1:ncpus=4", "-r n -l nodes=1:ppn=4"),
        ({"memory": 2**30 + 1}, "-r n -l select=1:mem=1025mb", "-r n -l mem=1025mb"),
        ({"gpus": 2}, "-r n -l select=1:ngpus=2", "-r n -l nodes=1:gpus=2"),
        (
            {"nodes": 2, "cpus": 8, "ranks_per_node": 2, "memory": 2**30},
            "-r n -l select=2:ncpus=8:mpiprocs=2:ompthreads=4:mem=1024mb -l place=scatter",
            "-r n -l nodes=2:ppn=8 -l mem=2048mb",
        ),
        ({"hosts": ("n1",)}, "-r n -l select=1:host=n1", "-r n -l nodes=n1"),
        (
            {"hosts": ("a", "b"), "nodes": 2, "cpus": 2},
            "-r n -l select=1:ncpus=2:host=a+1:ncpus=2:host=b -l place=scatter",
            "-r n -l nodes=a:ppn=2+b:ppn=2",
        ),
        ({"time": timedelta(days=5, seconds=61)}, *["-r n -l walltime=120:01:01"] * 2),
        ({"queue": "q@s", "account": "a 1", "priority": -5}, *["-r n -q q@s -A a 1 -p -5"] * 2),
        (
            {"cpus": 2, "native": ["-m", "e", ":arch=linux"]},
            "-r n -l select=1:ncpus=2:arch=linux -m e",
            "-r n -l nodes=1:ppn=2:arch=linux -m e",
        ),
        (
            {"after": (handle("1.s"), handle("2[0].s"), handle("2[1].s"), handle("3.s"))},
            "-r n -W depend=afterany:1.s:2[].s:3.s",
            "-r n -W depend=afterany:1.s:3.s,afteranyarray:2[].s",
        ),
    ],
)
def test_requests(fields, pro, torque):
    assert options("openpbs", **fields) == pro
    assert options("torque", **fields) == torque


def test_a_sites_own_resources():
    site = {"gpu_resource": "gpu", "gpu_type_resource": "model", "disk_resource": "scratch"}
    found = options("openpbs", site, gpus=1, gpu_type="a100", disk=2**30)
    assert found == "-r n -l select=1:gpu=1:model=a100:scratch=1024mb"
    assert options("torque", gpus=1, gpu_type="a100") == "-r n -l nodes=1:gpus=1:a100"


@BOTH
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"hosts": ("a", "b")}, "cannot choose"),
        ({"hosts": ("a:ncpus=99",)}, "host"),
        ({"gpus": 1, "gpu_type": "a+b"}, "gpu_type"),
        ({"queue": "a\nb"}, "queue"),
        ({"account": "a\n"}, "account"),
        ({"priority": 1024}, "-1024 to 1023"),
        ({"native": {"P": "x"}}, "list of words"),
        ({"native": ["-Nmine"]}, "-N"),
        ({"native": ["-help"]}, "-e"),
        ({"native": ["job.sh"]}, "in place of the job"),
        ({"native": ["-q"]}, "requires argument"),
        ({"native": [":a,walltime=1"]}, "name=value"),
        ({"native": ["-W", "block=true"]}, "would not return"),
        ({"native": ["-l", "a=1,walltime=1"], "time": timedelta(1)}, "also set"),
        ({"native": ["-l", "select=1,nodes=1"], "cpus": 2}, "also set"),
    ],
)
def test_what_cannot_be_expressed_is_refused(dialect, fields, words):
    with pytest.raises(SpecError, match=words):
        options(dialect, {"gpu_type_resource": "model"}, **fields)


def test_a_host_is_not_read_as_a_count():
    with pytest.raises(SpecError, match="count of nodes"):
        options("torque", hosts=("12",))


@given(st.lists(st.text("-:=,lWNqh a\0"), max_size=4), st.sampled_from(["openpbs", "torque"]))
def test_any_native_is_refused_or_keeps_the_name(native, dialect):
    try:
        text = replaying(dialect=dialect)[0].preview(batch(native=native))
    except SpecError:
        return
    assert COMMON in text


@pytest.mark.parametrize(
    ("answer", "size", "expected"),
    [
        ("openpbs/exit_3:0", 1, ["3.pbs01"]),
        ("openpbs/array_one_fails:0", 2, ["27[0].pbs01", "27[1].pbs01"]),
        ("torque/array_throttle:0", 2, ["25[0].torque01", "25[1].torque01"]),
    ],
)
def test_submit_returns_an_id_for_each_element(answer, size, expected):
    assert replaying(answer)[0].submit(batch(size=size)) == expected
    noisy = row(answer, stdout=f"Hours left:\n100\n{row(answer)['stdout']}7\n")
    assert replaying(noisy, dialect=answer.partition("/")[0])[0].submit(batch(size=size)) == expected


@pytest.mark.parametrize(
    ("answer", "size"), [("openpbs/token:8", 1), ("openpbs/token:12", 2), ("torque/token:1", 1)]
)
@pytest.mark.parametrize("hook", ["submit", "find"])
def test_an_id_that_is_cut_anywhere_is_no_answer(answer, size, hook):
    text = row(answer)["stdout"]
    for end in range(hook == "find", len(text)):
        cut = {"argv": ["qsub", "qselect"], "stdout": text[:end]}
        with pytest.raises(UnavailableError):
            getattr(replaying(cut, dialect=answer.partition("/")[0])[0], hook)(batch(size=size))


@pytest.mark.parametrize("stdout", ["57\n", "56\n57\n", "57\n56\n", "57\n56.12.25\n"])
def test_an_id_without_a_server_counts_if_its_job_has_our_name(stdout):
    listing = row("openpbs/unknown_id:4")
    name = formats.parse_json(listing["stdout"])["57.pbs01"]["job_name"]
    before, _, after = listing["stdout"].rpartition(f'"Job_Name":"{name}"')
    ours = listing | {"stdout": f'{before}"Job_Name":"{TOKEN}"{after}'}
    printed = {"argv": ["qsub", "qselect"], "stdout": stdout}
    for hook in ("submit", "find"):
        assert getattr(replaying(printed, ours, dialect="openpbs")[0], hook)(batch()) == ["57"]
        with pytest.raises(UnavailableError):
            getattr(replaying(printed, listing, dialect="openpbs")[0], hook)(batch())


def test_a_number_in_a_banner_does_not_hide_a_refusal():
    refusal = row("openpbs/unknown_queue:0", stdout="999999\n")
    with pytest.raises(RejectedError, match="Unknown queue"):
        replaying(refusal, "openpbs/unknown_id:3", dialect="openpbs")[0].submit(batch())


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        ("openpbs/server_down:3", UnavailableError, "cannot connect"),
        ("openpbs/queue_limit:1", QueueFullError, "per-user limit"),
        ("openpbs/queue_limit:4", QueueFullError, "Maximum number"),
        ("openpbs/array_size_1:6", ArrayTooLargeError, "size limit"),
        ("openpbs/array_size_1:0", RejectedError, "illegal -J value$"),
        ("openpbs/unknown_queue:0", RejectedError, "Unknown queue"),
        ("openpbs/rejected_resources:10", RejectedError, "ngpus"),
        ("openpbs/rejected_resources:14", RejectedError, "violates"),
        ("torque/server_down:2", UnavailableError, "cannot connect"),
        ("torque/queue_limit:1", QueueFullError, "Maximum number"),
        ("torque/unknown_queue:0", RejectedError, "Unknown queue"),
        ("torque/rejected_resources:4", RejectedError, "feasible nodes"),
        ("torque/rejected_resources:12", RejectedError, r"illegal -d value\]$"),
        ("torque/dependency_finished_parent:2", UnavailableError, "has just ended"),
    ],
)
def test_refusals(answer, error, words):
    with pytest.raises(error, match=words):
        replaying(answer)[0].submit(batch())


@pytest.mark.parametrize(
    "changes", [{"rc": 0}, {"rc": None}, {"rc": 255, "stderr": "Connection closed by 127.0.0.1 port 22"}]
)
def test_a_submit_with_no_id_and_no_refusal_has_an_unknown_outcome(changes):
    with pytest.raises(UnavailableError):
        replaying(row("openpbs/exit_3:0", stdout="", **changes), dialect="openpbs")[0].submit(batch())


def test_a_native_dependency_leaves_the_waiting_for_parents_to_the_client():
    native = ["-W", "depend=afterok:7.pbs01"]
    with pytest.raises(UnknownParentError, match="-W depend"):
        replaying("openpbs/unknown_id:4")[0].submit(batch(after=(handle("57.pbs01"),), native=native))
    backend, shell = replaying("openpbs/exit_3:0")
    backend.submit(batch(native=native))
    assert sent(shell)[-1][-2:] == native


def test_parents_that_have_ended_or_are_strangers_are_left_out():
    parents = [handle("56.pbs01"), handle("999999.pbs01"), handle("57.pbs01")]
    backend, shell = replaying("openpbs/unknown_id:4", "openpbs/exit_3:0")
    backend.submit(batch(after=tuple(parents)))
    assert sent(shell)[-1][-2:] == ["-W", "depend=afterany:57.pbs01"]
    backend, shell = replaying("openpbs/unknown_id:4", "openpbs/exit_3:0")
    backend.submit(batch(after=(handle("57.pbs01", TOKEN),)))
    assert "-W" not in sent(shell)[-1]


@pytest.mark.parametrize(
    ("rows", "size", "expected"),
    [
        (["openpbs/token:8"], 1, ["91.pbs01"]),
        (["openpbs/token:9"], 1, None),
        (["openpbs/token:12"], 2, ["106[0].pbs01", "106[1].pbs01"]),
        (["openpbs/history_disabled:5", "openpbs/token:1"], 1, ["91.pbs01"]),
        (["torque/token:1"], 1, ["57.torque01"]),
        (["torque/token:6", "torque/token:7"], 2, ["71[0].torque01", "71[1].torque01"]),
        (["torque/token:6", "torque/token:6"], 2, None),
    ],
)
def test_find(rows, size, expected):
    backend, shell = replaying(*rows)
    assert backend.find(batch(size=size)) == expected
    shell.assert_done()


def test_more_parents_than_one_option_holds():
    jobs = [f"{number}.{'s' * 400}" for number in range(200)]
    held = row("torque/hold_release:1")["stdout"]
    listing = row("torque/hold_release:1", stdout="".join(held.replace("18.torque01", job) for job in jobs))
    with pytest.raises(QueueFullError, match="200 others"):
        replaying(*[listing] * 2, dialect="torque")[0].submit(batch(after=tuple(map(handle, jobs))))


def test_find_in_an_outage():
    with pytest.raises(UnavailableError):
        replaying("openpbs/server_down:5")[0].find(batch())
    with pytest.raises(UnavailableError):
        replaying(row("openpbs/token:9", stdout="Bad Gateway\n"), dialect="openpbs")[0].find(batch())


@pytest.mark.parametrize(
    ("site", "fields", "expected"),
    [
        (
            {"job_wide_resources": True, "disk_resource": "jobfs"},
            {"nodes": 2, "cpus": 48, "memory": 2**30, "gpus": 4, "disk": 2**30},
            "-l ncpus=96 -l mem=2048mb -l ngpus=8 -l jobfs=2048mb",
        ),
        ({}, {"memory": 2**30, "native": ["-l", "ncpus=4"]}, "-l mem=1024mb -l ncpus=4"),
        ({}, {"native": ["-l storage=a", "-P x"]}, "-l storage=a -P x"),
        ({}, {"native": "-l storage=a -P x"}, "-l storage=a -P x"),
        ({"account_flag": "-P"}, {"account": "ab12"}, "-P ab12"),
        ({"account_flag": "-W group_list"}, {"account": "ab12"}, "-W group_list=ab12"),
    ],
)
def test_other_ways_to_ask(site, fields, expected):
    words = shlex.split(replaying(dialect="openpbs", **site)[0].preview(batch(**fields)))
    assert words[words.index("-r") + 2 :] == expected.split()


@pytest.mark.parametrize("fields", [{"hosts": ("a",)}, {"native": [":arch=x"]}, {"nodes": 2}])
def test_what_needs_select_is_refused_with_job_wide_resources(fields):
    with pytest.raises(SpecError, match="job-wide"):
        options("openpbs", {"job_wide_resources": True}, **fields)


def test_an_account_never_becomes_torques_proxy_user():
    with pytest.raises(SpecError, match="user to run as"):
        options("torque", {"account_flag": "-P"}, account="root")


@BOTH
def test_an_address_for_mail_is_not_undone(dialect):
    assert " -m " not in replaying(dialect=dialect)[0].preview(batch(native=["-M", "me@example.org"]))
