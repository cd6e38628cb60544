"""What goes up and what comes back, through a real sshd in front of Slurm."""

import os
import re
from pathlib import Path

import pytest
from plugins.remote.tests.helpers import anybatch, submit, write

from anybatch import Client, JobSpec, SpecError

pytestmark = pytest.mark.scheduler("slurm")

AWKWARD = [
    "a b",
    "it's",
    '"q"',
    "$(touch ran)",
    "-rf",
    "*",
    "new\nline",
    "é日本",
    "\udcff",
    "a\\b",
    "!x",
    " ",
]


def files_here():
    return {str(path) for path in Path().rglob("*") if path.is_file()}


def test_awkward_names_go_up_and_come_back(login):
    write({f"in/{name}": ascii(name) for name in AWKWARD} | dict.fromkeys(AWKWARD, ""))
    os.chmod("in/a b", 0o755)
    os.symlink("a b", "in/link")
    os.mkdir("in/empty")
    flags = [f"--inputs={name}" for name in AWKWARD] + ["--inputs=in", "--outputs=out $x"]
    anybatch("run", *flags, "--shell", "cp -a in 'out $x'")
    found = {path.name: path.read_text() for path in Path("out $x").iterdir() if path.is_file()}
    assert found == {name: ascii(name) for name in AWKWARD} | {"link": "'a b'"}
    assert os.access("out $x/a b", os.X_OK) and not os.access("out $x/*", os.X_OK)
    assert Path("out $x/empty").is_dir()


def test_a_project_goes_without_what_git_ignores_and_without_old_outputs(login):
    write(
        {
            "../.git/info/exclude": "private",
            "../.gitignore": ".env\n",
            ".gitignore": "*.log\r\nbig/\n",
            "sub/.gitignore": "!a.log",
        }
    )
    write(
        dict.fromkeys(
            ["a.py", "a.log", ".env", "private", "big/x", "big/named", "sub/a.log", "sub/b.log"], ""
        )
    )
    write(dict.fromkeys(["env/pyvenv.cfg", "env/lib/x", "__pycache__/a.pyc", "out/old"], ""))
    line = "find . -type f | LC_ALL=C sort; mkdir -p out; touch out/new"
    done = anybatch("run", "--inputs", ".", "--inputs", "big/named", "--outputs", "out", "--shell", line)
    assert done.stdout.split() == ["./.gitignore", "./a.py", "./big/named", "./sub/.gitignore", "./sub/a.log"]
    assert sorted(os.listdir("out")) == ["new", "old"]


def test_inputs_are_frozen_at_the_submit_and_sent_once(login, gate):
    client = Client()
    Path("large").write_bytes(os.urandom(3_000_000))
    jobs, sent = [], []
    for text in ("first", "second"):
        write({"small": text})
        before = login.wire.sent
        line = f"{gate.wait}; cat small; echo spoilt >>large; wc -c <large"
        jobs.append(client.submit(JobSpec(line, inputs=["large", "small"])))
        sent.append(login.wire.sent - before)
    assert sent[0] > 3_000_000 > 100_000 > sent[1]
    gate.open()
    client.wait(jobs)
    assert [job.stdout.read_text() for job in jobs] == ["first3000007\n", "second3000007\n"]


def test_a_file_that_changed_since_the_submit_is_never_overwritten(login):
    write({"edited": "old", "untouched": "old"})
    flags = [f"--outputs={name}" for name in ("edited", "untouched", "created")]
    id = submit(*flags, "--shell", "echo job | tee edited untouched created undeclared")
    write({"edited": "own", "created": "own"})
    message = anybatch("wait", id, status=2).stderr
    assert (
        "has changed here since the submit" in message
        and f"such as undeclared: see `anybatch fetch --remote cluster {id} " in message
    )
    assert {name: Path(name).read_text() for name in files_here()} == {
        "edited": "own",
        "untouched": "job\n",
        "created": "own",
    }
    anybatch("fetch", id, "--to", "all")
    assert sorted(os.listdir("all")) == ["created", "edited", "undeclared", "untouched"]
    os.remove("edited")
    os.remove("created")
    assert anybatch("fetch", id).stdout == "created\nedited\n"


def test_an_older_job_does_not_replace_a_later_ones_output(login):
    client = Client()
    older, later, latest = (client.submit(JobSpec(f"echo {n} >out", outputs=["out"])) for n in range(3))
    later.wait()
    with pytest.raises(SpecError, match="the output of a later job"):
        older.wait()
    assert Path("out").read_text() == "1\n"
    latest.wait()
    assert Path("out").read_text() == "2\n"


def test_a_child_reads_its_ancestors_outputs_and_no_stale_copy(login):
    write({"a": "stale\n"})
    first = submit("--outputs", "a", "--shell", "echo fresh >a")
    second = submit("--after", first, "--outputs", "b", "--inputs", ".", "--shell", "cat a >b")
    done = anybatch("run", "-d", f"afterok:{second}", "--inputs", "a", "--inputs", "b", "--", "cat", "a", "b")
    assert done.stdout == "fresh\nfresh\n"


def test_named_streams_travel(login):
    write({"in.1": "one", "in.2": "two"})
    id = submit("--array", "1-2", "--stdin", "in.{index}", "--stdout", "logs/{index}.txt", "--", "cat")
    anybatch("wait", id)
    assert [Path(f"logs/{index}.txt").read_text() for index in (1, 2)] == ["one", "two"]


def test_in_a_folder_on_the_cluster_only_the_script_travels(login):
    login.write("data/there", "the cluster's\n")
    write({"there": "the laptop's\n", "job.sh": "cat there | tee made"})
    done = anybatch(
        "run", "--cwd", "~/data", "--inputs", "there", "--outputs", "made", "--", "bash", "job.sh"
    )
    assert done.stdout == (login.home / "data/made").read_text() == "the cluster's\n"
    assert files_here() == {"there", "job.sh"}


def test_a_mistake_is_named_as_the_laptop_knows_it(login):
    client, here = Client(), os.getcwd()
    for fields, message in [
        ({"inputs": ["absent"]}, f"the input {here}/absent does not exist"),
        ({"outputs": ["../x"]}, f"not inside the working folder {here};"),
        ({"cwd": here}, "does not exist on the cluster"),
        ({"cwd": "~", "inputs": ["."]}, "the project cannot be sent"),
    ]:
        with pytest.raises(SpecError, match=re.escape(message)):
            client.submit(JobSpec("true", **fields))
    with_project = Client(config={"defaults": {"inputs": ["."]}})
    assert with_project.submit(JobSpec("true", cwd="~")).wait().state == "succeeded"


def test_clean_removes_all_but_the_work_that_never_came_back(login):
    write({"a.sbatch": "#!/bin/sh\n#SBATCH -o named.log\necho log; echo new | tee made rewritten declared"})
    write({"rewritten": "old", "input": "old"})
    client = Client()
    (left,) = client.submit_script("a.sbatch", inputs=["."], outputs=["declared"])
    fetched = client.submit(JobSpec("touch x", inputs=["input"], outputs=["x"]))
    client.wait([fetched, left])
    gone, kept = fetched.spec.cwd, left.spec.cwd
    assert f"{kept}/made and 2 more" in anybatch("clean", fetched.id, left.id).stderr
    assert sorted(os.listdir(kept)) == ["made", "named.log", "rewritten"] and not gone.exists()
