"""The parsers: other sites' output, round trips and damage."""

import contextlib
import re
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plugins.pbs.tests.helpers import answers, batch, handle, replaying, row

from anybatch import AnybatchError
from anybatch_pbs import _accounting, _ids, _status
from anybatch_pbs._dialects import PRO, TORQUE
from anybatch_pbs._qstat import formats
from anybatch_pbs._qstat.job import Job

PARSERS = {".json": formats.parse_json, ".xml": formats.parse_xml, ".txt": formats.parse_text}
PUBLIC = {
    "openpbs-20.0.1-running.json": ["running", "running"],
    "pbspro-2013-live.txt": ["pending", "pending", "running"],
    "pbspro-2022-history.json": ["held", "succeeded", "timeout", "timeout"],
    "torque-2013-queued.xml": ["pending"],
    "torque-2015-exit-271.txt": ["cancelled", "cancelled", "pending", "running"],
    "torque-2016-array-and-rerun.xml": ["pending", "running", "succeeded", "succeeded", "succeeded"],
    "torque-2018-output-lost.xml": ["succeeded"],
    "torque-4.2-walltime.txt": ["timeout"],
}
# What PBS prints for a job that has ended, or that it will never start.
NAMES_AN_END = re.compile(r"job_state\W+[FXC]\b|too many failed attempts")


def public(shared, name):
    path = shared / "recordings/pbs/public" / name
    listing = PARSERS[path.suffix](path.read_text())
    return [Job(job, attributes) for job, attributes in listing.items() if "[]" not in job]


def test_every_public_sample_is_listed(shared):
    assert {path.name for path in (shared / "recordings/pbs/public").iterdir()} == {*PUBLIC, "SOURCES.md"}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_sample(shared, name):
    dialect = TORQUE if name.startswith("torque") else PRO
    assert sorted(_status.status(job, dialect).state for job in public(shared, name)) == PUBLIC[name]


def test_public_usage_and_parents(shared):
    info = _accounting.exit_info(public(shared, "torque-4.2-walltime.txt")[0], TORQUE)
    assert (info.host, info.usage.wall_seconds, info.usage.max_rss_bytes) == ("brncl-31", 14, 3500 * 1024)
    held = public(shared, "torque-2015-exit-271.txt")[0]
    assert held.awaited_parents == ["549158.service1.head.cb3.example.org"]


@pytest.mark.parametrize(
    ("structured", "parse", "text", "dialect"),
    [
        ("openpbs/exit_3:1", formats.parse_json, "openpbs/exit_3:2", PRO),
        ("openpbs/walltime:3", formats.parse_json, "openpbs/walltime:4", PRO),
        ("torque/walltime:2", formats.parse_xml, "torque/walltime:3", TORQUE),
    ],
)
def test_both_forms_agree(structured, parse, text, dialect):
    (one,), (other,) = (
        parse(row(structured)["stdout"]).items(),
        formats.parse_text(row(text)["stdout"]).items(),
    )
    assert _accounting.exit_info(Job(*one), dialect) == _accounting.exit_info(Job(*other), dialect)


@given(st.text(st.characters(exclude_characters="\n"), max_size=200), st.integers(1, 80))
def test_wrapped_text_comes_back(value, width):
    wrapped = "\n\t".join(value[start : start + width] for start in range(0, len(value), width))
    text = f"Job Id: 1.s\n    Job_Name = a\n    comment = {wrapped}\n    job_state = R\n\n"
    assert formats.parse_text(text)["1.s"]["comment"] == value


@given(st.text(), st.sampled_from(["\n    job_state = F\n", "</Job>", "\udcff", "\x1b"]))
def test_a_variable_cannot_change_a_state(before, trap):
    text = f"Job Id: 1.s\n    Job_Name = a\n    job_state = R\n    Variable_List = X={before}{trap}\n\n"
    assert formats.parse_text(text)["1.s"]["job_state"] == "R"
    job = "<Job_Id>1.s</Job_Id><Job_Name>a</Job_Name><job_state>R</job_state>"
    xml = f"<Data><Job>{job}<Variable_List>{escape(before + trap)}</Variable_List></Job></Data>"
    assert formats.parse_xml(xml)["1.s"]["job_state"] == "R"


@given(
    st.dictionaries(
        st.sampled_from(
            [
                "exit_status",
                "substate",
                "stime",
                "start_time",
                "obittime",
                "depend",
                "hold_types",
                "run_count",
                "exec_host",
                "resources_used.walltime",
                "resources_used.mem",
                "resource_list.walltime",
            ]
        ),
        st.text() | st.integers().map(str) | st.from_regex(r"Fri Dec \d+ \d+:\d+:\d+ \d+", fullmatch=True),
    ),
    st.sampled_from("QHRESFXCMZ"),
    st.sampled_from([PRO, TORQUE]),
)
def test_success_needs_an_ended_job_with_status_zero(attributes, letter, dialect):
    status = _status.status(Job("1.s", attributes | {"job_state": letter}), dialect)
    if status and status.state == "succeeded":
        assert letter in "FXC"
        assert int(attributes["exit_status"]) == 0


@settings(max_examples=300)
@given(st.sampled_from(sorted(answers())), st.data())
def test_any_damage_gives_a_result_or_one_of_our_errors_and_invents_no_end(name, data):
    stream = "stdout" if row(name)["stdout"] else "stderr"
    text = row(name)[stream]
    start = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.text() | st.sampled_from(["[" * 5000, '{"Jobs": [1]}', "<!DOCTYPE a>", "\udcff"]))
    damaged = row(name, **{stream: text[:start] + junk + text[start + data.draw(st.integers(0, 3000)) :]})
    jobs = [handle(word) for word in damaged["argv"] if word[:1].isdigit()]
    for hook, arguments in [
        ("monitor", [jobs]),
        ("exit_info", [jobs]),
        ("cancel", [jobs]),
        ("submit", [batch()]),
        ("find", [batch()]),
        ("capabilities", []),
    ]:
        answer = damaged | {"argv": ["qstat", "qsub", "qselect", "qdel"]}
        backend, _ = replaying(*[answer] * 9, dialect=name.partition("/")[0])
        try:
            result = getattr(backend, hook)(*arguments)
        except AnybatchError:
            continue
        if hook in ("monitor", "exit_info"):
            ended = {job.id for job, found in result.items() if hook == "exit_info" or found.state.ended}
            assert len(ended) <= len(NAMES_AN_END.findall(damaged["stdout"]))


@pytest.mark.parametrize(
    ("name", "job"), [("openpbs/hold_release:5", "16.pbs01"), ("torque/array_throttle:1", "25[1].torque01")]
)
@given(junk=st.text(max_size=9))
def test_garbage_in_place_of_a_state_ends_no_job(name, job, junk):
    text, count = re.subn(r"(job_state\W+)R", lambda match: match[1] + junk, row(name)["stdout"])
    assert count
    backend, _ = replaying(*[row(name, stdout=text)] * 4, dialect=name.partition("/")[0])
    try:
        statuses, infos = backend.monitor([handle(job)]), backend.exit_info([handle(job)])
    except AnybatchError:
        return
    if not NAMES_AN_END.search(text):
        assert not infos
        assert not any(status.state.ended for status in statuses.values())


@given(st.text())
def test_any_text_gives_a_listing_or_the_parsers_own_error(text):
    for parse in PARSERS.values():
        with contextlib.suppress(ValueError):
            assert parse(text) == {}
    assert all(job in text for job in _ids.in_output(text))
