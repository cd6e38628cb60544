"""Steps that run once, or once for each value of a column."""

import pytest
from plugins.farm.tests.helpers import farm, items
from plugins.farm.tests.reading import commands, read

from anybatch import SpecError

SHEET = "id,patient,r2\nb,P1,x\na c,P2,\nd,P1,x\n"


def once(lines, sheet=SHEET, **options):
    return read(sheet, steps=f"[merge]\nonce = true\n{lines}", **options)[0]


def waits_for(task):
    parents = [each for parent in task.parents for each in (parent.parents if parent.hidden else [parent])]
    return sorted(f"{parent.step}.{parent.tag}" for parent in parents)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("merge all.bam {id}.bam > log", "merge all.bam b.bam 'a c'.bam d.bam > log"),
        ("cat {patient}.vcf", "cat P1.vcf P2.vcf"),
        ("X=1 p 2>&1 I={patient}/{id}", "X=1 p 2>&1 I=P1/b I=P2/'a c' I=P1/d"),
        ("p x=$(cat {patient}) | q {patient}", "p x=$(cat P1 P2) | q P1 P2"),
        ("diff <(cat {patient}) {patient}", "diff <(cat P1 P2) P1 P2"),
    ],
)
def test_a_word_stands_once_for_each_row(command, shown):
    task = once(f"cmd = '{command}'")
    assert (task.shown, task.tag) == (shown, None)


def test_lists_of_words_and_of_files():
    task = once("""
        cmd = ["gatk", "-V", "{id}.vcf", "-O", "all", "{patient}"]
        repeat_flags = "-V"
        inputs = ["ref", "{id}.vcf", "{r2}"]
        outputs = "{patient}.txt"
    """)
    assert task.own["command"] == [
        "gatk",
        "-V",
        "b.vcf",
        "-V",
        "a c.vcf",
        "-V",
        "d.vcf",
        "-O",
        "all",
        "P1",
        "P2",
    ]
    assert task.own["inputs"] == ["ref", "b.vcf", "a c.vcf", "d.vcf", "x"]
    assert task.own["outputs"] == ["P1.txt", "P2.txt"]


def test_a_limit_leaves_rows_out_of_the_merge():
    assert once("cmd = 'cat {id}'", limit=1).shown == "cat b"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("cmd = 'p > {id}.txt'", "only one value fits.*'b' and 'a c'"),
        ("cmd = 'x={id}; p'", "only one value"),
        ("cmd = 'export x={id}'", "only one value"),
        ("cmd = '{id} x'", "only one value"),
        ("cmd = '[[ -e {id} ]]'", "only one value"),
        ("cmd = 'sh -c \"cat {patient}.txt\"'", "only one value"),
        ("cmd = 'p'\nout = '{patient}.txt'", "only one value"),
        ("cmd = 'p {id}'\nrepeat_flags = ['-I']", "names -I, which stands before no word"),
        ("cmd = 'p {id}'\nonce_per = 'id'", "do not go together"),
        ("cmd = 'p {id}'\nonce_per = 3", "takes text"),
    ],
)
def test_refusals(lines, message):
    with pytest.raises(SpecError, match=f"line 1: step merge: .*{message}"):
        once(lines)


@pytest.mark.parametrize("command", ["'cat {id}'", "['cat', '{id}']"])
def test_a_command_past_the_limit_is_refused(command):
    sheet = "id\n" + "".join(f"{number:01000}\n" for number in range(1100))
    with pytest.raises(SpecError, match=r"words of 1,100 rows, the command .*limit.*once_per"):
        once(f"cmd = {command}", sheet)


def test_a_row_that_does_not_fit_is_not_left_out_of_a_merge():
    assert once("cmd = 'cat {r2}'", "id,r2\na,x\nb\n").error == "line 3: the row ends before the column r2"


STEPS = """
align = {cmd = "echo {id} > {id}.bam"}
join = {cmd = "cat {id}.bam > {patient}.all", once_per = "patient", after = "align"}
call = {cmd = "cat {patient}.all > {id}.vcf", after = "join"}
score = {cmd = "cat {id}.vcf > {patient}.score", once_per = "Patient"}
report = {cmd = "cat {patient}.score > report", once = true}
"""


def test_a_step_for_each_value_waits_for_its_own_rows():
    tasks = {(task.step, task.tag): task for task in read(SHEET, steps=STEPS)}
    assert waits_for(tasks["join", "P1"]) == ["align.b", "align.d"]
    assert waits_for(tasks["call", "a c"]) == ["join.P2"]
    assert waits_for(tasks["score", "P2"]) == ["align.a c", "call.a c"]
    assert {"score.P1", "score.P2"} < set(waits_for(tasks["report", None]))
    assert tasks["join", "P1"].item == {"patient": "P1"}


def test_a_new_row_changes_only_its_own_values_job():
    before, after = (
        {task.tag: (task.own, waits_for(task)) for task in read(text, steps=STEPS) if task.step == "join"}
        for text in (SHEET, SHEET + "e,P2,\n")
    )
    assert (before["P1"] == after["P1"], before["P2"] == after["P2"]) == (True, False)


def test_once_for_several_columns_and_for_an_empty_value():
    steps = "[s]\ncmd = 'p {id}'\nonce_per = ['patient', 'r2']"
    assert [task.tag for task in read(SHEET, steps=steps)] == ["P1-x", "P2"]
    assert commands(SHEET, steps=steps) == ["p b d", "p 'a c'"]
    with pytest.raises(SpecError, match="line 3: r2 is empty, and step s runs once for each"):
        read(SHEET, steps=steps.replace("'patient', ", ""))


def test_the_steps_run(here):
    (here / "s.csv").write_text(SHEET)
    (here / "steps.toml").write_text(STEPS)
    ran = farm("s.csv", "--steps", "steps.toml")
    assert (ran.returncode, len(items(ran.stdout))) == (0, 11), ran.stderr
    assert (here / "report").read_text() == "b\nd\nb\nd\na c\n"
