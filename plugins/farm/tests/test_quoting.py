"""A cell is one word to bash, wherever its placeholder stands."""

import contextlib
import subprocess
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anybatch import SpecError
from anybatch_farm._input.columns import Columns
from anybatch_farm._input.templates import Templates

COLUMNS = Columns(["a", "sample_id"])
NASTY = [
    "",
    " ",
    "007",
    "*",
    "a b",
    "'",
    '"',
    "\\",
    "$(touch x)",
    "`touch x`",
    "'; touch x; '",
    "\n",
    "{a}",
    "~",
    "#",
]
CELLS = st.one_of(
    st.sampled_from(NASTY),
    st.text("ab1 '\"\\$`(){}[]*?!;&|<>#~=,.-\n\t"),
    st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=8),
)
# Each with the word that `p` must get, where @ is the cell.
PLACES = {
    "p {a}": "@",
    "p x{a}.bam": "x@.bam",
    "p '<{a}>'": "<@>",
    'p "<{a}>"': "<@>",
    "p $'\\t{a}\\t\\''": "\t@\t'",
    "p \"it's {a}\"'\"{a}'": "it's @\"@",
    'p "$V{a}"': "v@",
    "p $V{a}${V}": "v@v",
    'p "${V}{a}${U:-"}"}"': "v@}",
    'p "$(printf %s. {a})"': "@.",
    "p \"$(printf %s. \"{a}\" '{a}')'{a}'\"": "@.@.'@'",
    'p "`printf %s. {a}`"': "@.",
    'p "$(case x in x) printf %s. {a};; esac){a}"': "@.@",
    'p "$( (printf %s. {a}) )$((1 << 2)){a}"': "@.4@",
    'x={a}; p "$x" # it\'s {a}': "@",
    "# it's\np \\'{a}": "'@",
    "cat >/dev/null <<'END'\nit's\nEND\np {a}": "@",
    'cat >/dev/null <<-E\n\t"\n\tE\np {a}': "@",
    'IFS= read -rd "" x <<<{a}; p "$x"': "@\n",
    'for x in {a}; do p "$x"; done': "@",
    'x=({a}); p "${x[@]}"': "@",
    "[[ {a} == {a} && 1 -eq 1 ]] && p {a}": "@",
    "p a#{a}": "a#@",
    "f() { p {a}; }; f": "@",
}


def fill(template, cell="x"):
    return Templates(COLUMNS).compile("command", template)([[cell, "s"]])


def typed(template, cell):
    return Templates(COLUMNS).compile("command", template).typed([[cell, "s"]])


@pytest.mark.parametrize("write", [fill, typed])
@settings(max_examples=50)
@given(CELLS)
def test_bash_gets_the_cell_as_one_word(tmp_path_factory, write, cell):
    folder = tmp_path_factory.mktemp("bash")
    script = "V=v; p() { printf '%s\\0' \"$#:$1\"; }\n" + "\n".join(write(place, cell) for place in PLACES)
    ran = subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, check=True)
    assert ran.stdout.decode().split("\0")[:-1] == [
        f"1:{word.replace('@', cell)}" for word in PLACES.values()
    ]
    assert not ran.stderr
    assert not list(folder.iterdir())


@settings(max_examples=40)
@given(st.lists(CELLS, min_size=1, max_size=4))
def test_a_job_of_many_rows_gets_one_word_for_each_cell(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("bash")
    command = """p -I {a}.bam "<{a}>" end; x=('{a}'); p "${x[@]}"; for x in {a}; do p "$x"; done"""
    filler = Templates(COLUMNS, once_per=[], repeat_flags=["-I"]).compile("command", command)
    distinct = list(dict.fromkeys(cells))
    flagged = [word for cell in distinct for word in ("-I", f"{cell}.bam")]
    for write in (filler, filler.typed):
        script = "p() { printf '%s\\0' \"$@\"; }\n" + write([[cell] for cell in cells])
        words = subprocess.check_output(["bash", "-c", script], cwd=folder).decode().split("\0")[:-1]
        assert words == [*flagged, *(f"<{cell}>" for cell in distinct), "end", *distinct, *distinct]
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("template", "cell", "shown"),
    [
        ("gzip {a}.fq", "007", "gzip 007.fq"),
        ("gzip {a}.fq", "café", "gzip café.fq"),
        ("gzip {a}.fq", "liver 2", "gzip 'liver 2'.fq"),
        ("gzip {a}", "o'brien", 'gzip "o\'brien"'),
        ('gzip "{a}.fq"', "liver 2", 'gzip "liver 2.fq"'),
        ("gzip {a}", "", "gzip ''"),
    ],
)
def test_a_command_is_shown_with_no_needless_quotes(template, cell, shown):
    assert typed(template, cell) == shown


@pytest.mark.parametrize("write", [fill, typed])
def test_a_number_before_a_redirection_is_no_descriptor(tmp_path, write):
    subprocess.run(["bash", "-c", write("echo {a}>out", "2")], cwd=tmp_path, check=True)
    assert (tmp_path / "out").read_text() == "2\n"


@pytest.mark.parametrize(
    "text",
    [
        "echo ${a} \"${a}\" '${a}' ${a:-x} \\{a}",
        "awk '{print}' | awk '{ print $1 }' | awk '{s+=$1} END {print s}' | awk \"{next}\"",
        "find . -exec rm {} + ; echo {1..3} {x,y} {a,b}; grep -E 'x{3}'; sed '/x/{p}'",
        "exec {fd}>file",
    ],
)
def test_other_braces_are_left_alone(text):
    with warnings.catch_warnings(action="error"):
        assert fill(text) == text


def test_doubled_braces_give_the_braces():
    assert fill("jq '{{a}}' {{other}}") == "jq '{a}' {other}"


def test_a_column_is_found_in_any_case_and_spacing():
    assert fill("echo {Sample ID} {sample-id}") == "echo 's' 's'"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cat <<E\n{a}\nE", "here-document"),
        ("cat <<'E' | wc\n'{a}'\nE", "here-document"),
        ("cat <<E <<F\nE\n{a}\nF", "here-document"),
        ("echo $(({a} + 1))", "arithmetic"),
        ('echo "$(( (1) + $(echo {a}) ))"', "arithmetic"),
        ("echo $[{a}]", "arithmetic"),
        ("if (( {a} > 1 )); then :; fi", "arithmetic"),
        ("for ((i = 0; i < {a}; i++)); do :; done", "arithmetic"),
        ("true; let x={a}", "arithmetic"),
        ("declare -i x={a}", "arithmetic"),
        ("[[ {a} -gt 1 ]]", "arithmetic"),
        ('if [[ -n x && 1 -eq "{a}" ]]; then :; fi', "arithmetic"),
        ("x[{a}]=1", "arithmetic"),
        ("echo ${x[{a}]}", r"inside \$"),
        ("echo ${x:{a}}", r"inside \$"),
        ('echo "`echo \\"{a}\\"`"', "backticks"),
        ("echo {smaple_id}", "did you mean {sample_id}"),
        ("echo '{smaple_id}'", "did you mean {sample_id}"),
        ("echo {other}", "the columns are a, sample_id"),
        ("echo '{a}", "closing '"),
        ("{a} " + "$(" * 5000, "too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(text, message):
    with pytest.raises(SpecError, match=message):
        fill(text)


@pytest.mark.parametrize(
    "command",
    [
        "bash -c 'wc {a}'",
        'apptainer exec x.sif /bin/sh -ec "wc {a} > out"',
        "x=$(bash -o pipefail -c 'wc {a}')",
        "eval wc {a}",
        ["env", "bash", "-lc", "wc {a}"],
    ],
)
def test_only_a_plain_cell_goes_into_code_for_a_second_shell(command):
    filler = Templates(COLUMNS).compile("command", command)
    assert "007.fq" in str(filler([["007.fq"]]))
    with pytest.raises(SpecError, match=r"\{a\} stands in code for a second shell"):
        filler([["x; touch boom"]])


@pytest.mark.parametrize(
    "command",
    [
        "bash -c 'echo \"$1\"' _ {a}",
        "bash -c \"$(printf 'echo %q' {a})\"",
        "sh -c {sample_id}",
        'eval "{sample_id}"',
        "eval echo x y > {a}.txt; cat {a}.txt",
        "echo x y | grep -c ^{a} >&2 && echo {a}",
    ],
)
def test_what_a_second_shell_may_be_given(command, tmp_path):
    script = Templates(COLUMNS).compile("command", command)([["x y", "echo x y"]])
    assert subprocess.check_output(["bash", "-c", script], cwd=tmp_path) == b"x y\n"


def test_an_unknown_name_in_quotes_gets_a_warning():
    with pytest.warns(UserWarning, match="{other} is no column"):
        assert fill("echo '{other}'") == "echo '{other}'"


PIECES = [*"'\"`\\$(){}[]<>#;\n x", "{a}", "$(", "<<", "case ", " esac", "[[ ", " ]]", " -eq ", "$'", "${"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_command_is_filled_or_refused(text):
    with contextlib.suppress(SpecError), warnings.catch_warnings(action="ignore"):
        # Whatever the quotes around it, such a cell stands only in the assignment before the command.
        assert "`boom`" not in fill(text, "`boom`").removeprefix("_cell1='`boom`'; ")
