"""Which word of a command is its script."""

import os
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch._spool.scripts import calls, shell_words


def path_in(command, **fields):
    call = calls.find({"command": command, **fields})
    return call and call.path


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("./job.sh a b", "./job.sh"),
        ("bash -eo pipefail job.sh", "job.sh"),
        ("/env/bin/python3.12 -u -X dev train.py -c 1", "train.py"),
        ("Rscript --vanilla x.R", "x.R"),
        ("srun -n 4 --mpi pmix python x.py", "x.py"),
        ("timeout 1h nice ./job.sh", "./job.sh"),
        ("conda run -n ml python x.py", "x.py"),
        ("apptainer exec --nv a.sif python x.py", "x.py"),
        ("python -m tool x.py", None),
        ("python -c pass x.py", None),
        ("bash -c ./job.sh", None),
        ("bash -s job.sh", None),
        ("python", None),
        ("cat ./job.sh", None),
        ("srun cat ./job.sh", None),
        ("env -C elsewhere ./job.sh", None),
        ("job.sh", None),
    ],
)
def test_a_list_and_a_line_agree(line, path):
    assert path_in(line) == path_in(tuple(line.split())) == path


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("A=1 B=\"$C d\" './my job.sh' >out 2>&1", "./my job.sh"),
        ("# a comment\nmodule load x && cd run; conda activate y\npython \\\n x.py | tee log", "run/x.py"),
        ("zcat a.gz | perl f.pl", "f.pl"),
        ('"$CONDA_PREFIX/bin/python" x.py', "x.py"),
        ("~/job.sh", os.path.expanduser("~/job.sh")),
        ('bash "$HOME/job.sh"', os.path.expanduser("~/job.sh")),
        ("make && ./job.sh", None),
        ("echo date >job.sh; bash job.sh", None),
        ("cat <<END\n./job.sh\nEND", None),
        ("echo 'a; ./job.sh'", None),
        ("echo a # ; ./job.sh", None),
        ("cd $WORK && ./job.sh", None),
        ("bash job$N.sh", None),
        ("bash job.sh$(echo 2)", None),
        ("bash *.sh", None),
        ("python\nx.py", None),
    ],
)
def test_a_line_is_read_as_far_as_it_is_plain(line, path):
    assert path_in(line) == path


def test_a_prefix_or_a_setup_can_change_which_file_it_is():
    assert path_in(("x.py",), prefix=("python", "-u")) == "x.py"
    assert path_in(("python", "x.py"), prefix=("./wrap.sh",), setup=("module load python",)) == "x.py"
    assert path_in("./job.sh", setup=("cd sub",)) is None
    assert path_in("/a/job.sh", setup=("cd sub",)) == "/a/job.sh"
    assert path_in("./job.sh", setup=("cp template job.sh",)) is None


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), st.text())
def test_any_quoted_name_is_found_in_its_place(name, rest):
    word = shlex.quote(f"./{name}")
    line = f"python {word} {rest}"
    call = calls.find({"command": line})
    assert (call.typed, line[call.start : call.stop]) == (f"./{name}", word)


@given(st.text("ab/.~$ \t\n'\"\\;&|<>(){}#=*"))
def test_tokens_are_pieces_of_the_line_in_order(line):
    position = 0
    for token in shell_words.tokens(line):
        assert position <= token.start < token.stop and line[token.start : token.stop] == token.text
        position = token.stop
        if not token.is_joint and "$" not in token.text and "~" not in token.text:
            assert shell_words.value(token.text) in (None, *shlex.split(token.text))
