from pathlib import Path

import pytest

from anybatch import Batch, SpecError


def words(native, **how):
    return Batch(script="", name="a", token="a", folder=Path("/spool"), native=native).native_words(**how)


@pytest.mark.parametrize(
    ("native", "expected"),
    [
        (None, []),
        ("", []),
        ([], []),
        (["--comment", "-5 degrees"], ["--comment", "-5 degrees"]),
        ("--qos=high -C 'a b'", ["--qos=high", "-C", "a b"]),
        ("-R '-x y'", ["-R", "-x y"]),
        (["--qos high", "-x"], ["--qos", "high", "-x"]),
        ([" -C a&b", "--mail-type END --hold"], ["-C", "a&b", "--mail-type", "END", "--hold"]),
        (("-@ file", "-R 'a && b'"), ["-@", "file", "-R", "a && b"]),
        (["--comment=a b", "c d", "-lname=it's so", ""], ["--comment=a b", "c d", "-lname=it's so", ""]),
    ],
)
def test_native_becomes_words(native, expected):
    assert words(native) == words(native, single_dash_names=True) == expected


def test_letters_after_one_dash_are_a_value_unless_the_command_has_such_names():
    assert words(["-Amy account"]) == ["-Amy account"]
    assert words(["-pe smp 4"], single_dash_names=True) == ["-pe", "smp", "4"]


@pytest.mark.parametrize("native", [{"qos": "high"}, {}, 0, True, ["-n", 4], [["-x"]], "-a\0", ["\0"]])
def test_another_shape_is_refused(native):
    with pytest.raises(SpecError, match="list of words"):
        words(native)


@pytest.mark.parametrize("native", ["--comment='open", ["-R 'x"]])
def test_an_open_quote_is_refused(native):
    with pytest.raises(SpecError, match="cannot be split"):
        words(native)
