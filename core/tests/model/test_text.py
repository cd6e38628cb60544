import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch import SpecError, decode_text

TEXT = "sample,reads\né b,1\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_unicode_reads_the_same_named_or_not(mark, encoding, line_end):
    data = (mark + TEXT.replace("\n", line_end)).encode(encoding)
    assert decode_text(data) == decode_text(data, encoding) == TEXT


@pytest.mark.parametrize("named", ["cp1252", "utf-8", "utf-16-le", "utf-32-be"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_mark_overrides_a_named_encoding(encoding, named):
    assert decode_text(f"\ufeff{TEXT}".encode(encoding), named) == TEXT


def test_an_error_says_that_the_mark_chose_the_encoding():
    with pytest.raises(SpecError, match=r"line 2: this is not utf-8 text, though .* byte order mark"):
        decode_text("\ufeff".encode() + TEXT.encode("cp1252"), "cp1252")


@pytest.mark.parametrize("named", ["utf-16", "utf-32"])
def test_a_named_encoding_needs_no_mark(named):
    assert decode_text(TEXT.encode(f"{named}-le"), named) == TEXT


def test_a_code_page_is_read_only_by_name():
    data = TEXT.encode("cp1252")
    assert decode_text(data, "cp1252") == TEXT
    with pytest.raises(SpecError, match="line 2: this is not utf-8 text: save it as UTF-8"):
        decode_text(data)


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(SpecError, match=f"unknown encoding '{name}'"):
        decode_text(b"x", name)


@given(st.binary(max_size=12), st.sampled_from([None, "utf-16", "utf-32", "cp1252", "shift_jis"]))
def test_any_bytes_give_text_or_our_error(data, encoding):
    try:
        assert "\r" not in decode_text(data, encoding)
    except SpecError as error:
        assert "save it as UTF-8" in str(error)
