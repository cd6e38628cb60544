"""Input that is well formed, and surely not what was meant."""

import pytest
from plugins.farm.tests.reading import commands

from anybatch import SpecError
from anybatch_farm._input.tables.cell_formats import show

ECHO = "echo {sample} {fq}"


def test_two_stray_quotes_do_not_swallow_rows():
    with pytest.raises(SpecError, match="line 2: a quote here is closed on line 4"):
        commands('sample,note,fq\na,"5 inch,a.fq\nb,x,b.fq\nc,3",c.fq\n', ECHO)
    assert commands('sample,fq,note\na,a.fq,"old\ncut, dried, lost"\n', ECHO) == ["echo a a.fq"]


def test_a_second_table_with_other_columns_does_not_run():
    with pytest.raises(SpecError, match="line 5: this looks like the header of a second table"):
        commands("sample,fq\na,a.fq\nb,b.fq\n\npatient,age\nP1,30\n", ECHO)
    assert len(commands("sample,fq\na,1\n\nb,NA\nc,3\n", ECHO)) == 3


def test_a_range_in_the_spelling_of_an_array_gets_a_warning():
    with pytest.warns(UserWarning, match=r"write 1\.\.3"):
        assert commands(None, "echo {seed}", grid=("seed=1-3",)) == ["echo 1-3"]


def test_a_scaled_number_is_not_misread():
    with pytest.raises(ValueError, match="scale"):
        show(1_500_000, '0.0,,"M"')
