"""One cause is one row."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.report.tests.campaign import job, summed

from anybatch_report import _figures, _logs, _wording


def rows(*reasons, state="failed"):
    jobs = [
        job(state, reason=reason.replace("HOST", f"n{n}"), host=f"n{n}") for n, reason in enumerate(reasons)
    ]
    return [(cause.reason, cause.count) for cause in summed(jobs)[0].causes]


@pytest.mark.parametrize(
    ("sentence", "one", "another"),
    [
        ("exited with code 0 on HOST, without writing its output {}", "'a.bam'", repr("it's on n1, b")),
        ("its setup {} failed with code 1 on HOST", "'cd a'", "'cd b c'"),
        ("could not enter its working folder {} on HOST", "/data/a", "/my data/b (2)"),
        ("could not open its stdout ({}) on HOST", "out", "my logs/b (2).txt"),
        ("its files in {} were deleted", "/spool/a", "/my spool/b"),
        ("stopped at its {} limit on HOST", "1h", "2h30m"),
        ("went over its {} memory limit on HOST", "1G", "1.5G"),
        ("did not start: PBS holds it for {}, which has ended", "17.head", "18[2].head"),
        ("did not start: can't open {}: No such file", "a.txt", "/b/c"),
        ("lost its node on HOST: {} does not respond", "n0", "gpu-17"),
    ],
)
def test_details_do_not_split_a_cause(sentence, one, another):
    general = sentence.replace(" on HOST", "")
    assert rows(sentence.format(one), sentence.format(another)) == [(general.format("…"), 2)]
    assert rows(sentence.format(one), sentence.format(one)) == [(general.format(one), 2)]


@given(st.text(max_size=20), st.text(max_size=20))
def test_any_two_files_are_one_cause(one, another):
    ((_, count),) = rows(*(f"did not find its input {name!r} on HOST" for name in (one, another)))
    assert count == 2


def test_a_missing_output_does_not_split_a_cause():
    missing = ", without writing its output 'a'"
    stale = " (the one there is from before the job: if it is up to date, `touch` it in the command)"
    assert rows("exited with code 1", f"exited with code 1{missing}{stale}") == [("exited with code 1", 2)]
    silent = f"exited with code 0{missing}"
    assert rows(silent, silent + stale) == [(silent, 2)]


def test_codes_and_signals_tell_causes_apart():
    reasons = ["exited with code 1", "exited with code 2", "was killed by SIGUSR1", "was killed by SIGUSR2"]
    assert rows(*reasons) == [(reason, 1) for reason in reasons]


def test_a_host_is_named_if_all_ran_there():
    jobs = [
        job("failed", reason=f"exited with code {code} on {host}", host=host)
        for code, host in ["1a", "1b", "1c", "2a", "2a"]
    ]
    assert [(cause.count, cause.host) for cause in summed(jobs)[0].causes] == [(3, None), (2, "a")]


def causes_of(logs, folder):
    jobs = []
    for number, (name, text) in enumerate(logs):
        (folder / str(number)).write_text(text)
        jobs.append(job("failed", name=name, reason="exited with code 1", stderr=folder / str(number)))
    return _figures.report(jobs, [], [], errors=_logs.errors(jobs))


def test_the_log_tells_apart_the_causes_of_one_exit_code(tmp_path):
    traceback = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    f()\n'
    logs = [
        ("align", "working\ncat: reads: No such file or directory\n"),
        ("sort", "cat: /my data/b.fq: No such file or directory\n"),
        ("sort", "cat: c: No such file or directory\n"),
        ("train", f"{traceback}KeyError: 'a'\na note\n"),
        ("train", f"{traceback}KeyError: 'b'\n"),
        ("train", f"{traceback}json.JSONDecodeError: bad\n"),
        ("train", f"{traceback}yaml.YAMLError: bad\n"),
        ("align", "cat: d: Permission denied\n"),
        ("plot", "Error: object 'x' not found\nExecution halted\n"),
        ("quiet", ""),
    ]
    report = causes_of(logs, tmp_path)
    assert [(cause.error, cause.count, cause.names) for cause in report.causes] == [
        ("cat: …: No such file or directory", 3, ["sort", "align"]),
        ("KeyError: …", 2, ["train"]),
        ("json.JSONDecodeError: bad", 1, ["train"]),
        ("yaml.YAMLError: bad", 1, ["train"]),
        ("cat: d: Permission denied", 1, ["align"]),
        ("Error: object 'x' not found", 1, ["plot"]),
        (None, 1, ["quiet"]),
    ]
    cause, names = _wording.tables(report)[0].rows[0][2:4]
    assert cause.endswith(": cat: …: No such file or directory") and names == "sort, align"


def test_many_lines_that_all_differ_share_rows_and_the_reading_is_bounded(tmp_path, monkeypatch):
    lines = [f"{start} {letter}" for start in ("ValueError: bad", "now at") for letter in "abcdefg"]
    monkeypatch.setattr(_logs, "MAX_LOGS_READ", 12)
    report = causes_of([("fit", line) for line in lines], tmp_path)
    assert [(cause.error, cause.count) for cause in report.causes] == [
        ("…", 7),
        ("ValueError …", 5),
        ("(its log was not read)", 2),
    ]
