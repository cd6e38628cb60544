"""The list of ways in which a job may differ from the shell."""

from pathlib import Path

import pytest

from anybatch import Capabilities, Inheritance
from anybatch.testing._differential.differences import DIFFERENCES, Runs, unlisted

DIRECT = {"umask": "0027", "user": "7", "group": "9", "nice": "2", "SigIgn": "01", "descriptors": "7"}
DIRECT |= {"soft limit -s": "7000", "soft limit -t": "60", "variable TEMP": "300", "variable TOKEN": "s3cret"}
DIRECT |= {"hard limit -s": "unlimited", "hard limit -t": "unlimited", "variable DISPLAY": ":77"}


def lines(changes, **inheritance):
    job = {key: value for key, value in (DIRECT | changes).items() if value is not None}
    capabilities = Capabilities(inheritance=Inheritance(**inheritance))
    return unlisted(Runs(capabilities, DIRECT, {"soft limit -t": "90"}, {"variable NODES": "1"}, job))


def test_the_manual_has_the_same_list():
    manual = (Path(__file__).parents[3] / "docs" / "jobs.md").read_text()
    section = manual.partition("### What differs from the shell\n")[2].partition("\n#")[0]
    rows = [line for line in section.splitlines() if line.startswith("| ")][1:]
    assert rows == [f"| {each.what} | {each.in_a_job} |" for each in DIFFERENCES]


def test_listed_differences_pass():
    changes = {"variable NODES": "1", "variable DISPLAY": None, "soft limit -t": "unlimited"}
    assert lines(changes | {"SigIgn": "00", "descriptors": "", "nice": "5"}) == []


@pytest.mark.parametrize(
    ("key", "value", "inheritance"),
    [
        ("umask", "0022", {}),
        ("group", "0", {}),
        ("nice", "0", {}),
        ("SigIgn", "1000", {}),
        ("descriptors", "9", {}),
        ("soft limit -s", "8192", {}),
        ("soft limit -t", "90", {}),
        ("soft limit -t", "unlimited", {"passes_limits": ["CPU"]}),
        ("hard limit -s", "9000", {"on_submit_host": True}),
        ("variable TEMP", None, {}),
        ("variable TOKEN", None, {}),
        ("variable STRAY", "1", {}),
        ("variable DISPLAY", None, {"on_submit_host": True}),
    ],
)
def test_any_other_is_named(key, value, inheritance):
    (line,) = lines({key: value}, **inheritance)
    assert line.startswith(f"{key} is") and "s3cret" not in line
