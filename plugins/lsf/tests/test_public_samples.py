"""Output of IBM LSF that others have published. It is not in this repository."""

import contextlib
import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.lsf.tests.helpers import (
    LSF9,
    LSF10,
    backend,
    batch,
    commands,
    ends_named_in,
    handle,
    reply,
    said,
)

from anybatch import Handle, RejectedError, State, Status, UnavailableError, Usage
from anybatch_lsf import _errors, _ids
from anybatch_lsf._accounting import events, records
from anybatch_lsf._status import formats, states

SINCE = datetime(2015, 1, 1, tzinfo=UTC)


class Explained(str):
    """Equal to this reason with the words that LSF adds to it."""

    def __eq__(self, reason):
        return bool(re.fullmatch(rf"{self}: \w+( \w+)+", reason or ""))


RUNLIMIT, OWNER, MEMLIMIT = map(Explained, ["TERM_RUNLIMIT", "TERM_OWNER", "TERM_MEMLIMIT"])
ENDS = {
    "bacct_l_owner.txt": ("3224113", "cancelled", None, OWNER, "a3191", Usage(55)),
    "bhist_l_done.txt": ("289263", "succeeded", 0, None, "node-014-03-05", Usage(10, 0.1, int(3.9 * 2**30))),
    "bhist_l_memlimit.txt": (None, "out_of_memory", 1, MEMLIMIT, "node000019", Usage(6450, 31911, 48 << 30)),
    "bjobs_l_runlimit.txt": ("771278", "timeout", 140, RUNLIMIT, "n28", Usage(62, 0.1)),
    "bjobs_l_wrapped_status.txt": ("2073", "failed", 127, None, "nod1.example", Usage(0, 0.1)),
}
RECORDS = {
    "bjobs_json_held.json": [Status(State.HELD)],
    "bjobs_json_term_owner.txt": [Status(State.CANCELLED, OWNER)],
    "bjobs_json_finished.json": [Status(State.FAILED)] * 3 + [Status(State.SUCCEEDED)] * 3,
    "bjobs_delimiter_done.txt": [Status(State.SUCCEEDED)],
}
OTHERS = {
    *("bjobs_json_not_found.json", "bjobs_delimiter_runlimit.txt", "bjobs_o_array.txt"),
    *("bsub_esub_chatter.txt", "messages.json", "report_runlimit.txt"),
}


@pytest.fixture
def sample(shared):
    return lambda name: (shared / "recordings/lsf/public" / name).read_text()


def test_no_sample_is_without_a_test(shared):
    names = {path.name for path in (shared / "recordings/lsf/public").iterdir()}
    assert names == {"SOURCES.md", *ENDS, *RECORDS, *OTHERS}


@pytest.mark.parametrize("name", ENDS)
def test_long_output(sample, name):
    job, *expected = ENDS[name]
    assert [record.id for record in records.parse(sample(name))] == ([job] if job else [])
    info = events.exit_info(records.unwrap(sample(name)), SINCE)
    assert [info.state, info.exit_code, info.reason, info.host, info.usage] == expected


def test_a_status_that_wraps_inside_its_word_and_a_date_with_a_year(sample):
    lsf, shell = backend(said("bjobs", sample("bjobs_l_wrapped_status.txt")), site=LSF9)
    (info,) = lsf.exit_info([Handle("2073", "GRunApplication", SINCE, None)]).values()
    assert (info.exit_code, info.ended) == (127, datetime(2014, 8, 4, 12, 28, 51, tzinfo=UTC))
    assert commands(shell) == ["bjobs -l 2073"]


@pytest.mark.parametrize("name", RECORDS)
def test_records(sample, name):
    read = formats.json_records if "json" in name else formats.delimited_records
    found = [(record["STAT"], record.get("EXIT_REASON", "").strip("-")) for record in read(sample(name))]
    assert [states.status(word, reason or None) for word, reason in found] == RECORDS[name]


def test_json_through_monitor(sample):
    lsf, shell = backend(said("bjobs", sample("bjobs_json_finished.json")), site=LSF10)
    jobs = [handle("487641", "Roddy"), handle("491867", "Roddy"), handle("491861", "stranger")]
    assert [status.state for status in lsf.monitor(jobs).values()] == ["failed", "succeeded"]
    assert shell.calls[0].argv[:4] == ("bjobs", "-o", "jobid stat exit_reason pend_reason job_name", "-json")


def test_json_for_an_unknown_id(sample):
    lsf, _ = backend(said("bjobs", sample("bjobs_json_not_found.json")), site=LSF10)
    assert lsf.monitor([handle("123", "x")]) == {}


def test_delimited_rows_through_monitor_whole_and_cut(sample):
    # It was taken with -noheader.
    header = "JOBID|STAT|EXIT_REASON|" + "".join(f"F{n}|" for n in range(10)) + "JOB_NAME\n"
    text = header + sample("bjobs_delimiter_runlimit.txt")
    jobs = [handle("764213236", "aiida"), handle("764255172", "test"), handle("764399747", "test")]
    lsf, shell = backend(said("bjobs", text), site=LSF9)
    truth = lsf.monitor(jobs)
    assert list(truth.values()) == [
        Status(State.TIMEOUT, RUNLIMIT),
        Status(State.RUNNING),
        Status(State.SUCCEEDED),
    ]
    assert shell.calls[0].argv[:3] == ("bjobs", "-o", "jobid stat exit_reason job_name delimiter='|'")
    for end in range(len(text)):
        with contextlib.suppress(UnavailableError):
            assert backend(*[said("bjobs", text[:end])] * 2, site=LSF9)[0].monitor(jobs) == truth


@given(st.sampled_from(sorted({*ENDS, *RECORDS, *OTHERS})), st.data())
def test_a_damaged_sample_gives_a_result_or_the_parsers_own_error_and_invents_no_end(sample, name, data):
    text = sample(name)
    start = data.draw(st.integers(0, len(text)))
    text = text[:start] + data.draw(st.text()) + text[start + data.draw(st.integers(0, len(text))) :]
    info = events.exit_info(records.unwrap(text), SINCE)
    assert info is None or (info.state.ended and ends_named_in(records.unwrap(text)))
    assert all(_ids.is_valid(record.id) for record in records.parse(text))
    for parse in (formats.parse_json, formats.parse_delimited, formats.parse_wide):
        try:
            rows = parse(text)
        except ValueError:
            continue
        assert all(_ids.is_valid(row.id) for row in rows)
        assert sum(row.status.state.ended for row in rows) <= ends_named_in(text)


def test_elements_share_their_number(sample):
    rows = map(str.split, sample("bjobs_o_array.txt").splitlines())
    text = "JOBID|STAT|JOB_NAME\n" + "".join(f"{job}|{word}|x[{index}]\n" for job, index, word in rows)
    found = [(row.id, row.status.state) for row in formats.parse_delimited(text)]
    assert found == [("301970[1]", "running"), ("301970[2]", "running"), ("301970[3]", "succeeded")]


def test_the_id_among_a_sites_chatter(sample):
    assert backend(said("bsub", sample("bsub_esub_chatter.txt")), site=LSF10)[0].submit(batch()) == ["301828"]


def test_a_job_report_names_its_cause_but_is_no_record(sample):
    text = sample("report_runlimit.txt")
    assert (states.end_state("EXIT", text), records.parse(text)) == (State.TIMEOUT, [])


def test_short_messages(sample):
    for entry in json.loads(sample("messages.json")):
        text = entry["text"] + "\n"
        bsub, bjobs = (backend(said(name, "", text, 255), site=LSF10)[0] for name in ("bsub", "bjobs"))
        match entry["command"], entry["meaning"]:
            case "bsub", "accepted":
                assert f"Job <{bsub.submit(batch())[0]}>" in text
            case "bsub", "rejected":
                with pytest.raises(RejectedError) as caught:
                    backend(said("bsub", text, rc=0))[0].submit(batch())
                assert str(caught.value) == entry["text"]
            case "bjobs", "unknown id":
                assert bjobs.monitor([handle("943186", "x")]) == {}
            case "bkill", _:
                _errors.check_action(reply(said("bkill", "", text, 255)))
            case "bhist", "fragment":
                info = events.exit_info(records.unwrap(text), SINCE)
                assert (info.state, info.reason, info.usage.cpu_seconds) == (
                    "failed",
                    "TERM_EXTERNAL_SIGNAL",
                    0,
                )
            case "report", "fragment":
                assert states.end_state("EXIT", text) == ("out_of_memory" if "MEMLIMIT" in text else "failed")
            case _:
                assert entry["meaning"] in ("retrying", "empty list", "usage error")
                with pytest.raises(UnavailableError):
                    bjobs.monitor([handle("1", "x")])
                with pytest.raises(UnavailableError):
                    bsub.submit(batch())
