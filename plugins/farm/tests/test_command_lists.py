"""Lists of commands that were written for other tools, or that only look like JSON."""

import pytest
from plugins.farm.tests.reading import commands, read

from anybatch import SpecError


@pytest.mark.parametrize(
    "line",
    [
        "#DISBATCH BARRIER CHECK",
        "  #disbatch barrier",
        "#DISBATCH PREFIX cd work; ",
        "#DISBATCH SUFFIX > log",
        "#DISBATCH REPEAT 5 start 1 sim",
        "#DISBATCH PERENGINE START prepare",
        "#SWARM -t 4 -g 8",
        "#SBATCH --mem=4G",
        "#PBS -l walltime=1:00:00",
        "#BSUB -n 4",
        "#$ -cwd",
        "#!/usr/bin/parallel --shebang gzip",
        "wait",
        "barrier",
    ],
)
@pytest.mark.parametrize("job", ["true", '{"cmd": "true"}'])
def test_a_directive_is_refused_by_line(line, job):
    with pytest.raises(SpecError, match=r"line 2: .* which a farm does not follow: \w"):
        read(f"{job}\n{line}\n{job}\n")


@pytest.mark.parametrize(
    "line",
    [
        "#TODO - x",
        "# DISBATCH ran this before",
        "##DISBATCH BARRIER",
        "##SBATCH -n 4",
        "#PBS buffer",
        "#$HOME/run",
    ],
)
def test_a_comment_stays_one(line):
    assert commands(f"a\n{line}\nb & wait\nwait\n") == ["a", "b & wait", "wait"]


@pytest.mark.parametrize("rest", ['{"a":1}', "  {a:1} x", '[{"a": 1}]', "{}", "wait"])
def test_a_continued_line_is_part_of_its_command(rest):
    assert commands(f"echo \\\n{rest}\ntrue\n") == [f"echo \\\n{rest}", "true"]


def test_a_comment_continues_nothing():
    assert commands('# a note \\\n{"cmd": "true"}\n') == ["true"]


def test_the_lines_of_a_here_document_do_not_run():
    with pytest.raises(SpecError, match="line 2: this here-document goes on to line 4"):
        read("true\ncat <<'END' > clean.sh\nrm -r work\nEND\n")
    assert len(read("cat <<<ls\necho $((1 << n))\nls\n")) == 3
