import contextlib
import os
import sys

import pytest
from core.tests.sim import until
from hypothesis import given, settings
from hypothesis import strategies as st

from anybatch import ConfigError, RejectedError, Shell, UnavailableError
from anybatch._model.values import Command
from anybatch.testing import ReplayShell

FAR = ["sh", "-c", 'exec sh -c "$*"', "far"]  # joins its words and gives them to a shell, as ssh does
words = st.lists(
    st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=8), max_size=4
)


@settings(max_examples=30)
@pytest.mark.parametrize("prefix", [[], FAR])
@given(words)
def test_words_arrive_unchanged(prefix, words):
    reply = Shell(prefix).run(["sh", "-c", 'printf "%s\\0" "$@"', "-", "x", *words], unset=["A_*"])
    assert reply.stdout.split("\0")[1:-1] == words


@pytest.mark.parametrize("prefix", [[], FAR])
def test_input_folder_and_environment(prefix, tmp_path, monkeypatch):
    (folder := tmp_path / "a 'b").mkdir()
    for name in ("Q_ONE", "LONE", "KEPT", "LC_ALL"):
        monkeypatch.setenv(name, "POSIX")
    line = 'cat; echo " $LC_ALL,$Q_ONE,$LONE,$KEPT,$NEW,$PWD"'
    reply = Shell(prefix).run(
        ["sh", "-c", line], stdin="in\udcff", env={"NEW": "a b"}, unset=["Q_*", "LONE"], cwd=folder
    )
    assert reply.stdout == f"in\udcff C,,,POSIX,a b,{folder}\n"


@pytest.mark.parametrize("prefix", [[], FAR])
def test_a_missing_program_is_a_fault_of_the_configuration(prefix):
    assert Shell(prefix).which("sh") and not Shell(prefix).which("no-such-program")
    with pytest.raises(ConfigError, match="cannot run no-such-program"):
        Shell(prefix).run(["no-such-program"])


def test_a_failure_quotes_the_command():
    with pytest.raises(UnavailableError, match="sh exited with 3: one; two"):
        Shell().run(["sh", "-c", "printf 'one\\ntwo' >&2; exit 3"])
    assert Shell().run(["false"], check=False).returncode == 1


def test_a_client_that_hangs_is_killed(tmp_path):
    with pytest.raises(UnavailableError, match="no answer in 2 s"):
        Shell(timeout=2).run(["sh", "-c", "echo $$ >pid; exec sleep 600"], cwd=tmp_path)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_daemon_left_behind_does_not_hold_the_answer_up(tmp_path):
    daemon = "import os, time\nwhile not os.path.exists('stop'): time.sleep(0.05)\nos.remove('stop')"
    assert (
        Shell().run(["sh", "-c", '"$0" -c "$1" & echo id', sys.executable, daemon], cwd=tmp_path).stdout
        == "id\n"
    )
    (tmp_path / "stop").touch()
    until(lambda: not (tmp_path / "stop").exists())


def test_chunks_fit_one_argument():
    ids = [f"{n}_999" for n in range(100_000)]
    chunks = list(Shell.chunks(ids))
    assert [word for chunk in chunks for word in chunk] == ids
    assert Shell(FAR).run(["echo", ",".join(max(chunks, key=len))]).stdout
    assert list(Shell.chunks("abc", 2)) == [["a", "b"], ["c"]]


def test_a_command_that_says_it_will_keep_trying_is_given_up():
    trying = ["sh", "-c", "echo full, retrying >&2; exec sleep 600"]
    reply = Shell().run(trying, check=False, give_up="retrying")
    assert (reply.returncode, reply.stderr) == (1, "full, retrying\n")
    with pytest.raises(UnavailableError, match="no answer"):
        Shell().run(trying, give_up="other words", timeout=0.3)


def test_a_prefix_that_fails_does_not_say_that_a_program_is_absent():
    with pytest.raises(UnavailableError, match="exited with 255: link is down"):
        Shell(["sh", "-c", "echo link is down >&2; exit 255"]).which("sbatch")


def test_a_reply_says_when_the_prefix_failed():
    link_is_down = Shell(["sh", "-c", "exit 255"])
    assert link_is_down.run(["true"], check=False).prefix_failed
    assert not Shell(FAR).run(["false"], check=False).prefix_failed
    assert not Shell(FAR).run(["true"]).prefix_failed


def test_a_recorded_reply_says_when_the_prefix_failed():
    shell = ReplayShell([{"argv": ["qstat"], "rc": 255}, {"argv": ["qstat"], "rc": 1}])
    assert [shell.run(["qstat"], check=False).prefix_failed for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("word", "forbidden"),
    [("--mem", True), ("--mem=1G", True), ("--mem-per-cpu=1G", False), ("-M4000", True), ("-m", False)],
)
def test_a_shell_says_what_it_would_refuse(word, forbidden):
    shell = Shell(commands={"echo": Command(forbidden_flags=["--mem", "-M"])})
    assert (shell.forbids("echo", word), shell.forbids("true", word)) == (forbidden, False)
    with pytest.raises(RejectedError, match="forbids echo") if forbidden else contextlib.nullcontext():
        shell.run(["echo", word])
