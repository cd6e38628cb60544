"""Rows that come from no sheet: grids, and lists of names."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.farm.tests.helpers import farm, items
from plugins.farm.tests.reading import commands, read, tags

from anybatch import SpecError
from anybatch_farm._input.tables import grid


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.10, 1e-3,007", ["0.10", "1e-3", "007"]),
        ("1..3,X", ["1", "2", "3", "X"]),
        ("08..10", ["08", "09", "10"]),
        ("1..-1", ["1", "0", "-1"]),
        ("0..25..10", ["0", "10", "20"]),
        ("0.1..0.3..0.1", ["0.1", "0.2", "0.3"]),
        ('"a,b","1..2","",../x,k=v', ["a,b", "1..2", "", "../x", "k=v"]),
    ],
)
def test_values(text, values):
    assert grid.parse([f"x={text}"]) == {"x": values}


@given(st.lists(st.text('a1 ,."=-'), min_size=1, unique=True))
def test_a_quoted_value_is_text(values):
    text = ",".join('"' + value.replace('"', '""') + '"' for value in values)
    assert grid.parse([f"x={text}"]) == {"x": values}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("x", "write it like"),
        ("x=", "empty"),
        ("x=1,,2", "empty"),
        ("x=1..3,2", "'2' is there twice"),
        ("x=1 x=2", "given twice"),
        ("x=1...5", "no range"),
        ("x={1..5}", "no range"),
        ("x=S1..S5", "no range"),
        ("x=0.1..0.5", "needs a step"),
        ("x=1..5..0", "cannot be 0"),
        ("x=1..99999999999", "more than 1,000,000"),
        ("x=1..2000 y=1..2000", "more than 1,000,000"),
    ],
)
def test_bad_grids(options, message):
    with pytest.raises(SpecError, match=f"--grid.*{message}"):
        grid.parse(options.split())


def test_a_grid_alone():
    axes = ["lr=0.1,0.01", "seed=1..2"]
    tasks = read(None, "fit {lr} {seed}", grid=axes, limit=3)
    assert [task.tag for task in tasks] == ["lr=0.1,seed=1", "lr=0.1,seed=2", "lr=0.01,seed=1"]
    assert (tasks[2].item, tasks[2].line, tasks[2].where) == ({"lr": "0.01", "seed": "1"}, None, tasks[2].tag)
    assert tags(None, "fit {lr} {seed}", grid=axes, key="seed,lr", limit=1) == ["1-0.1"]
    steps = "fit = {cmd = 'fit {lr} {seed}'}\nmean = {cmd = 'mean {lr}/{seed}', once_per = 'lr'}"
    assert commands(None, steps=steps, grid=axes)[4:] == ["mean 0.1/1 0.1/2", "mean 0.01/1 0.01/2"]


def test_a_grid_with_a_sheet_or_a_list():
    tasks = read("sample,x\na,1\nb\n", "p {x} {k}", grid=["k=3,5"])
    assert [task.tag for task in tasks] == ["a,k=3", "a,k=5", "b,k=3", "b,k=5"]
    assert [task.shown or task.error for task in tasks[1:3]] == ["p 1 5", "the row ends before the column x"]
    assert commands("a\n", "p {} {size}", grid=["size=3,5"]) == ["p a 3", "p a 5"]
    with pytest.raises(SpecError, match="column of that name too"):
        read("sample,k\na,1\n", "p {sample} {k}", grid=["k=3"])
    with pytest.raises(SpecError, match="needs a list of names"):
        read(None, "p {} {k}", grid=["k=3"])


def test_a_grid_does_not_read_stdin(here):
    never_ends, held = os.pipe()
    with open(never_ends) as stdin, open(held, "w"):
        ran = farm("--grid", "n=08..09", "--cmd", "touch {n}", stdin=stdin)
    assert sorted(item["n"] for item in items(ran.stdout)) == ["08", "09"]
    assert (here / "08").exists()


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("d/e/a.fq.gz", "d/e/a.fq.gz d/e/a.fq a.fq.gz d/e a.fq"),
        ("a.fq", "a.fq a a.fq . a"),
        ("/v1.2/a", "/v1.2/a /v1.2/a a /v1.2 a"),
    ],
)
def test_the_parts_of_a_name(name, parts):
    assert commands(name, "p {} {.} {/} {//} {/.}") == [f"p {parts}"]


def test_every_line_is_one_name():
    names = ["name", "#a, b", '"c" ', "[d]", "Total", "3"]
    tasks = read("\n\n".join(names), "grep -E 'x{3}' {} | awk '{print}'", defaults={"stdout": "{id}.{/}"})
    assert [task.item for task in tasks] == [{"name": name} for name in names]
    assert tasks[1].own["stdout"] == "{id}.#a, b"


def test_empty_braces_stay_beside_a_column_and_no_header_runs_as_a_name():
    assert commands("d\nx\n", "find {d} -exec rm {} +") == ["find x -exec rm {} +"]
    with pytest.raises(SpecError, match=r"no column for \{fodler\}"):
        read("folder\nx\n", "find {fodler} -exec rm {} +")
    with pytest.raises(SpecError, match="no command uses a column"):
        read("folder\nx\n", "ls {}", name="s.csv")
    with pytest.raises(SpecError, match="no names"):
        read("\n", "ls {}")


@pytest.mark.parametrize("placeholder", ["{#}", "{%}", "{1}", "{2/.}"])
def test_other_placeholders_of_parallel_are_refused(placeholder):
    with pytest.raises(SpecError, match="of GNU parallel"):
        read("a\n", f"p {{}} > {placeholder}.out")


def test_names_from_a_pipe(here):
    ran = farm("--cmd", "echo {} > {.}.out", input="a b.fq\n$(touch boom).fq\n")
    assert ran.returncode == 0, ran.stderr
    assert (here / "a b.out").read_text() == "a b.fq\n"
    assert not (here / "boom").exists()
