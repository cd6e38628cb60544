"""Properties of the readers of `#$`, `#PBS` and `#BSUB`."""

import string
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.dialects.helpers import BACKENDS, at_home, elsewhere, read, read_text

from anybatch import SpecError

FLAGS = {
    "#$": "-N -l -pe -t -tc -o -e -i -j -v -wd -S -q -p -hold_jid -soft -binding -A -m",
    "#PBS": "-N -l -l -l -J -t -o -e -j -k -v -d -S -q -p -W -r -A -m",
    "#BSUB": "-J -n -R -R -M -W -gpu -o -eo -i -w -env -cwd -q -m -L",
}
PIECES = """
    0 1 7 99999999999 - : , = + % . / ' " \\ # { } [ ] ( ) && $ ~ y G gb é ٣ $HOME $TASK_ID %J smp h_rt=
    h_vmem= gpu= select= nodes= :ncpus= :mpiprocs= :ppn= mem= pmem= procs= walltime= place= depend= afterok
    span[ptile= rusage[mem= num= done(
"""
PLACEHOLDERS = dict.fromkeys(["name", "index", "job_id", "array_id", "user", "host", "submit_dir"], "x")
values = st.lists(st.sampled_from([*PIECES.split(), " "]), max_size=6).map("".join)
each_dialect = pytest.mark.parametrize("marker", BACKENDS)


@each_dialect
@settings(max_examples=200)
@given(data=st.data(), is_own=st.booleans())
def test_a_line_is_accounted_for_or_refused_by_its_number(marker, data, is_own):
    lines = data.draw(
        st.lists(st.tuples(st.sampled_from(FLAGS[marker].split()), values), min_size=1, max_size=3)
    )
    text = "".join(f"{marker} {flag} {value}\n\n" for flag, value in lines)
    numbers = set(range(1, 2 * len(lines), 2))
    try:
        reading = read_text(marker, text, is_own=is_own)
    except SpecError as error:
        reading, refusal = None, str(error)
    if reading is None:
        assert refusal.startswith(tuple(f"line {number}: " for number in numbers))
        return
    assert {each.line for each in reading.directives} == numbers
    for each in reading.directives:
        assert each.fields or each.native or each.after or each.note or each.ignored
        assert not each.native or each.elsewhere is not None or each.advice or is_own
        for stream in each.fields.keys() & {"stdin", "stdout", "stderr"}:
            assert each.fields[stream].format(**PLACEHOLDERS)


@each_dialect
@settings(max_examples=50)
@given(text=st.text(string.ascii_letters + ' "`;&|<>(){}*!', min_size=1).map("/x{}x".format))
def test_quoted_text_stays_text(marker, text):
    fields, _ = at_home(
        read_text(marker, f"{marker} {'-J' if marker == '#BSUB' else '-N'} '{text}' -o '{text}'\n")
    )
    assert fields["name"] == fields["stdout"].format() == text


@settings(max_examples=50)
@given(
    first=st.integers(1, 50), more=st.integers(0, 50), step=st.integers(1, 9), minutes=st.integers(1, 9999)
)
def test_the_dialects_agree(first, more, step, minutes):
    indices, clock = f"{first}-{first + more}:{step}", f"{minutes // 60}:{minutes % 60:02}"
    readings = [
        read("#$", f"-t {indices} -tc {step} | -pe smp {step} -l h_rt={clock}:00,h_vmem={first}M"),
        read(
            "#PBS", f"-J {indices}%{step} | -l select=1:ncpus={step}:mem={first * step}mb,walltime={clock}:00"
        ),
        read("#BSUB", f"-J a[{indices}]%{step} | -n{step} -R span[hosts=1] -M {first * step}MB -W {clock}"),
    ]
    for reading in readings:
        fields = elsewhere(reading)
        assert (reading.indices, reading.max_running) == (list(range(first, first + more + 1, step)), step)
        assert (fields["cpus"], fields["memory"]) == (step, first * step * 1024**2)
        assert fields["time"] == timedelta(minutes=minutes)
