from pathlib import Path

import pytest

from anybatch import Batch, SpecError


def words(native):
    return Batch(script="", name="a", token="a", folder=Path("/spool"), native=native).native_words()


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
        (("-app big", "-@ file", "-R 'a && b'"), ["-app", "big", "-@", "file", "-R", "a && b"]),
        (["--comment=a b", "c d", "-lname=it's so", ""], ["--comment=a b", "c d", "-lname=it's so", ""]),
    ],
)
def test_native_becomes_words(native, expected):
    assert words(native) == expected


@pytest.mark.parametrize("native", [{"qos": "high"}, {}, 0, True, ["-n", 4], [["-x"]], "-a\0", ["\0"]])
def test_another_shape_is_refused(native):
    with pytest.raises(SpecError, match="list of words"):
        words(native)


@pytest.mark.parametrize("native", ["--comment='open", ["-R 'x"]])
def test_an_open_quote_is_refused(native):
    with pytest.raises(SpecError, match="cannot be split"):
        words(native)
