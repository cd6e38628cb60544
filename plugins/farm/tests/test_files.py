"""Every kind of file, clean and as people save them."""

import contextlib
import csv
import io
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plugins.farm.tests.reading import read

from anybatch import SpecError
from anybatch_farm._graph.graph import Graph
from anybatch_farm._input import job_files
from anybatch_farm._input.items import tasks_from_items
from anybatch_farm._input.text import decode, read_bytes, warn_of_typography

ROWS = [{"sample": "007", "reads": "1.50"}, {"sample": "é b", "reads": "1e3"}]
CLEAN = "sample,reads\n007,1.50\né b,1e3\n"


def sheet(data, steps=None, **options):
    return read(data, "echo {sample} {reads}" if steps is None else None, steps=steps, **options)


def graph(text, limit=None):
    return Graph.of(tasks_from_items(job_files.parse(text), limit), {}).tasks


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("sample,reads", "SAMPLE,Reads"),
        CLEAN.rstrip(),
        "#" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        '"Run 7" of May, second try\n\nSample,\n' + CLEAN,
        "sample,reads\n007,1.50\n\ufeffsample,reads\né b,1e3\n",
    ],
)
def test_a_sheet_reads_like_a_clean_one(data):
    tasks = sheet(data)
    assert [task.item for task in tasks] == ROWS
    assert [task.own for task in tasks] == [task.own for task in sheet(CLEAN)]


@given(
    st.lists(st.tuples(*[st.text("a0 ,;\t|\"'\n#é", max_size=6)] * 2), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_quoted_cells_come_back_as_written(rows, delimiter):
    rows = [[f"{a}x", f"y{b}"] for a, b in rows]
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows([ROWS[0], *rows])
    assert [list(task.item.values()) for task in sheet(text.getvalue(), comments="run")] == rows


def test_one_column_under_a_title():
    tasks = read("My samples\nsample\n007\nsample\n", "echo {sample}")
    assert [(task.line, task.item) for task in tasks] == [(3, {"sample": "007"}), (4, {"sample": "sample"})]


def test_an_empty_cell_in_a_command_gets_a_warning():
    with pytest.warns(UserWarning, match="{reads} is empty in line 3 and in 1 more"):
        assert sheet("sample,reads\na,1\nb,\nc,\n")[1].own["command"].endswith('"$_cell2"')


def test_a_row_that_a_second_shell_would_read_is_invalid_alone():
    good, bad = sheet("sample\na\nb c\n", "[s]\ncmd = ['sh', '-c', 'wc {sample}']")
    assert (good.error, good.own["command"]) == (None, ["sh", "-c", "wc a"])
    assert "'b c' would not stay one word" in bad.error


def test_counts_and_switches_as_tables_write_them():
    recipe = "[s]\ncmd = 'echo {n}'\ncpus = '{n}'\njoin_output = '{both}'"
    two, many = sheet("n,both\n2.0,TRUE\n2.000,no\n", recipe)
    assert two.own == {"name": "s", "command": "echo '2.0'", "cpus": 2, "join_output": True}
    assert (many.own["cpus"], many.own["join_output"]) == ("2.000", False)
    assert [task.own["cpus"] for task in graph('{"cmd": "a", "cpus": 2.0}{"cmd": "a", "cpus": 2.5}')] == [
        2,
        2.5,
    ]


@pytest.mark.parametrize(
    ("line", "what"),
    [("ls\xa0-l", "a no-break space"), ("echo “a b”", "a curly quote"), ("ls \u2013l", "a long dash")],
)
def test_characters_from_a_word_processor_get_a_warning(line, what):
    with pytest.warns(UserWarning, match=f"jobs, line 3 holds {what}"):
        warn_of_typography(f"# “a note”\necho 1\u20132 \u2013 é\n{line}\n", "jobs")


def test_a_script_is_no_list_of_commands():
    with pytest.warns(UserWarning, match="each line of this script runs alone"):
        assert len(graph("#!/bin/sh\ncd x\nls\n")) == 2


def test_a_tsv_needs_no_quoting():
    assert sheet('sample\treads\n"a" b\t5"\n')[0].item == {"sample": '"a" b', "reads": '5"'}


def test_no_column_hides_another_or_the_result():
    item = sheet("sample,reads,result,,x,x\n1,2,3,4,5,6\n")[0].item
    assert item == {"sample": "1", "reads": "2", "result_3": "3", "column_4": "4", "x": "5", "x_6": "6"}


def test_a_row_that_does_not_fit_is_invalid_alone():
    long, short, good = sheet("sample,reads,note\na,1,5,6\nb\nc,3\n")
    assert "more cells" in long.error
    assert "ends before the column reads" in short.error
    assert (good.error, good.line) == (None, 4)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "empty"),
        ("sample,reads\n", "no rows"),
        ('sample,reads\na,1\n"b,2\nc,3\n', "line 3: this row cannot be read"),
        ("sample,reads,sample\n1,2,3\n", "2 columns in line 1 are named sample: write {sample#1}"),
        ("sample,raeds\n1,2\n", "did you mean {raeds}"),
        (CLEAN.encode("cp1252"), "line 3: this is not utf-8.*--encoding"),
        (b"sample,reads\n\0", "line 2: .*NUL"),
    ],
)
def test_bad_sheets(data, message):
    with pytest.raises(SpecError, match=message):
        sheet(data)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("column", ["样本", "阿", "имя", "最大"])
def test_utf_16_that_is_not_recognised_is_told_its_encoding(column, encoding):
    text = f"{column},n\nx,1\n"
    data = text.encode(encoding)
    with pytest.raises(SpecError, match="--encoding utf-16-le"):
        decode(data)
    assert decode(data, encoding) == text


def test_utf_16_in_the_wrong_byte_order_is_refused():
    with pytest.raises(SpecError, match=r"other byte order.*utf-16-be"):
        decode("true\n".encode("utf-16-be"), "utf-16-le")


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("anybatch_farm._input.text.MAX_BYTES", 1 << 20)
    with open("/dev/zero", "rb") as endless, pytest.raises(SpecError, match="limit of 1 MiB"):
        read_bytes(endless)


def test_plain_text():
    text = "# first\n\n  echo a # b \n{ true; }\nls \\\n  -l\necho \\\\\n[ -e x ]"
    assert [(line, item["cmd"]) for line, item in job_files.parse(text)] == [
        (3, "echo a # b"),
        (4, "{ true; }"),
        (5, "ls \\\n  -l"),
        (7, "echo \\\\"),
        (8, "[ -e x ]"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        '{"cmd": "a"}\n# note\n{"cmd": "b"}\n',
        '[{"cmd": "a"},\n\n{"cmd": "b"}]\n',
        '{\n"cmd": "a"}\n{\n"cmd": "b"}',
    ],
)
def test_json_in_other_layouts(text):
    assert list(job_files.parse(text)) == [(1, {"cmd": "a"}), (3, {"cmd": "b"})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"cmd": "a"}\n{"cmd": "b"\n{"cmd": "c"}', "line 2: this is not JSON"),
        ('rm -r x\n{"cmd": "a"}', "line 1: this is not JSON"),
        ("{'cmd': 'a'}", "line 1: this is not JSON"),
        ('{"cmd": "a", "cmd": "b"}', "line 1: the key 'cmd' is there twice"),
        ('{"cmd": ' + "[" * 100_000, "line 1: .*too deeply"),
        ('{"cmd": "a", "name": "prep"}\n{"cmd": "b", "after": "perp"}', "line 2: .*did you mean 'prep'"),
        ('{"cmd": "a", "name": "prep"}\n{"cmd": "b", "after": "PREP"}', "line 2: .*did you mean 'prep'"),
        ('{"cmd": "a", "name": "a", "after": "a"}', "line 1: a cycle"),
        (
            '{"cmd": "x"}\n{"cmd": "a", "name": "a", "after": "b"}\n'
            '{"cmd": "b", "name": "b", "after_any": "a"}',
            r"line 2: a cycle.*a \(line 2\) after b \(line 3\) after a",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_bad_job_files(text, message):
    with pytest.raises(SpecError, match=message):
        graph(text)


def test_a_misspelt_field_is_warned_of_once():
    with pytest.warns(UserWarning) as caught:
        graph('{"cmd": "a", "memroy": "1G", "mem": "1G", "sample": 1, "id": 2, "note": 3, "seed": 4}\n' * 3)
    assert [str(warning.message).split("'")[1::2] for warning in caught] == [
        ["memroy", "memory"],
        ["mem", "memory"],
    ]


def test_a_limit_takes_the_parents_too():
    text = '{"cmd": "a", "after": "c"}\n{"cmd": "b"}\n{"cmd": "c", "name": "c"}'
    assert [task.line for task in graph(text, limit=1)] == [3, 1]


def test_a_long_chain_written_backwards():
    lines = [f'{{"cmd": "x", "name": {n}, "after": {n + 1}}}' for n in range(3000)]
    assert graph("\n".join([*lines, '{"cmd": "x", "name": 3000}']))[0].line == 3001


def test_steps_for_each_row_and_once():
    tasks = sheet(
        "sample,ram\na,1G\nb,\n",
        """
            merge = {cmd = "merge", once = true}
            sort = {cmd = ["sort", "{sample}"], after = "align", out = "{sample}.{id}", memory = "{ram}"}
            align = {cmd = "align {sample}", after = "index"}
            index = {cmd = "index", once = true}
        """,
    )
    index, align_a, align_b, sort_a, sort_b, merge = tasks
    assert (index.parents, align_b.parents, sort_b.parents) == ({}, {index: True}, {align_b: True})
    assert {task for join in merge.parents for task in join.parents} == {align_a, align_b, sort_a, sort_b}
    assert sort_a.own == {"name": "sort", "command": ["sort", "a"], "stdout": "a.{id}", "memory": "1G"}
    assert "memory" not in sort_b.own


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no steps"),
        ("[a]\ncmd = x", "line 2"),
        ("cmd = 'x'", "no table"),
        ("\n[a]\ncpus = 1", "line 2: step a: there is no cmd"),
        ("[a]\ncmd = 'x'\nmemroy = '1G'", "did you mean 'memory'"),
        ("[a]\ncmd = 'x'\nmem = '1G'", "did you mean 'memory'"),
        ("[a]\ncmd = 'x'\npartition = 'long'", "did you mean 'queue'"),
        ("[a]\ncmd = 'x'\nzzz = 1", "unknown key 'zzz'; choose from .*queue"),
        ("[a]\ncmd = 'x'\nafter = 'b'", "line 1: step a: after names 'b'"),
        ("[a]\ncmd = 'x'\nafter = 'b'\n[b]\ncmd = 'x'\nafter = 'a'", "waits for itself: a after b after a"),
        ("[a]\ncmd = 'x'\nonce = true", "no command uses a column"),
        ("[a]\ncmd = 'x {sample}'\n[b]\ncmd = 'x > {sample}'\nonce = true", "line 3: step b: .* runs once"),
        ("[a]\ncmd = 'x'", "no command uses a column"),
    ],
)
def test_bad_steps(text, message):
    with pytest.raises(SpecError, match=message):
        sheet(CLEAN, text)


PIECES = [
    *',;\t"\n\r{}[]:#\\ =1',
    "sample",
    "reads",
    '"cmd"',
    '"after"',
    '"name"',
    "Total",
    "[Data]\n",
    "null",
    "[a]\n",
    "cmd='{reads}'\n",
]


@settings(max_examples=400)
@given(st.binary(max_size=30) | st.lists(st.sampled_from(PIECES), max_size=25).map("".join).map(str.encode))
def test_any_bytes_give_jobs_or_our_error(data):
    readers = [graph, sheet, lambda text: sheet(CLEAN, text), lambda text: read(text, "echo {}")]
    for reader in readers:
        with contextlib.suppress(SpecError), warnings.catch_warnings(action="ignore"):
            assert all(task.error or "command" in task.own for task in reader(decode(data)))
