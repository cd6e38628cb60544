"""The job script, run by a real bash."""

import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from core.tests.sim import BASH, until
from hypothesis import example, given, settings
from hypothesis import strategies as st

from anybatch import JobSpec, State


def needs_bash(*version):
    found = subprocess.check_output([BASH, "-c", 'echo "${BASH_VERSINFO[@]:0:2}"']).split()
    return pytest.mark.skipif(
        tuple(map(int, found)) < version, reason="an older bash differs: see docs/jobs.md"
    )


PIECES = [
    " ",
    "'",
    '"',
    "$(touch hacked)",
    "`touch hacked`",
    "%j",
    "\n#SBATCH -p x\n",
    "\\",
    "é",
    "日本",
    "\udcff",
]
PIECES += ["\t", "\r", "*", "~", "&", ",", "!", "-n", "$HOME", "{", "}", ";", "\x01", "\x7f", "#$ ", "="]
awkward = st.lists(st.sampled_from(PIECES) | st.text("ab0", max_size=2), max_size=6).map("".join)
segment = awkward.map(lambda text: f"x{text}")


def run(sim, client, command, **fields):
    job = client.submit(JobSpec(command, **fields))
    return job, sim.drive(client, [job])[0]


def started(sim, client, command, **fields):
    """A running job whose command has made the file `ready`."""
    job = client.submit(JobSpec(command, **fields))
    element = sim.start(sim.of(job))
    until(Path("ready").exists)
    return job, element


@settings(max_examples=40)
@given(st.lists(awkward, max_size=3), awkward, segment, segment, segment, st.booleans())
@example(PIECES, "".join(PIECES), "".join(PIECES), "a b&c,d%'e", "".join(PIECES), True)
def test_text_arrives_unchanged(sim, tmp_path_factory, words, value, name, folder, file, setup):
    root = tmp_path_factory.mktemp("text")
    (cwd := root / folder).mkdir()
    (cwd / f"{file}.in").write_text("input")
    client = sim.client(spool_dir=root / f"spool{folder}")
    show = 'printf "%s\\0" "$OWN" "$INHERITED" "$PWD" "$(cat)" "$@"'
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INHERITED", value)
        fields = {"name": name, "cwd": cwd, "env": {"OWN": value}, "setup": ["true"] if setup else None}
        job, info = run(
            sim,
            client,
            ["bash", "-c", show, "-", *words],
            stdin=f"{file}.in",
            stdout=f"{file}/{file}",
            **fields,
        )
    assert info.state is State.SUCCEEDED
    assert job.stdout == cwd / file / file
    assert os.fsdecode(job.stdout.read_bytes()).split("\0")[:-1] == [value, value, str(cwd), "input", *words]
    assert job.spec.name == name
    assert not list(root.rglob("hacked"))
    sent = sim.batches[-1]
    assert sent.script.isascii() and "%" not in sent.script and sent.script.count("#") == 1
    assert sent.name.replace("-", "").replace("_", "").isalnum() and sent.name.isascii()


@pytest.mark.parametrize(
    ("command", "fields", "code", "reason"),
    [
        ("exit 3", {}, 3, "exited with code 3 on n1"),
        ("exit 99", {}, 99, "exited with code 99"),
        ("exit 255", {}, 255, "exited with code 255"),
        ("false | cat", {}, 1, "code 1"),
        ("false | cat", {"prefix": ["env"]}, 1, "code 1"),
        pytest.param("if", {}, 2, "code 2", marks=needs_bash(5, 0)),
        ("kill -9 $$", {}, 137, "killed by SIGKILL"),
        ("kill -TERM $$; echo on", {}, 143, "killed by SIGTERM"),
        (["no-such-program"], {}, 127, "did not find the program 'no-such-program'"),
        (["./no-such-program"], {}, 127, "did not find the program"),
        (["/etc/passwd"], {}, 126, "could not run '/etc/passwd' (make it executable"),
        (["/etc"], {}, 126, "could not run '/etc'"),
        (["exit", "0"], {}, 127, "did not find the program"),
        ("no-such-program", {}, 127, "command not found"),
        ("touch ran", {"setup": ["true", "(exit 4)"]}, 4, "its setup '(exit 4)' failed"),
        ("touch ran", {"setup": "false\ntrue"}, 1, "its setup"),
        ("touch ran", {"setup": "false && true"}, 1, "its setup"),
        ("touch ran", {"setup": "exit 0"}, 1, "its setup"),
        (["touch", "ran"], {"setup": "source no-such-file"}, 1, "its setup"),
        ("touch ran", {"stdout": "/dev/null/out"}, 1, "could not open its stdout"),
        ("touch ran", {"stdin": "{id}.in"}, 1, "could not open its stdin"),
        ("true", {"outputs": ["result"]}, 0, "without writing its output 'result'"),
    ],
)
def test_failures_keep_their_code_and_are_explained(sim, client, command, fields, code, reason):
    job, info = run(sim, client, command, **fields)
    assert (info.state, info.exit_code) == (State.FAILED, code)
    assert reason in info.reason
    assert info.signal == (code - 128 if code in (137, 143) else None)
    assert sim.of(job).info.exit_code == (code if code < 64 else 1)
    assert not Path("ran").exists()


def test_setup_shares_the_commands_shell(sim, client):
    Path("profile").write_text("false\ngreet() { echo hello $WHO; }\n")
    job, info = run(
        sim, client, "false; greet; echo $#", setup=["source ./profile", "WHO=you", "trap 'echo bye' EXIT"]
    )
    assert (info.state, job.stdout.read_text()) == (State.SUCCEEDED, "hello you\n0\nbye\n")


@pytest.mark.parametrize("fields", [{}, {"setup": "true"}, {"prefix": ["env"]}])
def test_a_commands_lines_are_counted_from_its_first(sim, client, fields):
    job, _ = run(sim, client, "true\necho $LINENO", **fields)
    shell = "bash" if "prefix" in fields else BASH  # older releases count from 0
    assert job.stdout.read_bytes() == subprocess.check_output([shell, "-c", "true\necho $LINENO"])


def test_a_job_on_several_nodes_is_told_their_names(sim):
    sim.can(hosts_command="printf '%s\\n' \"$SIM_NODE\" '*'")
    job, _ = run(sim, sim.client(), 'echo "$ANYBATCH_HOSTS"', nodes=2)
    assert job.stdout.read_text() == "n1 *\n"


def test_an_element_without_an_index_runs_nothing(sim, client):
    client.submit_many([JobSpec("touch ran")] * 2)
    done = subprocess.run([BASH, "-c", sim.batches[-1].script], capture_output=True, text=True, env={})
    assert done.returncode and "SIM_INDEX" in done.stderr
    assert not Path("ran").exists()


def test_staged_paths_are_found_from_any_folder_and_stay_text(sim, tmp_path):
    odd = "".join(PIECES)
    program = tmp_path / f"run{odd}"
    program.write_text('#!/bin/sh\ncat - "$1"; echo err >&2; echo result >"$2"\n')
    program.chmod(0o700)
    Path("stdin").write_text("one ")
    Path(f"in{odd}").write_text("two")
    sim.can(shared_filesystem=False)
    command = [f"./{program.name}", f"in{odd}", f"out{odd}"]
    job = sim.client().submit(JobSpec(command, stdin="stdin", inputs=command[1:2], outputs=command[2:]))

    batch, node = sim.batches[-1], tmp_path / f"node{odd}"
    shutil.copytree(batch.folder / "in.0", node / "in.0")
    subprocess.run([BASH, "-c", batch.script], cwd=node, env={"PATH": os.defpath}, check=True)
    shutil.copytree(node / "out.0", batch.folder / "out.0")
    sim.kill(sim.of(job), State.SUCCEEDED)

    assert job.wait(60).state is State.SUCCEEDED
    assert (job.stdout.read_text(), job.stderr.read_text()) == ("one two", "err\n")
    assert Path(f"out{odd}").read_text() == "result\n"
    assert not list(tmp_path.rglob("hacked"))


def test_a_command_of_the_largest_size_runs(sim, client):
    job, _ = run(sim, client, f"x={'a' * (2**20 - 20)}; echo ${{#x}}")
    assert job.stdout.read_text() == f"{2**20 - 20}\n"


def environment(sim, client, scheduler_gives, **fields):
    job = client.submit(JobSpec(["env", "-0"], **fields))
    sim.run(sim.of(job), **scheduler_gives)
    return job, dict(entry.split("=", 1) for entry in job.stdout.read_text().split("\0")[:-1])


def test_the_job_sees_the_submitters_variables_but_not_its_host_or_job(sim, client, monkeypatch):
    for name in ("MINE", "DISPLAY", "SIM_JOB", "SIM_OLD", "TMPDIR", "CUDA_VISIBLE_DEVICES", "ANYBATCH_INDEX"):
        monkeypatch.setenv(name, "submitter")
    job, seen = environment(sim, client, {"SIM_JOB": "node", "CUDA_VISIBLE_DEVICES": "1"}, cpus=3)
    assert (seen["MINE"], seen["SIM_JOB"], seen["CUDA_VISIBLE_DEVICES"]) == ("submitter", "node", "1")
    assert seen.keys().isdisjoint({"DISPLAY", "SIM_OLD", "TMPDIR"})
    ours = [seen[f"ANYBATCH_{name}"] for name in ("JOB_ID", "INDEX", "ATTEMPT", "CPUS", "HOSTS")]
    assert ours == [job.id, "0", "1", "3", "n1"]
    assert not [name for name in seen if name.startswith("_ab_")]


def test_what_a_scheduler_copies_from_the_sender_is_removed(sim, client, monkeypatch):
    monkeypatch.setenv("MINE", "x")
    _, seen = environment(sim, client, {"MINE": "x"}, inherit_env=False, env={"OWN": 1})
    assert "MINE" not in seen
    assert seen["OWN"] == "1"


def test_a_late_submission_has_the_environment_of_the_first_client(sim, monkeypatch):
    monkeypatch.setenv("MINE", "first")
    sim.down = True
    job = sim.client().submit(JobSpec("echo $MINE"))
    sim.down = False
    monkeypatch.setenv("MINE", "second")
    sim.drive(sim.client(), [job])
    assert job.stdout.read_text() == "first\n"


def test_exported_functions_arrive(sim, client, monkeypatch):
    monkeypatch.setenv("BASH_FUNC_module%%", '() {  echo "loaded $2"\n}')
    job, _ = run(sim, client, ["true"], setup="module load x")
    assert job.stdout.read_text() == "loaded x\n"


def test_values_of_variables_stay_in_the_private_spool(sim, client, monkeypatch, caplog):
    caplog.set_level("DEBUG", "anybatch")
    monkeypatch.setenv("TOKEN", "s3cret-a")
    job, _ = run(sim, client, "cat /proc/$$/cmdline /proc/$PPID/cmdline", env={"KEY": "s3cret-b"})
    state, spool = (Path(os.environ[f"ANYBATCH_{name}_DIR"]) for name in ("STATE", "SPOOL"))
    assert "submitted" in caplog.text
    seen = caplog.text + repr(job.spec) + repr(sim.batches) + job.stdout.read_text()
    assert "s3cret" not in seen
    assert b"s3cret" not in (state / "journal.sqlite").read_bytes()
    assert sim.client().get(job.id).spec.env == {"KEY": "s3cret-b"}
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in (state, spool)} == {0o700}


def test_streams(sim, client):
    both = "echo out; echo err >&2"
    specs = [
        JobSpec(both, name="n", stdout="logs/{name}-{index}.{other}", stderr="{id}.err"),
        JobSpec(both, join_output=True),
        JobSpec(both, stdout="same", stderr="./same"),
    ]
    named, joined, same = jobs = client.submit_many(specs)
    sim.drive(client, jobs)
    assert Path("logs/n-0.{other}").read_text() == "out\n"
    assert Path(f"{named.id}.err").read_text() == "err\n"
    assert joined.stderr.read_text() == same.stdout.read_text() == "out\nerr\n"


def test_a_job_has_the_submitters_locale_and_not_the_scripts(sim, client, monkeypatch):
    monkeypatch.delenv("LC_ALL", raising=False)
    monkeypatch.setenv("LANG", "C.UTF-8")
    job, _ = run(sim, client, 'echo "$LANG ${LC_ALL-unset}"')
    assert job.stdout.read_text() == "C.UTF-8 unset\n"


def test_an_attempt_costs_three_files(sim, client):
    sim.drive(client, client.submit_many([JobSpec(["true"])] * 100))
    files = [path for path in Path(os.environ["ANYBATCH_SPOOL_DIR"]).rglob("*") if path.is_file()]
    assert 300 <= len(files) <= 315  # the batch adds a few, and one for every 16 jobs


HANDLER = """
import signal, sys, time
got = []
signal.signal(signal.{0}, lambda *_: got.append(1))
open("ready", "w")
while not got:
    time.sleep(0.01)
time.sleep(0.6)
print("got", len(got))
"""


def handler(name, *, shell):
    words = [sys.executable, "-S", "-c", HANDLER.format(name)]
    return shlex.join(words) if shell else words


@pytest.mark.parametrize("shell", [False, True])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_program_gets_a_stop_signal_exactly_once(sim, client, send, shell):
    job, element = started(sim, client, handler("SIGTERM", shell=shell))
    send(element.process.pid, signal.SIGTERM)
    sim.finish(element)
    info = job.wait(60)
    assert job.stdout.read_text() == "got 1\n"
    assert (info.state, info.reason) == (State.FAILED, "was stopped by SIGTERM on n1")


@needs_bash(4, 4)
def test_the_program_can_be_interrupted(sim, client):
    job, element = started(
        sim, client, [sys.executable, "-S", "-c", "import time; open('ready', 'w'); time.sleep(600)"]
    )
    job.signal("INT")
    sim.finish(element)
    assert "KeyboardInterrupt" in job.stderr.read_text()


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (f"{handler('SIGUSR1', shell=True)} | cat; echo next", "got 1\nnext\n"),
        ("trap 'echo saved; exit 0' USR1; sh -c 'touch ready; exec sleep 600'", "saved\n"),
        ("trap 'echo saved; kill $! && exit 0' USR1; sleep 600 & touch ready; wait", "saved\n"),
        (
            """bash -c "trap 'echo saved; exit 0' USR1; sh -c 'touch ready; exec sleep 600'; :" | cat""",
            "saved\n",
        ),
    ],
)
def test_a_signal_reaches_the_program_and_spares_its_pipeline(sim, client, command, output):
    job, element = started(sim, client, command)
    job.signal(signal.SIGUSR1)
    sim.finish(element)
    assert (job.wait(60).state, job.stdout.read_text()) == (State.SUCCEEDED, output)


@pytest.mark.parametrize(("pack", "ends"), [(None, {("failed", 7)}), (2, {("failed", 7), ("lost", None)})])
def test_a_signal_to_the_whole_job_never_gives_a_wrong_code(sim, client, pack, ends):
    for _ in range(10):
        Path("ready").unlink(missing_ok=True)
        command = "trap 'exit 7' USR1; sh -c 'touch ready; exec sleep 600' & wait"
        (job,) = client.submit_many([JobSpec(command)], pack=pack)
        element = sim.start(sim.of(job))
        until(Path("ready").exists)
        os.setpriority(os.PRIO_PROCESS, element.process.pid, 5)  # so that the command ends first
        os.killpg(element.process.pid, signal.SIGUSR1)
        sim.finish(element)
        info = job.wait(60)
        assert (info.state, info.exit_code) in ends


def test_a_signal_that_nothing_handles_ends_the_job(sim, client):
    job, element = started(sim, client, "sh -c 'touch ready; exec sleep 600'; echo next")
    job.signal("USR1")
    sim.finish(element)
    assert (job.wait(60).signal, job.stdout.read_text()) == (signal.SIGUSR1, "")


def test_any_end_after_a_warning_is_a_timeout(sim, client):
    job, info = run(
        sim,
        client,
        "trap 'echo saved; exit 0' USR2; sleep 600",
        time="1h",
        warn_before="59m58s",
        warn_signal="usr2",
    )
    assert (info.state, info.exit_code, job.stdout.read_text()) == (State.TIMEOUT, 0, "saved\n")


def test_a_job_that_ends_before_its_warning_succeeds(sim, client):
    assert run(sim, client, "sleep 1.2", time="1h", warn_before="1m")[1].state is State.SUCCEEDED


@pytest.mark.parametrize(
    ("then", "cause", "state"),
    [
        ("exit 0", State.OUT_OF_MEMORY, State.OUT_OF_MEMORY),  # field fault 3
        ("exit 0", None, State.SUCCEEDED),  # a neighbour's kill
        ("kill -9 $$", None, State.OUT_OF_MEMORY),
    ],
)
def test_a_kill_for_memory_makes_the_record_wait_for_the_scheduler(sim, client, vmstat, then, cause, state):
    job = client.submit(JobSpec(f"echo oom_kill 8 >{vmstat}; {then}"))
    element = sim.start(sim.of(job))
    element.process.wait()
    client.poll()
    assert job.status().state is State.RUNNING
    sim.finish(element, cause)
    assert job.wait(60).state is state


def test_without_a_count_of_kills_no_record_is_plain(sim, client, vmstat):
    vmstat.unlink()
    job = client.submit(JobSpec("true"))
    sim.run(sim.of(job))
    sim.down = True
    with pytest.raises(TimeoutError):
        job.wait(0.1)
    sim.down = False
    assert job.wait(60).state is State.SUCCEEDED


def test_a_restart_runs_nothing_and_ends_as_preempted(sim, client):
    job, element = started(sim, client, "echo run >>runs; sh -c 'touch ready; exec sleep 600'")
    sim.kill(element, number=signal.SIGKILL)
    sim.run(element)
    assert (job.wait(60).state, Path("runs").read_text()) == (State.PREEMPTED, "run\n")


def test_a_restart_after_a_plain_end_changes_nothing(sim, client):
    job = client.submit(JobSpec("echo run", restartable=True))
    sim.run(sim.of(job))
    sim.run(sim.of(job))
    assert (job.wait(60).state, job.stdout.read_text()) == (State.SUCCEEDED, "run\n")


def test_a_restartable_job_runs_again_and_appends(sim, client):
    job, element = started(
        sim, client, "echo run; [ -e ready ] || sh -c 'touch ready; exec sleep 600'", restartable=True
    )
    sim.kill(element, State.PENDING)
    element.info = None
    until(lambda: job.status().state is State.PENDING)
    sim.run(element)
    assert (job.wait(60).state, job.stdout.read_text()) == (State.SUCCEEDED, "run\nrun\n")


def test_usage_comes_from_the_record(sim, client):
    busy = [sys.executable, "-S", "-c", "import time\nwhile time.process_time() < 0.2: pass"]
    first, second = sim.drive(client, client.submit_many([JobSpec(busy), JobSpec(["true"])], pack=2))
    assert first.usage.wall_seconds >= 0.2 and first.usage.cpu_seconds >= 0.19
    assert second.usage.cpu_seconds < 0.19
    assert first.ended.tzinfo is not None
