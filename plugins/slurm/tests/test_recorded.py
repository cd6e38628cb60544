"""The hooks against what Slurm 22.05.8 really printed. `case` names the situation in each recorded call."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.slurm.tests.helpers import make_batch, make_handles

from anybatch import (
    AnybatchError,
    ConfigError,
    QueueFullError,
    RejectedError,
    State,
    Status,
    UnavailableError,
    UnreadableError,
)
from anybatch.testing import ReplayShell
from anybatch_slurm import Slurm, _accounting, _ids, _logs, _status

DATA = Path(__file__).with_name("data")
CALLS = [json.loads(line) for line in (DATA / "slurm-22.05.jsonl").read_text().splitlines()]
# What each job did, with its id, and the state, code and signal that it must come out with.
ENDINGS = {
    ("ok", "1"): (State.SUCCEEDED, 0, None),
    ("three", "2"): (State.FAILED, 3, None),
    ("killed", "3"): (State.FAILED, None, 9),
    ("cancelled", "4"): (State.CANCELLED, None, 15),
    ("timeout", "5"): (State.TIMEOUT, None, 15),
    ("memory", "6_0"): (State.FAILED, 3, None),
    ("memory", "6_1"): (State.OUT_OF_MEMORY, None, 9),
    ("steps", "7"): (State.SUCCEEDED, 0, None),
    ("never", "8_2"): (State.CANCELLED, None, None),
    ("preempted", "11"): (State.PREEMPTED, None, 15),
    ("nodefail", "13"): (State.NODE_FAILURE, None, None),
}


HEADERS = {call["argv"][0]: call["stdout"] for call in CALLS if call["case"] == "header"}
BANNER = "+--------+\n| Monday |\n+--------+\n\n2027\n"


def with_header(call):
    """Rows were recorded with --noheader, and the headers by themselves."""
    if call["rc"] or "--noheader" not in call["argv"]:
        return call
    cluster, text = re.fullmatch(r"(CLUSTER: \w+\n|)(.*)", call["stdout"], re.DOTALL).groups()
    return call | {"stdout": cluster + HEADERS[call["argv"][0]] + text}


def calls(*cases):
    return [with_header(call) for case in cases for call in CALLS if call["case"] == case]


def replaying(recording, **options):
    return Slurm(ReplayShell(recording, match="program"), **options)


def handle(name, native):
    return make_handles([native], name.ljust(12, "0"), DATA / "folders" / name)[0]


def edited(case, old, new):
    recording = calls(case)
    assert old in recording[0]["stdout"]
    return [call | {"stdout": call["stdout"].replace(old, new)} for call in recording]


ENDED = [handle(*job) for job in ENDINGS]
WAITING = [handle("waiting", f"14_{task}") for task in range(40)]
RUNNING = handle("running", "15")


@pytest.mark.parametrize("case", ["ended", "forgotten"])
def test_endings_read_the_same_from_the_controller_and_from_accounting(case):
    infos = replaying(calls(case)).exit_info(ENDED)
    assert [(infos[h].state, infos[h].exit_code, infos[h].signal) for h in ENDED] == list(ENDINGS.values())
    assert infos[handle("steps", "7")].host == "n1"
    never, hog = infos[handle("never", "8_2")], infos[handle("memory", "6_1")]
    assert (never.host, never.started, never.usage.wall_seconds) == (None, None, None)
    assert 150 << 20 < hog.usage.max_rss_bytes < 200 << 20
    assert 0 < hog.usage.cpu_seconds < 10
    assert 60 <= infos[handle("timeout", "5")].usage.wall_seconds < 100
    assert datetime(2020, 1, 1, tzinfo=UTC) < hog.started <= hog.ended


def test_lagging_accounting_delays_usage_but_no_cause():
    queue, history = calls("ended")[:2]
    lagging = history | {"stdout": re.sub(r"\|(COMPLETED|TIMEOUT)\|", "|RUNNING|", history["stdout"])}
    ok, timeout = handle("ok", "1"), handle("timeout", "5")
    infos = replaying([queue, lagging]).exit_info([ok, timeout])
    assert {h: info.state for h, info in infos.items()} == {timeout: State.TIMEOUT}


def test_slurms_log_gives_the_cause_when_nothing_else_remembers():
    infos = replaying(calls("forgotten")[:1], accounting=False).exit_info(ENDED)
    stopped = {"cancelled": "4", "timeout": "5", "memory": "6_1", "preempted": "11", "nodefail": "13"}
    expected = {handle(*job): ENDINGS[job][0] for job in stopped.items()}
    assert {h: info.state for h, info in infos.items()} == expected


def test_a_preemption_before_a_restart_is_not_the_end():
    log, starts = ((DATA / "folders/preempted" / name).read_text() for name in ("log", "starts"))
    assert _logs.parse(log, starts + starts.replace("run 0", "run 1")) == {None: None}


def test_live_jobs():
    others = [RUNNING, handle("suspended", "16"), handle("toolong", "17"), handle("toowide", "18")]
    listed = replaying(calls("live")).monitor(WAITING + others)
    assert [n for n, h in enumerate(WAITING) if h in listed] == [*range(0, 30, 2), *range(30, 40)]
    assert listed[WAITING[0]] == Status(State.PENDING, "PartitionDown")
    assert [(listed[h].state, listed[h].parked) for h in others] == [
        (State.RUNNING, False),
        (State.SUSPENDED, False),
        (State.FAILED, True),
        (State.PENDING, False),
    ]
    assert replaying(calls("five minutes later")).monitor(others)[others[3]].parked


def test_a_limit_of_one_partition_among_several_parks_nothing():
    job = handle("toolong", "17")
    assert replaying(edited("live", "|short|", "|short,main|")).monitor([job])[job].state is State.PENDING


def test_a_merged_row_is_asked_about_again():
    listed = replaying(calls("held")).monitor(WAITING)
    assert [h.id for h, status in listed.items() if status.state is State.HELD] == ["14_2"]


def test_an_unknown_state_keeps_the_job_alive():
    assert replaying(edited("live", "RUNNING", "NEW_WORD")).monitor([RUNNING])[RUNNING].state is State.RUNNING


@pytest.mark.parametrize(("old", "new"), [("|", " "), ("30-39%5", "3..."), ("|RUNNING|", "|")])
def test_another_layout_is_no_answer(old, new):
    with pytest.raises(UnavailableError, match="cannot be read"):
        replaying(edited("live", old, new)).monitor([*WAITING, RUNNING])


@pytest.mark.parametrize(("old", "new"), [("30-39%5", "3..."), ("|PENDING|0|n/a|", "|")])
def test_a_row_that_cannot_be_read_is_quoted_and_stops_no_cancel(tmp_path, old, new):
    answer = edited("live", old, new)
    with pytest.raises(UnreadableError, match=r"14\|0,2,4"):
        replaying(answer).monitor(WAITING)
    shell = ReplayShell(answer, calls("cancel some")[-1:], match="program")
    Slurm(shell).cancel(WAITING[30:33])
    assert shell.calls[-1].argv == ("scancel", "14_[30-32]")
    assert replaying(answer).find(make_batch(tmp_path, token=WAITING[0].token)) == ["14"]


@pytest.mark.parametrize("row", ["15 N/A running00000", "15;?", "\x1b[1m15|N/A|running00000|RUNNING"])
def test_a_row_of_ours_in_another_layout_does_not_look_gone(row):
    with pytest.raises(UnreadableError):
        replaying([{"argv": ["squeue"], "stdout": f"{HEADERS['squeue']}{row}\n"}]).monitor([RUNNING])


@pytest.mark.parametrize("row", ["99|?|other", "99 other", "(null)|N/A|other|PENDING"])
def test_a_strangers_odd_row_costs_nothing(row):
    answer = edited("live", HEADERS["squeue"], f"{HEADERS['squeue']}{row}\n")
    assert replaying(answer).monitor([RUNNING]) == {RUNNING: Status(State.RUNNING)}


@given(st.data(), st.sampled_from(["ended", "forgotten"]))
def test_a_field_that_cannot_be_read_costs_only_that_field(data, case):
    spare = {"squeue": range(4, 11), "sacct": range(2, 8)}  # all but the ids, the name and the state
    recording = []
    for call in calls(case):
        column = data.draw(st.sampled_from(spare[call["argv"][0]]))
        value = data.draw(st.sampled_from(["", "N/A", "-1", "1.5", "1:2:3", "9" * 5000, "²", "a b"]))
        header, *table = (line.split("|") for line in call["stdout"].splitlines())
        for fields in (row for row in table if len(row) >= len(header)):  # not the rest of a long name
            fields[column] = value
        recording.append(call | {"stdout": "".join("|".join(row) + "\n" for row in [header, *table])})
    infos = replaying(recording).exit_info(ENDED)
    assert [infos[h].state for h in ENDED] == [state for state, _, _ in ENDINGS.values()]


def test_line_ends_of_a_terminal_change_nothing():
    assert replaying(edited("live", "\n", "\r\n")).monitor(WAITING) == replaying(calls("live")).monitor(
        WAITING
    )


@pytest.mark.parametrize("case", ["ended", "forgotten"])
def test_banners_around_an_answer_change_nothing(case):
    noisy = [call | {"stdout": BANNER + call["stdout"] + BANNER, "stderr": BANNER} for call in calls(case)]
    assert replaying(noisy).exit_info(ENDED) == replaying(calls(case)).exit_info(ENDED)


def test_an_answer_that_is_empty_or_cut_off_in_a_line_is_none():
    (call,) = calls("live")
    cuts = [call["stdout"][:length] for length in range(len(call["stdout"]))]
    for text in [BANNER, *(cut for cut in cuts if not cut.endswith("\n"))]:
        with pytest.raises(UnavailableError):
            replaying([call | {"stdout": text}]).monitor([RUNNING])


@pytest.mark.parametrize(
    ("code", "text"),
    [(0, "2"), (1, "2"), (1, "21\n"), (0, "21;tes"), (0, f"21\n{BANNER}"), (0, f"{BANNER}21\n")],
)
def test_an_uncertain_answer_of_sbatch_is_neither_an_id_nor_a_refusal(tmp_path, code, text):
    with pytest.raises(UnavailableError):
        replaying([{"argv": ["sbatch"], "rc": code, "stdout": text}]).submit(make_batch(tmp_path))


def test_a_banner_hides_neither_an_id_nor_a_refusal(tmp_path):
    (taken,), (refused,) = calls("cluster submit"), calls("bad partition")
    assert replaying([taken | {"stdout": f"Hello\n{taken['stdout']}Bye"}]).submit(make_batch(tmp_path)) == [
        "21"
    ]
    with pytest.raises(RejectedError, match="invalid partition"):
        replaying([refused | {"stdout": BANNER}]).submit(make_batch(tmp_path))


def test_a_strangers_name_with_bars_and_newlines_disturbs_nothing():
    reused, ours = handle("older", "157"), handle("ours", "156")
    queue, accounting = calls("stranger")
    assert list(replaying([queue, *calls("folders")]).monitor([reused, ours])) == [ours]
    assert list(replaying([queue, *calls("folders"), accounting]).exit_info([reused, ours])) == [ours]


def test_a_job_under_another_name_is_not_gone_while_its_folder_is_unknown():
    answers = [*edited("live", RUNNING.token, "renamed"), {"argv": ["squeue"], "stdout": BANNER}]
    with pytest.raises(UnreadableError):
        replaying(answers).monitor([RUNNING])


def test_an_extra_column_is_reported_and_stops_no_cancel():
    answer = edited("live", "\n", "|x\n")
    with pytest.raises(UnreadableError, match=r"15\|N/A"):
        replaying(answer).monitor([RUNNING])
    shell = ReplayShell(answer, calls("cancel some")[-1:], match="program")
    Slurm(shell).cancel([RUNNING])
    assert shell.calls[-1].argv == ("scancel", "15")


def test_cancel_names_ranges_of_what_is_still_there():
    shell = ReplayShell(calls("cancel some"), match="program")
    Slurm(shell).cancel([*WAITING[29:35], WAITING[36]])
    assert shell.calls[-1].argv == ("scancel", "14_[30-34,36]")


def test_100000_waiting_tasks_take_one_query_and_one_word_to_cancel():
    queue = edited("live", "30-39%5", "0-99999")
    queue[0]["stdout"] = queue[0]["stdout"].replace("".join(f"{n}," for n in range(0, 30, 2)), "")
    tasks = make_handles(_ids.element_ids("14", 100_000), WAITING[0].token)
    shell = ReplayShell(queue * 2, calls("cancel some")[-1:], match="program")
    assert len(Slurm(shell).monitor(tasks)) == 100_000
    Slurm(shell).cancel(tasks)
    assert [call.argv[-1] for call in shell.calls] == ["--jobs=14", "--jobs=14", "14"]


def test_a_long_list_of_ids_is_still_one_query():
    jobs = make_handles(map(str, range(10**7, 10**7 + 20_000)))
    assert list(replaying(calls("live")).monitor([*jobs, RUNNING])) == [RUNNING]


def test_a_job_that_ends_before_the_command_is_no_error_but_an_outage_is():
    replaying(calls("live", "hold ended")).control(WAITING, "hold", None)
    with pytest.raises(UnavailableError, match="Unable to contact"):
        replaying(calls("live", "down scancel")).cancel([RUNNING])


@pytest.mark.parametrize(
    ("case", "error", "words"),
    [
        ("bad partition", RejectedError, "invalid partition specified: nope"),
        ("bad flag", RejectedError, "unrecognized option"),
        ("bad memory", RejectedError, "Memory specification can not be satisfied"),
        ("submit limit", QueueFullError, "AssocMaxSubmitJobLimit"),
        ("table full", QueueFullError, "temporarily unable"),
        ("frozen", UnavailableError, "Socket timed out"),
        ("down submit", UnavailableError, "Unable to contact"),
    ],
)
def test_sbatch_failures(tmp_path, case, error, words):
    with pytest.raises(error, match=words):
        replaying(calls(case)).submit(make_batch(tmp_path))


def test_a_prefix_that_fails_is_no_refusal(tmp_path):
    shell = ReplayShell([{"argv": ["sbatch"], "rc": 255, "stderr": "link is gone"}], match="program")
    shell.prefix = ("ssh", "localhost")
    with pytest.raises(UnavailableError, match="link is gone"):
        Slurm(shell).submit(make_batch(tmp_path))


def test_a_forgotten_id_is_an_answer_and_an_outage_is_not():
    assert replaying(calls("forgotten one")).monitor(ENDED[:1]) == {}
    with pytest.raises(UnavailableError, match="Unable to contact"):
        replaying(calls("down monitor")).monitor(ENDED[:1])


def test_with_accounting_down_the_controller_still_speaks():
    last = handle("last", "23")
    assert replaying(calls("accounting down")).exit_info([last, ENDED[0]])[last].exit_code == 3
    with pytest.raises(UnavailableError, match="Connection refused"):
        replaying(calls("accounting down, forgotten")).exit_info(ENDED[:1])


def test_no_accounting_is_no_outage():
    no_trace = [*calls("forgotten one"), calls("no accounting")[1]]
    assert replaying(no_trace).exit_info(ENDED[:1]) == {}


def test_find(tmp_path):
    never = make_batch(tmp_path, size=2, token="never0000000")
    assert replaying(calls("find forgotten")).find(never) == ["8_0", "8_1"]
    assert replaying(calls("find nothing")).find(never) is None
    assert replaying([calls("find nothing")[0], calls("accounting down")[1]]).find(never) is None


def test_find_gives_accounting_only_seconds(tmp_path):
    shell = ReplayShell(calls("find nothing")[:1], [{"argv": ["sacct"], "rc": None}], match="program")
    assert Slurm(shell).find(make_batch(tmp_path)) is None
    assert shell.calls[-1].timeout <= 10


def test_a_named_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "absent"))
    assert replaying(calls("cluster submit"), cluster="testbed").submit(make_batch(tmp_path)) == ["21"]
    assert RUNNING in replaying(calls("cluster monitor"), cluster="testbed").monitor([RUNNING])
    found = replaying(calls("config"), cluster="testbed").capabilities()
    assert (found.site, found.max_array_size, found.version) == ("testbed", 100, "22.05.8")
    with pytest.raises(ConfigError, match="No cluster 'nowhere'"):
        replaying(calls("cluster unknown"), cluster="nowhere").capabilities()


@given(st.sets(st.integers(0, 60), min_size=1))
def test_task_lists_name_exactly_their_tasks(tasks):
    (word,) = _ids.format_tasks("7", tasks)
    assert [task for part in _ids.parse_tasks(word[3:-1]) for task in part] == sorted(tasks)


def test_a_scattered_list_is_split_into_short_words():
    words = _ids.format_tasks("7", range(0, 100_000, 2))
    assert max(map(len, words)) < 20_000
    assert sum(len(_ids.parse_tasks(word[3:-1])) for word in words) == 50_000


@st.composite
def damaged(draw, text):
    pieces = st.sampled_from(["", "|", "\n", "-", "9" * 30, "[", ".", ":", "²", "\udcff"]) | st.text(
        max_size=9
    )
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(pieces) + text[at + draw(st.sampled_from([0, 1, 2, 12, 300])) :]
    return text


class WithFolders(ReplayShell):
    """Lists the working folders whenever it is asked, as it is after damage to a name."""

    def run(self, argv, **options):
        if argv[-1] == "--Format=WorkDir:":
            return ReplayShell(calls("folders")).run(argv)
        return super().run(argv, **options)


@given(st.data(), st.sampled_from(["live", "ended", "forgotten"]))
def test_a_damaged_answer_gives_our_error_or_ends_no_live_job(data, case):
    recording = [call | {"stdout": data.draw(damaged(call["stdout"]))} for call in calls(case)]
    recording += calls("no accounting")[1:] * 2
    try:
        infos = Slurm(WithFolders(recording, match="program")).exit_info([*ENDED, *WAITING, RUNNING])
    except AnybatchError as error:
        assert isinstance(error, UnavailableError)
    else:
        assert all(info.state.ended for info in infos.values())
        assert infos.keys() <= set(ENDED)
        succeeded = {job for job, info in infos.items() if info.state is State.SUCCEEDED}
        assert succeeded <= {handle("ok", "1"), handle("steps", "7")}


@given(st.text(), st.text(), st.booleans())
def test_garbage_ends_no_job(queue, history, with_headers):
    if with_headers:
        queue, history = HEADERS["squeue"] + queue, HEADERS["sacct"] + history
    recording = [{"argv": ["squeue"], "stdout": queue}, *[{"argv": ["sacct"], "stdout": history}] * 2]
    for hook in ("monitor", "exit_info"):
        try:
            answer = getattr(Slurm(WithFolders(recording, match="program")), hook)([*WAITING, RUNNING])
        except UnavailableError:
            continue
        assert not any(found.state.ended for found in answer.values())


@given(st.data())
def test_a_damaged_log_can_be_read_and_gives_no_success(data):
    texts = [data.draw(damaged((DATA / "folders/memory" / name).read_text())) for name in ("log", "starts")]
    causes = {cause.state for cause in _logs.parse(*texts).values() if cause}
    assert causes <= {State.OUT_OF_MEMORY, State.CANCELLED}  # the two that the log names


@given(st.text())
def test_a_log_of_garbage_ends_no_job(log):
    assert _logs.parse(log, (DATA / "folders/memory/starts").read_text()) == {0: None, 1: None, 2: None}


def test_the_recordings_are_of_the_formats_that_are_asked_for():
    asked = {word for call in CALLS for word in call["argv"] if word.lower().startswith("--format=")}
    assert asked == {
        f"--Format={_status.FORMAT}",
        "--Format=WorkDir:",
        f"--format={_accounting.FORMAT}",
    }
