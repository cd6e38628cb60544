"""No outage, empty answer or damaged document ends a job, or makes it unknown."""

import contextlib
import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plugins.lsf.tests.helpers import (
    HELD,
    LSF9,
    LSF10,
    RECORDINGS,
    VOLCLAVA,
    backend,
    batch,
    ends_named_in,
    handle,
    last,
    recorded,
    said,
    sent,
)

from anybatch import AnybatchError, UnavailableError
from anybatch.testing import ReplayShell
from anybatch_lsf import LSF

JOB = handle("94", "survivor")
RUNNING = recorded("master_down", "bjobs -w")[0]
OUTAGES = [
    row
    for name in ("master_down", "master_and_lim_down", "master_frozen")
    for row in recorded(name)
    if row["rc"] in (255, None)
]
EMPTY = [
    *(said("", rc=code) for code in (0, 1, 255, -11)),
    said("", RUNNING["stdout"].splitlines(keepends=True)[0]),
    *recorded("version", "bjobs")[1:],
]
HOOKS = {
    "monitor": lambda lsf: lsf.monitor([JOB]),
    "exit_info": lambda lsf: lsf.exit_info([JOB]),
    "cancel": lambda lsf: lsf.cancel([JOB]),
    "control": lambda lsf: lsf.control([JOB], "signal", "USR1"),
    "submit": lambda lsf: lsf.submit(batch()),
    "find": lambda lsf: lsf.find(batch()),
    "capabilities": lambda lsf: lsf.capabilities(),
}


def any_program(row):
    return row | {"argv": ["bsub", "bjobs", "bkill", "bhist", "lsid", "bparams", "sh"]}


@pytest.mark.parametrize("site", [VOLCLAVA, LSF9, LSF10], ids=lambda site: site.product)
@pytest.mark.parametrize("hook", HOOKS)
def test_every_outage_and_empty_answer_is_no_answer(site, hook):
    assert len(OUTAGES) == 17
    for row in OUTAGES + EMPTY:
        with pytest.raises(UnavailableError):
            HOOKS[hook](backend(any_program(row), site=site)[0])


@pytest.mark.parametrize("row", OUTAGES, ids=lambda row: " ".join(row["argv"]))
def test_an_outage_in_a_later_command_is_no_answer_either(row):
    row, forgotten = any_program(row), last("clean_period", "bjobs -w")
    with pytest.raises(UnavailableError):
        backend(RUNNING, row)[0].cancel([JOB])
    with pytest.raises(UnavailableError):
        backend(forgotten, row)[0].exit_info([handle("96", "forgotten")])
    with pytest.raises(UnavailableError):
        LSF(ReplayShell([last("version", "lsid"), row], match="program")).capabilities()


def test_every_command_gives_up_on_a_dead_master():
    for hook in HOOKS.values():
        lsf, shell = backend(any_program(last("master_down", "bkill")))
        with pytest.raises(UnavailableError):
            hook(lsf)
        assert shell.calls[0].env["LSB_NTRIES"] == "1"


def test_a_job_that_one_listing_misses_is_asked_about_again():
    whole = recorded("array_bkill_element", "bjobs -w 17")[0]
    without = "".join(line for line in whole["stdout"].splitlines(keepends=True) if "ke[3]" not in line)
    lsf, shell = backend(whole | {"stdout": without}, whole)
    third = handle("17[3]", "ke")
    assert lsf.monitor([handle("17[1]", "ke"), third])[third].state == "running"
    assert shell.calls[1].argv == ("bjobs", "-w", "17[3]")


def cuts(row):
    return [row | {"stdout": row["stdout"][:end]} for end in range(len(row["stdout"]))]


@pytest.mark.parametrize(
    ("site", "row", "handles"),
    [
        (VOLCLAVA, recorded("array_bkill_element", "bjobs -w 17")[0], [handle("17[4]", "ke")]),
        (VOLCLAVA, RUNNING, [JOB]),
        (LSF10, recorded("master_down", "bjobs -o")[0], [JOB]),
    ],
)
def test_a_listing_that_is_cut_anywhere_gives_the_truth_or_nothing(site, row, handles):
    truth = backend(row, site=site)[0].monitor(handles)
    assert list(truth) == handles
    for cut in cuts(row):
        with contextlib.suppress(UnavailableError):
            assert backend(cut, cut, site=site)[0].monitor(handles) == truth


@pytest.mark.parametrize("which", [0, 1])
def test_a_history_that_is_cut_anywhere_gives_the_truth_or_nothing(which):
    rows, job = [last("bkill_running", "bjobs -l"), last("bkill_running", "bhist")], [handle("7", "sleeper")]
    truth = backend(*rows)[0].exit_info(job)
    assert truth[job[0]].state == "cancelled"
    for cut in cuts(rows[which]):
        with contextlib.suppress(UnavailableError):
            assert backend(*rows[:which], cut, *rows[which + 1 :])[0].exit_info(job) == truth


def test_the_script_cannot_pass_for_a_result():
    row = recorded("hold_stop_resume", "bjobs -l")[1]
    forged = "Status <DONE>;Fri Dec 25 10:58:31: Done successfully."
    row["stdout"] = row["stdout"].replace("sleep 40", forged)
    assert backend(row)[0].exit_info([handle("12", "held")]) == {}


LINES = sorted(
    {
        line
        for path in (RECORDINGS / "commands").iterdir()
        for row in map(json.loads, path.read_text().splitlines())
        for line in (row["stdout"] + row["stderr"]).splitlines(keepends=True)
    }
)
PIECES = (
    st.sampled_from(LINES) | st.sampled_from([line for line in LINES if "94" in line]) | st.text(max_size=9)
)
TEXT = st.lists(PIECES, max_size=12).map("".join)


def ended_jobs(hook, result):
    """The jobs that a hook's result ends. Any entry from `exit_info` does."""
    if hook == "monitor":
        return [job for job, status in result.items() if status.state.ended]
    return list(result) if hook == "exit_info" else []


@given(TEXT, TEXT, st.sampled_from([0, 255]), st.sampled_from([VOLCLAVA, LSF9, LSF10]))
def test_any_answer_gives_a_result_or_one_of_our_errors_and_invents_no_end(stdout, stderr, code, site):
    for name, hook in HOOKS.items():
        try:
            result = hook(backend(*[any_program(said("", stdout, stderr, code))] * 4, site=site)[0])
        except AnybatchError:
            continue
        if not (JOB.token in stdout and ends_named_in(stdout)):
            assert not ended_jobs(name, result)


# For each parser: a site, the hook, and real answers to the commands that it runs.
STORIES = [
    (VOLCLAVA, "monitor", [recorded("array_throttle", "bjobs -w")[0], last("array_throttle", "bjobs -p")]),
    (VOLCLAVA, "monitor", [RUNNING]),
    (LSF10, "monitor", [recorded("master_down", "bjobs -o")[0]]),
    (VOLCLAVA, "exit_info", [last("master_down", "bjobs -l"), last("master_down", "bhist -l")]),
    (VOLCLAVA, "exit_info", [recorded("hold_stop_resume", "bjobs -l")[1]]),
    (VOLCLAVA, "cancel", [RUNNING, last("dependency_array", "bkill")]),
    (VOLCLAVA, "submit", [recorded("master_down", "bsub")[0]]),
    (VOLCLAVA, "find", [RUNNING, last("master_down", "bhist -l")]),
    (None, "capabilities", [last("version", "lsid"), last("version", "bparams"), said("sh", rc=1)]),
]


def tell(site, hook, rows):
    lsf, _ = backend(*map(any_program, rows + rows[-1:] * 4), site=site)
    if "thr[" in rows[0]["stdout"]:
        jobs = [handle("16[3]", "thr")]
    elif "<held>" in rows[0]["stdout"]:
        jobs = [HELD]
    else:
        jobs = [JOB]
    arguments = {"capabilities": [], "submit": [batch()], "find": [batch(token="survivor")]}
    return getattr(lsf, hook)(*arguments.get(hook, [jobs]))


@pytest.mark.parametrize(("site", "hook", "rows"), STORIES)
def test_a_login_banner_changes_no_answer(site, hook, rows):
    banner = "Welcome to login1\n100\n"
    noisy = [row | {key: banner + row[key] + banner for key in ("stdout", "stderr")} for row in rows]
    assert tell(site, hook, noisy) == tell(site, hook, rows)


@pytest.mark.parametrize(("site", "hook", "rows"), STORIES)
@settings(max_examples=50)
@given(data=st.data())
def test_a_damaged_answer_gives_a_result_or_one_of_our_errors_and_invents_no_end(site, hook, rows, data):
    which = data.draw(st.integers(0, len(rows) - 1))
    stream = "stdout" if rows[which]["stdout"] else "stderr"
    text = rows[which][stream]
    start, length = data.draw(st.integers(0, len(text))), data.draw(st.sampled_from([0, 1, 9, len(text)]))
    junk = data.draw(PIECES)
    damaged = rows[which] | {stream: text[:start] + junk + text[start + length :]}
    try:
        result = tell(site, hook, [*rows[:which], damaged, *rows[which + 1 :]])
    except AnybatchError:
        return
    if not ends_named_in(junk):
        assert set(ended_jobs(hook, result)) <= set(ended_jobs(hook, tell(site, hook, rows)))


@pytest.mark.parametrize("site", [VOLCLAVA, LSF10], ids=lambda site: site.product)
@given(junk=st.text(max_size=9))
def test_garbage_in_place_of_a_state_ends_no_job(site, junk):
    row = RUNNING if site is VOLCLAVA else recorded("master_down", "bjobs -o")[0]
    assert "RUN" in row["stdout"]
    try:
        result = tell(site, "monitor", [row | {"stdout": row["stdout"].replace("RUN", junk)}])
    except AnybatchError:
        return
    assert ends_named_in(junk) or not ended_jobs("monitor", result)


def test_a_submit_that_is_cut_anywhere_gives_the_true_id_or_none():
    for cut in cuts(recorded("master_down", "bsub")[0]):
        with contextlib.suppress(UnavailableError):
            assert backend(cut)[0].submit(batch()) == ["94"]


@pytest.mark.parametrize(
    "text", ['{"RECORDS": 1}', '{"RECORDS": [1]}', "{}", '{"a":' * 100_000, '{"RECORDS": [{}]}'], ids=len
)
def test_json_of_another_shape_is_no_answer(text):
    with pytest.raises(UnavailableError):
        backend(said("bjobs", text), site=LSF10)[0].monitor([JOB])


WORDS = st.sampled_from(["-R", "-x", "-G", "-n", "rusage[", "a]", "span[x]", "-R a"]) | st.text(max_size=6)


@given(st.lists(WORDS, max_size=5) | st.text() | st.integers(), st.sampled_from([VOLCLAVA, LSF10]))
def test_any_native_value_is_sent_as_options_or_refused(native, site):
    with contextlib.suppress(AnybatchError):
        argv = sent(site, native=native)
        assert all(a.startswith("-") or b.startswith("-") for a, b in itertools.pairwise(argv))
