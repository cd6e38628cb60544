"""The submit description."""

import dataclasses
import os
import re
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from plugins.htcondor.tests.helpers import HOSTILE, make_batch

from anybatch import Batch, Client, ConfigError, Resources, Shell, SpecError
from anybatch_htcondor import HTCondor
from anybatch_htcondor._description import literal

PLAIN = Batch(script="", name="t0", token="t0", folder=Path("/spool/of my own"))
TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0") | st.sampled_from(HOSTILE))


def lines(**fields):
    *text, last = HTCondor(Shell()).preview(dataclasses.replace(PLAIN, **fields)).splitlines()
    assert last == "queue 1"
    return dict(line.split(" = ", 1) for line in text)


def test_a_preview_names_no_folder_and_writes_nothing(tmp_path):
    batch = make_batch(tmp_path / "my spool", size=3, max_running=2)
    text = HTCondor(Shell()).preview(batch)
    assert "max_materialize = 2\n" in text
    assert "spool" not in text
    assert not os.listdir(batch.folder)


@given(TEXT, TEXT)
def test_text_adds_no_line_and_no_macro(text, folder):
    found = lines(
        resources=Resources(hosts=(text,), gpus=1, gpu_type=text or "x"), folder=Path("/$", "x" + folder[:50])
    )
    usual = lines(resources=Resources(hosts=("a",), gpus=1, gpu_type="a"), folder=Path("/$"))
    assert found.keys() == usual.keys()
    assert all(
        re.fullmatch(r"[ -#%-~]*", re.sub(r"\$\(ProcId\)|\$\$\(Machine:\)", "", value))
        for value in found.values()
    )


@pytest.mark.scheduler("htcondor")
@settings(max_examples=15)
@example(HOSTILE)
@given(TEXT)
def test_htcondor_reads_a_literal_back(text):
    expression = f'strcat("<", {literal(text)}, ">")'
    assert Shell().run(["condor_status", "-schedd", "-af", expression]).stdout == f"<{text}>\n"


@pytest.mark.parametrize("native", ["+Site = 3", ["MY.Site=3"], {"+Site": 3}])
def test_native_takes_a_line_a_list_or_a_table(native):
    assert lines(native=native)["my.Site"] == "3"


def test_native_adds_to_our_conditions_and_replaces_our_defaults():
    found = lines(native=["Requirements = A || B", "periodic_remove = C", "JOB_MAX_VACATE_TIME = 5"])
    assert found["requirements"] == f"({lines()['requirements']}) && (A || B)"
    assert found["periodic_remove"] == f"({lines()['periodic_remove']}) || (C)"
    assert found["job_max_vacate_time"] == "5"


@pytest.mark.parametrize(
    "native",
    [
        "queue 5",
        "a = 1\nqueue",
        "a = 1 \\",
        "a =",
        "",
        3,
        [["a = 1"]],
        {"a": None},
        "Log = x",
        "+AnybatchToken = 1",
    ],
)
def test_a_native_line_that_would_break_the_description_is_refused(native):
    with pytest.raises(SpecError, match="native for htcondor"):
        lines(native=native)


@pytest.mark.parametrize(
    "key",
    """max_idle materialize_max_idle JobMaterializeMaxIdle JobMaterializeLimit +JobMaterializeLimit
    SUBMIT.max_idle MY.JobMaterializePaused success_exit_code JobMaxRetries OnExitRemove +OnExitRemove
    retry_request_memory retry_request_memory_max retry_request_disk on_evict_checks +TransformOnEvict
    checkpoint_exit_code +SuccessCheckpointExitSignal IsNoopJob +IsNoopJob skip_if_dataflow shell
    arguments2 +Cmd +Arguments +Environment stdout Iwd job_iwd remote_initialdir TransferOutputFiles
    output_directory UserLog +UserLogUseXML ProcId +JobStatus +NumJobStarts +HoldReasonCode""".split(),  # noqa: SIM905
)
def test_a_key_that_would_take_the_job_out_of_our_hands_is_refused_in_every_spelling(key):
    with pytest.raises(SpecError, match=f"cannot set {re.escape(key)}: "):
        lines(native={key: 1})


@pytest.mark.parametrize(
    "line", ['+Queue = "short"', "+Log = 1", "universe = container", "periodic_release = A", "hold = true"]
)
def test_a_key_that_only_looks_like_one_of_those_is_sent(line):
    assert line.partition(" = ")[2] in lines(native=line).values()


def test_some_keys_are_refused_only_where_they_do_harm():
    assert lines(native="leave_in_queue = true")["leave_in_queue"] == "true"
    with pytest.raises(SpecError, match="max_running"):
        lines(native="leave_in_queue = true", size=3, max_running=1)
    with pytest.raises(SpecError, match="parallel universe"):
        lines(native="universe = Parallel")


@given(
    st.recursive(
        st.none() | st.integers() | TEXT,
        lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
        max_leaves=4,
    )
)
def test_any_native_value_gives_lines_or_our_error(native):
    try:
        assert lines(native=native)["arguments"] == lines()["arguments"]
    except SpecError as error:
        assert "native for htcondor" in str(error)


def test_an_account_is_one_plain_word():
    with pytest.raises(SpecError, match="accounting group"):
        lines(resources=Resources(account="$(x)"))


@pytest.mark.parametrize("options", [{"shared_filesystem": "no"}, {"accounting_group_user": "a\nb"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        Client("htcondor", config={"backends": {"htcondor": options}})
