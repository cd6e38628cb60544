"""What goes to `bsub`, and what its answers mean."""

import os
import re
import subprocess
from dataclasses import replace
from datetime import timedelta
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plugins.lsf.tests.helpers import (
    LSF9,
    LSF10,
    OPENLAVA,
    TOKEN,
    VOLCLAVA,
    backend,
    batch,
    commands,
    handle,
    last,
    recorded,
    said,
    sent,
    value,
)

from anybatch import (
    ArrayTooLargeError,
    ConfigError,
    RejectedError,
    SpecError,
    UnavailableError,
    UnknownParentError,
)
from anybatch_lsf._submit import command

KB, MB, GB = 1 << 10, 1 << 20, 1 << 30
ACCEPTED = recorded("exit_3", "bsub")[0]
WITH_PRIORITIES = replace(VOLCLAVA, params={"MAX_USER_PRIORITY": "100"})


def with_unit(site, unit):
    return replace(site, conf={"LSF_UNIT_FOR_LIMITS": unit} if unit else {})


def test_a_plain_job_sends_no_mail_and_keeps_the_report_out_of_every_file():
    assert sent() == ["bsub", "-J", TOKEN, "-o", "/dev/null", "-e", "/spool/b/log"]


def test_every_resource():
    site = replace(LSF10, params={"MAX_USER_PRIORITY": "100"}, conf={"LSB_GPU_NEW_SYNTAX": "extend"})
    wanted = {"cpus": 4, "nodes": 3, "memory": 2 * GB, "disk": GB, "gpus": 2, "gpu_type": "TeslaV100"}
    wanted |= {"time": timedelta(seconds=3601), "queue": "long", "account": "p 1", "hosts": ("a", "b")}
    assert sent(site, resources=wanted | {"priority": -5})[8:] == [
        *("-n", "12", "-M", "2048MB", "-gpu", "num=2/host:gmodel=TeslaV100"),
        *("-R", "rusage[mem=2048MB:tmp=1024] span[ptile=4]", "-W", "61", "-q", "long"),
        *("-P", "p 1", "-m", "a b", "-sp", "45"),
    ]


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        ({"cpus": 1}, ["-n", "1"]),
        ({"cpus": 8}, ["-n", "8", "-R", "span[hosts=1]"]),
        ({"nodes": 2}, ["-n", "2", "-R", "span[ptile=1]"]),
        ({"nodes": 2, "ranks_per_node": 3}, ["-n", "6", "-R", "span[ptile=3]"]),
        ({"time": timedelta(seconds=1)}, ["-W", "1"]),
    ],
)
def test_slots_stay_together_and_time_is_rounded_up(wanted, words):
    assert sent(resources=wanted)[7:] == words


@pytest.mark.parametrize(
    ("site", "unit", "limit", "reserved"),
    [
        (LSF9, "KB", "81920", "81920"),
        (LSF9, "MB", "80", "80"),
        (LSF9, "GB", "1", "0.08"),
        (LSF9, "g", "1", "0.08"),
        (LSF9, None, "81920", "80"),
        *((LSF10, unit, "80MB", "80MB") for unit in ("KB", "MB", "GB", None)),
        *((VOLCLAVA, unit, "80", "80") for unit in ("KB", "MB", None)),
        (VOLCLAVA, "GB", "1", "0.08"),
        *((OPENLAVA, unit, "81920", "80") for unit in ("KB", "MB", "GB", None)),
    ],
)
def test_80_megabytes_mean_the_same_in_every_unit(site, unit, limit, reserved):
    argv = sent(with_unit(site, unit), resources={"memory": 80 * MB})
    assert argv[-4:] == ["-M", limit, "-R", f"rusage[mem={reserved}]"]


@given(
    st.integers(MB, 1 << 42),
    st.sampled_from(
        [
            (LSF9, None, KB, MB),
            (LSF9, "KB", KB, KB),
            (LSF9, "GB", GB, GB),
            (LSF9, "TB", 1024 * GB, 1024 * GB),
            (VOLCLAVA, "GB", GB, 1000 * MB),
            (VOLCLAVA, "TB", 1024 * GB, 1000_000 * MB),
        ]
    ),
)
def test_memory_is_never_less_and_at_most_one_step_more(memory, case):
    site, unit, limit_unit, usage_unit = case
    argv = sent(with_unit(site, unit), resources={"memory": memory})
    assert 0 <= int(value(argv, "-M")) * limit_unit - memory < limit_unit
    reserved = Fraction(re.fullmatch(r"rusage\[mem=(.*)\]", value(argv, "-R"))[1]) * usage_unit
    assert 0 <= reserved - memory < max(MB, usage_unit / 100)


@pytest.mark.parametrize(
    ("site", "options", "limit", "reserved"),
    [
        (VOLCLAVA, {}, "1000", 1000),
        (replace(VOLCLAVA, params={"RESOURCE_RESERVE_PER_TASK": "Y"}), {}, "1000", 334),
        (
            replace(VOLCLAVA, params={"RESOURCE_RESERVE_PER_SLOT": "y"}),
            {"reserve_per_slot": False},
            "1000",
            1000,
        ),
        (VOLCLAVA, {"reserve_per_slot": True, "limit_per_slot": True}, "334", 334),
        (replace(VOLCLAVA, conf={"LSB_JOB_MEMLIMIT": "y"}), {}, "2000", 1000),
    ],
)
def test_sites_that_count_memory_by_slot_or_by_job(site, options, limit, reserved):
    argv = sent(site, options, resources={"memory": 1000 * MB, "cpus": 3, "nodes": 2})
    assert (value(argv, "-M"), value(argv, "-R")) == (limit, f"rusage[mem={reserved}] span[ptile=3]")


@pytest.mark.parametrize("site", [replace(LSF9, conf=None), with_unit(LSF9, "pages")])
def test_an_unknown_unit_is_never_guessed(site):
    with pytest.raises(ConfigError, match="memory_unit"):
        sent(site, resources={"memory": GB})
    assert value(sent(site, {"memory_unit": "MB"}, resources={"memory": GB}), "-M") == "1024"


def test_gpus_need_a_cluster_that_can_express_them():
    with pytest.raises(SpecError, match="no way to ask for gpus"):
        sent(resources={"gpus": 1})
    argv = sent(LSF9, {"gpu_resource": "ngpus_excl_p"}, resources={"gpus": 2})
    assert value(argv, "-R") == "rusage[ngpus_excl_p=2]"


@pytest.mark.parametrize(
    "wanted", [{"queue": "a b"}, {"queue": "-K"}, {"hosts": ("a+2",)}, {"account": "$(id)"}, {"queue": "a\n"}]
)
def test_a_name_that_lsf_would_read_as_more_is_refused(wanted):
    with pytest.raises(SpecError, match="is not a name to LSF"):
        sent(resources=wanted)


@pytest.mark.parametrize(("priority", "level"), [(-49, "1"), (-1, "49"), (50, "100")])
def test_a_priority_counts_from_the_default(priority, level):
    assert value(sent(WITH_PRIORITIES, resources={"priority": priority}), "-sp") == level


@pytest.mark.parametrize("priority", [-500, -50, 51])
def test_a_priority_that_the_cluster_lacks_is_refused(priority):
    lsf, _ = backend(site=WITH_PRIORITIES)
    with pytest.raises(SpecError, match=f"from -49 to 50, not {priority}"):
        lsf.submit(batch(resources={"priority": priority}))
    with pytest.raises(SpecError, match=f"from -49 to 50, not {priority}"):
        lsf.control([handle("4", "x")], "priority", priority)


@pytest.mark.parametrize(
    ("site", "restartable", "flags"),
    [(LSF9, False, {"-rn"}), (LSF9, True, {"-r"}), (VOLCLAVA, False, set()), (VOLCLAVA, True, {"-r"})],
)
def test_restarts(site, restartable, flags):
    assert {"-r", "-rn"} & set(sent(site, restartable=restartable)) == flags


def test_an_array():
    lsf, shell = backend(ACCEPTED)
    assert lsf.submit(batch(size=3, max_running=2)) == ["4[1]", "4[2]", "4[3]"]
    assert value(shell.calls[0].argv, "-J") == f"{TOKEN}[1-3]%2"


def test_an_array_past_the_limit_is_never_sent():
    with pytest.raises(ArrayTooLargeError, match="at most 1000"):
        backend()[0].submit(batch(size=1001))


def test_bsub_tries_once_and_sees_no_enclosing_job():
    lsf, shell = backend(ACCEPTED)
    lsf.submit(batch())
    (call,) = shell.calls
    assert (call.env, call.cwd) == ({"LSB_NTRIES": "1"}, Path("/"))
    assert call.stdin == "#!/bin/bash\nunset LSB_NTRIES\ntrue\n"

    def removed(name):
        return any(re.fullmatch(pattern.replace("*", ".*"), name) for pattern in call.unset)

    assert all(map(removed, ["LSB_JOBID", "LSB_JOBINDEX", "LSB_MCPU_HOSTS", "LS_SUBCWD", "BSUB_QUIET"]))
    assert all(map(removed, ["LSB_DEFAULTQUEUE", "LSB_DEFAULTPROJECT"]))
    assert not removed("LSF_ENVDIR")


@settings(max_examples=25)
@given(st.text(st.sampled_from("a1 %JI'\"$`\\\n;&é\udcff"), max_size=12))
def test_the_log_may_lie_in_any_folder(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("log") / f"%J{name}"
    folder.mkdir()
    job = replace(batch(folder=folder), script="#!/bin/bash\necho trouble >&2\n")
    assert "-e" not in sent(folder=folder)
    subprocess.run(["bash"], input=command.script(job).encode("ascii"), check=True, env={"PATH": os.defpath})
    assert (folder / "log").read_text() == "trouble\n"


@pytest.mark.parametrize(
    ("site", "native", "words"),
    [
        (LSF10, ["-G", "physics", "-x"], ["-G", "physics", "-x"]),
        (LSF10, "-app big -x", ["-app", "big", "-x"]),
        (LSF10, ["-R 'a && b'", "-R", "order[ut]"], ["-R", "a && b", "-R", "order[ut]"]),
        (VOLCLAVA, ["-H", "-c", "5"], ["-H", "-c", "5"]),
    ],
)
def test_native_options_are_added(site, native, words):
    assert sent(site, native=native)[-len(words) :] == words


def test_volclava_gets_one_requirement_string():
    argv = sent(resources={"cpus": 2, "memory": GB}, native=["-R", "cs rusage[lic=1]", "-R", "select[ut<1]"])
    assert argv.count("-R") == 1
    assert value(argv, "-R") == "select[(ut<1) && (cs)] rusage[lic=1:mem=1024] span[hosts=1]"


@pytest.mark.parametrize(
    ("site", "native", "message"),
    [
        *((VOLCLAVA, [flag, "x"], "might misread") for flag in ("-env", "-app", "-outdir", "-gpu", "-We")),
        (OPENLAVA, ["-env", "all"], "OpenLava 4.0 has no bsub option -env"),
        (LSF10, ["-oo", "x"], "use stdin, stdout"),
        (LSF10, ["-J", "x"], "use name"),
        (LSF10, ["-K"], "would not submit"),
        (LSF10, ["-x", "rm"], "'rm' is no bsub option"),
        (LSF10, ["--qos=high"], "is no bsub option"),
        (LSF10, ["-G"], "needs a value"),
        (LSF10, ["-G", "-x"], "needs a value"),
        (LSF10, ["-n", "4"], "repeats"),
        (LSF10, ["-R 'x"], "cannot be split"),
        (LSF10, {"G": 1}, "a list of words"),
        (VOLCLAVA, ["-R", "span[ptile=1]"], "sets span"),
        (VOLCLAVA, ["-R", "rusage[mem=1]"], "sets mem"),
    ],
)
def test_native_options_that_would_change_the_job_are_refused(site, native, message):
    with pytest.raises(SpecError, match=message):
        sent(site, native=native, resources={"cpus": 2, "memory": GB})


@pytest.mark.parametrize(
    ("site", "parents", "paired", "condition"),
    [
        (LSF9, ["7", "5[2]"], False, "ended(5[2])&&ended(7)"),
        (LSF9, [f"5[{i}]" for i in range(1, 10)], False, "ended(5)"),
        (LSF9, ["5[1]", "5[2]"], True, "ended(5[*])"),
        (LSF9, ["5[2]", "5[1]"], True, "ended(5[1])&&ended(5[2])"),
        (LSF9, ["5[1]", "6[2]"], True, "ended(5[1])&&ended(6[2])"),
        # There, ended() alone is true of a pending parent.
        (VOLCLAVA, ["7"], True, "started(7)&&ended(7)"),
        (VOLCLAVA, ["5[1]", "5[2]"], True, "started(5[*])&&ended(5[*])"),
        (OPENLAVA, [f"5[{i}]" for i in range(1, 10)], False, "numended(5,*)"),
    ],
)
def test_ordering(site, parents, paired, condition):
    after = tuple(handle(job, "p") for job in parents)
    assert value(sent(site, after=after, paired=paired, size=len(after)), "-w") == condition


@pytest.mark.parametrize(("site", "name", "job"), [(LSF9, TOKEN, "4"), (VOLCLAVA, f"{TOKEN}[1-1]", "4[1]")])
def test_a_single_child_is_an_array_where_a_plain_job_could_start_early(site, name, job):
    lsf, shell = backend(ACCEPTED, site=site)
    assert lsf.submit(batch(after=(handle("3", "p"),))) == [job]
    assert value(shell.calls[0].argv, "-J") == name


def test_a_long_condition_names_whole_arrays_and_a_longer_one_is_refused():
    after = tuple(handle(f"{job}[{index}]", "p") for job in range(1, 101) for index in range(1, 9))
    assert value(sent(LSF9, after=after), "-w") == "&&".join(f"ended({job})" for job in range(1, 101))
    with pytest.raises(UnknownParentError, match="dependency on 999 jobs"):
        sent(LSF9, after=tuple(handle(str(job), "p") for job in range(1, 1000)))


def test_a_forgotten_parent_is_left_out():
    forgotten, running = last("clean_period", "bjobs -w"), recorded("master_down", "bjobs -w")[0]
    listing = said("bjobs", running["stdout"], forgotten["stderr"], 255)
    lsf, shell = backend(last("clean_period", "bsub"), listing, ACCEPTED)
    assert lsf.submit(batch(after=(handle("96", "forgotten"), handle("94", "survivor")))) == ["4[1]"]
    assert value(shell.calls[-1].argv, "-w") == "started(94)&&ended(94)"


def test_a_parent_that_is_forgotten_between_two_tries_is_no_refusal():
    refusal = last("clean_period", "bsub")
    lsf, _ = backend(refusal, recorded("master_down", "bjobs -w")[0], refusal)
    with pytest.raises(UnavailableError, match="No matching job"):
        lsf.submit(batch(after=(handle("94", "survivor"),)))


REFUSALS = [
    row
    for name in ("rejected_requests", "unknown_queue", "options_of_ibm_lsf")
    for row in recorded(name, "bsub")
    if row["rc"]
]


@pytest.mark.parametrize("row", REFUSALS, ids=lambda row: " ".join(row["argv"][3:]))
def test_a_refusal_is_in_lsfs_words(row):
    with pytest.raises(RejectedError) as caught:
        backend(row)[0].submit(batch())
    assert str(caught.value).startswith(row["stderr"].splitlines()[0])
    assert "Usage" not in str(caught.value)


@pytest.mark.parametrize("rest", [ACCEPTED, last("unknown_queue", "bsub")], ids=["accepted", "refused"])
def test_the_id_of_a_job_that_a_sites_script_sent_is_not_taken(rest):
    other = recorded("exit_0", "bsub")[0]["stdout"]
    with pytest.raises(UnavailableError):
        backend(rest | {"stdout": other + rest["stdout"]})[0].submit(batch())


def test_find_adopts_a_job_whose_bsub_gave_no_answer():
    lsf, shell = backend(*recorded("master_frozen"))
    with pytest.raises(UnavailableError):
        lsf.submit(batch(token="ab-0c1d2e3f"))
    assert lsf.find(batch(token="ab-0c1d2e3f")) == ["93"]
    assert commands(shell)[1] == "bjobs -a -w -J ab-0c1d2e3f*"


def test_find_gives_every_element():
    lsf, _ = backend(recorded("array_throttle", "bjobs -w")[0])
    assert lsf.find(batch(token="thr", size=4)) == ["16[1]", "16[2]", "16[3]", "16[4]"]


@pytest.mark.parametrize(("token", "found"), [("forgotten", ["96"]), ("another", None)])
def test_find_looks_in_the_history(token, found):
    absent = last("master_down", "bjobs -a -w -J")
    absent["stderr"] = absent["stderr"].replace("while_down", f"{token}*")
    assert backend(absent, last("clean_period", "bhist -l"))[0].find(batch(token=token)) == found
