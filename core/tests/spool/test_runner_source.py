"""The runner's bash and the Python beside it agree."""

import ast
import dataclasses
import inspect
import re
import subprocess

import pytest
from core.tests.sim import BASH

from anybatch._spool import bash, inputs
from anybatch._spool.environment import EnvironmentInputs
from anybatch._spool.exit_record import Flag

FILES = {str(path.relative_to(bash.RUNNER)): path.read_text() for path in bash.RUNNER.rglob("*.sh")}
SHELL_FILES = sorted(name for name in FILES if name.startswith("shell/"))
CODE = "".join(
    bash.load(name)
    for name in ["stub.sh", "main.sh", "linger.sh", "script.sh", "directives.sh", *SHELL_FILES]
)

# Each way of writing a flag, up to the flag's name.
WRITES_A_FLAG = [
    r'\b_ab_flag "?',
    r'\b_ab_note "?',
    r'\b_ab_fail \S+ "?',
    r"\b_ab_on_signal ",
    r'\b_ab_flags\+?=" ',
    r'\becho "note ',
]
ONLY_ON_WORKERS = {"memory", "worker", "cpu", "peak", "skipped", "abandoned"}


def test_the_runner_writes_exactly_the_declared_flags():
    written = re.findall(rf"(?:{'|'.join(WRITES_A_FLAG)})([\w-]+)", CODE)
    assert set(written) == {flag.value for flag in Flag} - ONLY_ON_WORKERS


def test_the_runner_reads_only_declared_flags():
    read = re.findall(r'\*" (\w+) \."\*', CODE) + re.findall(r"note\\ (\w+)", CODE)
    read += re.findall(r'(?:_ab_find_note |\*"note )(\w+)', CODE)
    assert read and set(read) <= {flag.value for flag in Flag}


def test_each_flag_has_a_docstring():
    _, *body = ast.parse(inspect.getsource(Flag)).body[0].body
    assert [type(statement) for statement in body] == [ast.Assign, ast.Expr] * len(Flag)


def declared_in_bash():
    """For each section of declarations, its names and whether each is an array."""
    sections = {}
    for section in FILES["inputs.sh"].split("\n## ")[1:] + FILES["environment.sh"].split("\n## ")[1:]:
        found = re.findall(r"^declare (-a )?_ab_(\w+) +# \S", section, re.MULTILINE)
        assert len(found) == section.count("\ndeclare "), "each input needs a comment"
        sections[section.partition(":")[0]] = {name: bool(array) for array, name in found}
    return sections


def test_bash_and_python_declare_the_same_inputs():
    declared_in_python = {
        name: {field.name: "Sequence" in str(field.type) for field in dataclasses.fields(kind)}
        for name, kind in [
            *inspect.getmembers(inputs, dataclasses.is_dataclass),
            ("EnvironmentInputs", EnvironmentInputs),
        ]
    }
    assert declared_in_bash() == declared_in_python


def test_a_jobs_arguments_are_read_in_the_order_that_python_writes_them():
    names = [field.name for field in dataclasses.fields(inputs.JobInputs)]
    read = re.findall(r"_ab_(\w+)=\$\{?(\d+)", FILES["job.sh"])
    assert read == [(name, str(position)) for position, name in enumerate(names, 1)]
    assert f"shift {len(names)}\n" in FILES["job.sh"]
    assert list(declared_in_bash()["JobInputs"]) == names


def test_no_name_is_misspelled_or_unused():
    """ShellCheck lets a name pass that starts with `_` and is unused, or that is only tested."""
    definition = r"\b_ab_(\w+)(?:\+?=|\(\)| in )"
    defined = set(re.findall(definition, CODE)).union(*declared_in_bash().values())
    used = set(re.findall(r"\b_ab_(\w+)", re.sub(definition, "", CODE)))
    called_from_python = {"run_job", "begin_setup", "check_setup", "check_jobs"}
    assert used | called_from_python == defined


def test_no_option_outlasts_its_job():
    body = re.search(r"^_ab_reset_options\(\) \{$(.*?)^\}", FILES["job.sh"], re.MULTILINE | re.DOTALL)[1]
    assert set(re.findall(r"_ab_(\w+)=", body)) == set(declared_in_bash()["JobOptions"])


def test_the_script_has_no_command_substitution_under_its_traps():
    """See capture.sh. The exceptions run before the traps are set, or in the command's own process."""
    for name in FILES.keys() - {"capture.sh", "main.sh", "command.sh", "directives.sh", *SHELL_FILES}:
        assert not re.search(r"\$\((?!\()", bash.load(name)), name


def test_main_includes_every_other_file():
    included = re.findall(r"^ *source \./(\S+)$", FILES["main.sh"], re.MULTILINE)
    assert sorted(
        [*included, "main.sh", "stub.sh", "linger.sh", "script.sh", "directives.sh", *SHELL_FILES]
    ) == sorted(FILES)


def as_bash_reads_it(text):
    """Bash's own print of the parsed text, which has no comments and one layout. Nothing is run."""
    return subprocess.check_output([BASH, "-c", f"parsed() {{\n:\n{text}\n}}\ndeclare -f parsed"], text=True)


@pytest.mark.parametrize("name", sorted(FILES))
def test_removing_comments_and_line_breaks_changes_no_code(name):
    def included(match):
        return FILES[match[1]]

    whole = re.sub(r"^ *source \./(\S+)$", included, FILES[name], flags=re.MULTILINE)
    whole = re.sub(r"^declare .*", "", whole, flags=re.MULTILINE)
    sent = bash.load_as_one_line(name) if name in SHELL_FILES else bash.load(name)
    assert as_bash_reads_it(sent) == as_bash_reads_it(whole)
