"""Sheets as people keep them: odd headers, sections, comments and totals, and the names of rows."""

import csv
import io
import tracemalloc

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from plugins.farm.tests.reading import commands, read, read_graph, tags

from anybatch import SpecError

SDRF = "assay name\tcomment[data file]\tcomment[mod]\tcomment[mod]\nrun 1\tx.raw\tC\tM\nrun 2\ty.raw\tK\tN\n"


def as_csv(*rows):
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return text.getvalue()


def test_a_column_with_brackets():
    assert commands(SDRF, 'echo "{comment[data file]}"') == ['echo "x.raw"', 'echo "y.raw"']


@pytest.mark.parametrize(
    "name",
    [
        "5' end",
        'size "',
        "% GC",
        "#",
        "a,b",
        "cost ($)",
        "x:y",
        "a|b;c",
        "µg/µL",
        "ok?",
        "[Na]",
        "n {k}",
        "Δ*",
    ],
)
def test_any_column_can_be_named_anywhere(name):
    steps = f"[s]\ncmd = '''p {{{name}}} \"{{{name}}}\" {{{{{name}}}}}'''\nout = '''{{{name}}}.out'''"
    if "'" in name or '"' in name:  # the braces that are left would open a quote
        steps = steps.replace(f" {{{{{name}}}}}", "")
    (task,) = read(as_csv(["other", name], ["1", "v"]), steps=steps)
    assert task.shown.removesuffix(f" {{{name}}}") == 'p v "v"'
    assert task.own["stdout"] == "v.out"


@settings(max_examples=150)
@given(st.text("aB1 _-'\"$#[]()<>,;:|&*?!\\`=.é\n", min_size=1, max_size=8).map(str.strip))
def test_any_header_is_a_placeholder(name):
    assume(name and name.count('"') % 2 == 0)
    assert commands(as_csv(["other", name], ["x", "v"]), f"p {{other}} {{{name}}}") == ["p x v"]


def test_columns_of_one_name_are_numbered_and_one_without_has_its_place():
    assert commands(SDRF, "p {comment[mod]#2} {comment[mod]#1}") == ["p M C", "p N K"]
    assert commands("n,N\n1,2\n", "p {N} {n}") == ["p 2 1"]
    assert commands(",reads\nliver,5\n", "p {column_1}") == ["p liver"]


@pytest.mark.parametrize(
    ("placeholder", "message"),
    [
        ('"{comment[data fiel]}"', r"did you mean \{comment\[data file\]\}"),
        ("'{comment[instrument model name]}'", "no column"),
        ('"{assay nmae}"', r"did you mean \{assay_name\}"),
        ("{organism part}", "the columns are"),
        ("{comment[mod]}", "2 columns in line 1"),
        ("{comment[mod]#3}", "no column"),
    ],
)
def test_a_name_that_is_no_column_is_refused(placeholder, message):
    with pytest.raises(SpecError, match=message):
        read(SDRF, f"echo {{assay name}} {placeholder}")


def test_other_programs_braces_stay_and_do_not_make_a_flag_a_rows_own():
    rest = """; awk '{print sample_name} {n[$1]++}'; jq '{sample_name: .x}'; echo {sample_name,x} {}"""
    (task,) = read("sample_name\na\n", "p {sample_name}" + rest, defaults={"env": {"J": '{"a": 1}'}})
    assert task.own == {"command": "p 'a'" + rest}


VERSION_1 = """[Header],,
Description,"my" run,
Date,1/2/2024,
,,
[Reads],,
151,,
[Data],,
Sample_ID,Sample_Name,index
liver,,ACGT
kidney,,TGCA
"""
VERSION_2 = """[Header]
FileFormatVersion,2

[BCLConvert_Data]
Lane,Sample_ID,index
1,liver,ACGT
1,kidney,TGCA

[Cloud_Settings]
GeneratedVersion,9.9

[Cloud_Data]
Sample_ID,ProjectName
liver,trial
kidney,trial
"""


@pytest.mark.parametrize(
    "text",
    [
        VERSION_1,
        VERSION_2,
        VERSION_1 + "[Settings],,\nAdapter,CTGT,\n",
        VERSION_2.replace(",", ";"),
        VERSION_2.replace("[", '"[').replace("]", ']",""'),
        VERSION_2.replace("FileFormatVersion,2\n", "Key,value\n" * 80),
        "# made by hand\n" + VERSION_2,
    ],
    ids=range(7),
)
def test_only_the_section_with_the_columns_runs(text):
    tasks = read(text, "echo {sample_id}")
    assert [task.shown for task in tasks] == ["echo liver", "echo kidney"]
    assert "liver" in text.split("\n")[tasks[0].line - 1]


def test_sections_that_differ_need_a_choice():
    text = VERSION_2 + "spleen,trial\n"
    with pytest.raises(
        SpecError, match=r"line 5 of the section BCLConvert_Data and line 13 .*--section NAME"
    ):
        read(text, "echo {sample_id}")
    assert tags(text, "echo {sample_id}", section="[cloud_data]") == ["liver", "kidney", "spleen"]
    assert commands(text, "echo {sample_id} {index}") == ["echo liver ACGT", "echo kidney TGCA"]
    with pytest.raises(SpecError, match=r"no section 'Data'.*Header, BCLConvert_Data"):
        read(text, "echo {sample_id}", section="Data")


def test_a_second_table_is_refused_by_line():
    with pytest.raises(SpecError, match="line 4: this looks like the header of a second table"):
        read("sample,reads\na,1\n\nlane,sample\n1,a\n", "echo {sample}")


@pytest.mark.parametrize(
    ("row", "option"),
    [
        ("#spleen,c,5", "comments"),
        ('"#spleen",c,5', "comments"),
        ('  # left out, "for now', "comments"),
        ("// redo these", "comments"),
        ("Note: rerun,,", "comments"),
        ("Exported from the LIMS on Monday,,", "comments"),
        ("------,---,---", "comments"),
        ("[batch 2],,", "comments"),
        ("```", "comments"),
        ("3,Total,1500", "totals"),
        ("Total,,1500", "totals"),
        ("TOTAL:,2,99", "totals"),
        ("Grand Total,,", "totals"),
        ('Total,all,"1,500"', "totals"),
        ("Total (2 samples),,7", "totals"),
        ("Total reads,,7", "totals"),
        (",Total,1500", "totals"),
        ("Sum,2,1500", "totals"),
        ("Average,,750", "totals"),
        ("Gesamt,,1.500", "totals"),
        (",,1500", "totals"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is empty")
def test_nothing_runs_until_the_user_says_what_a_row_is(row, option):
    text = f"sample,group,reads\nliver,a,1000\nkidney,b,500\n{row}\n"
    with pytest.raises(SpecError, match=f"line 4: .*--{option} skip .*--{option} run"):
        read(text, "echo {sample}", limit=1)
    assert tags(text, "echo {sample}", **{option: "skip"}) == ["liver", "kidney"]
    assert len(read(text, "echo {sample}", **{option: "run"})) == 3


@pytest.mark.parametrize("row", [",mg,", "-,[mg],(name)", "unit,-,"])
def test_a_row_of_units_needs_an_answer(row):
    with pytest.raises(SpecError, match=r"line 2: .*--comments skip"):
        read(f"sample,dose,drug\n{row}\na,5,x\n", "echo {sample}")


def test_subtotals_and_a_mean_below_the_total():
    text = "sample,n\na,1\nb,2\nA total,3\nc,4\nd,6\nSubtotal,10\nTotal,13\nMean,3.25\n"
    assert tags(text, "echo {sample}", totals="skip") == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    "rows",
    [
        "1,1\n2,2\n3,3",
        "nuclear,a.fq\ntotal,b.fq",
        "nuclear,3\ntotal,8\ncytosol,4",
        "1,nuclear\n1,total",
        "a,NA\nb,5",
        "mRNA,3\nTotal RNA,8",
        "a,1\nb,2\ntotal_1,3",
        "max,5\nmin,5\nsum,5\nmean,5",
        "#ff0000,1\n#00ff00,2",
        "#1,a\n#2,b",
        "a#1,#b\n//server/share,c",
        "left lung 1,x\nleft lung lobe 2,",
    ],
)
def test_ordinary_data_is_not_doubted(rows):
    assert len(read(f"sample,x\n{rows}\n", "echo {sample}")) == rows.count("\n") + 1


def test_comments_above_the_header_and_the_types_of_qiime_need_no_answer():
    assert tags("# sample, as named\nsample,x\n#q2:types,numeric\na,1\n", "echo {sample}") == ["a"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,Sample ID\n1,S17\n2,S18", ["S17", "S18"]),
        ("x,tissue\n1,liver\n1,kidney", ["liver", "kidney"]),
        ("x,run_id\n1,r1\n2,r2", ["r1", "r2"]),
        ("x,lane,fq\nS1,L1,d/a\nS1,L2,d/b\nS2,L1,d/c", ["S1-L1", "S1-L2", "S2-L1"]),
        ("x,lane,sample\n1,L1,S17\n2,L2,S17\n3,L1,S18", ["S17-L1", "S17-L2", "S18"]),
        ("sample,x\nS1,d/a.fq\nS1,d/b.fq", ["S1-a.fq", "S1-b.fq"]),
        ("sample,x\n,1\nS1,2", ["1", "S1"]),
        ("x\na\na\na#2", ["a", "a#3", "a#2"]),
        ('x\n"a\nb"', ["a b"]),
    ],
)
def test_a_row_is_known_by_its_sample(text, expected):
    assert tags(text, "echo {x}") == expected
    assert tags(text, "echo {x}", limit=1) == expected[:1]


@pytest.mark.filterwarnings("ignore:.*is empty")
@settings(max_examples=150)
@given(
    st.sampled_from(["sample", "x"]),
    st.lists(
        st.tuples(*[st.sampled_from(["", " ", "a", "b", "a-b", "a#2", "d/a", "z" * 250])] * 2), min_size=1
    ),
)
def test_tags_are_unique_and_short(first, rows):
    found = tags(as_csv([first, "y", "z"], *([*row, "z"] for row in rows)), "echo {y}")
    assert len(set(found)) == len(rows)
    assert all(0 < len(tag) <= 200 for tag in found)


def test_a_chosen_key():
    text = "sample,lane,x\nS1,L1,a\nS1,L2,\n"
    assert tags(text, "echo {sample}", key="lane,Sample") == ["L1-S1", "L2-S1"]
    for key, message in [
        ("sample", "line 3: line 2 has"),
        ("x", "line 3: .* empty"),
        ("lnae", "--key: .*lane"),
    ]:
        with pytest.raises(SpecError, match=message):
            read(text, "echo {sample}", key=key)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("bin/align {x}", "align"),
        ("A=1 B='c d' C=$(date +%s) /opt/bwa {x}", "bwa"),
        ("S={x}; 'my tool' $S", "my tool"),
        ("(gzip {x})", "gzip"),
        ("{x} --help", "x"),
        ("./{x}.sh", "x.sh"),
        ("A={x}", "job"),
    ],
)
def test_a_job_is_named_after_its_program(command, name):
    assert read_graph("x\na b\n", command).defaults["name"] == name


def test_the_fields_that_journals_have_digests_of():
    (task,) = read("a,b\n7,x y\n", 'p {a} "{b}"', defaults={"stdout": "{name}.{a}", "cpus": 2})
    assert task.own == {"command": "_cell2='x y'; p '7' \"${_cell2}\"", "stdout": "{name}.7"}
    assert (task.step, task.shown) == (None, 'p 7 "x y"')
    assert read("a\n7\n", 'p "{a}"')[0].shown is None


def test_a_large_sheet_takes_little_memory_for_each_job():
    text = "sample,fastq\n" + "".join(f"S{number:06},raw/S{number:06}.fq.gz\n" for number in range(2000))
    step = "cmd = 'p {fastq} > {sample}.out'\ninputs = ['{fastq}']\noutputs = ['{sample}.out']\n"
    tracemalloc.start()
    try:
        tasks = read(text, steps=f"[a]\n{step}[b]\n{step}after = 'a'\n[c]\n{step}after = 'b'")
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held / len(tasks) < 600
    assert (tasks[-1].own["inputs"], [*tasks[-1].parents]) == (["raw/S001999.fq.gz"], [tasks[3999]])
