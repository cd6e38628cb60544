import os
import re
from datetime import timedelta
from pathlib import Path

import pytest
from core.tests.cli.helpers import GATE, spawn, until

from anybatch import Client, JobSpec, State
from anybatch._engine import keeper

KEYS = "id name backend native_id state exit_code signal reason host submitted started ended attempts"
KEYS = [*KEYS.split(), "stdout", "stderr", "usage", "tag", "replaced_by"]


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--", "true"], 0, ""),
        (["--shell", "exit 3"], 3, "failed: exited with code 3"),
        (["--shell", "false | cat"], 1, "failed: exited with code 1"),
        (["--shell", "kill -KILL $$"], 137, "failed: was killed by SIGKILL"),
        (["no-such-program"], 127, "did not find the program 'no-such-program'"),
        (["-t", "1s", "sleep", "100"], 124, "timeout: stopped at its 1s limit"),
        (["--outputs", "result", "true"], 125, "without writing its output 'result'"),
    ],
)
def test_run_exits_as_the_job_did(cli, words, status, said):
    result = cli("run", *words)
    assert (result.status, result.out) == (status, "")
    assert said in result.err if said else not result.err


def test_run_passes_words_and_both_streams_unchanged(cli):
    result = cli(
        "run", "--", "sh", "-c", r'printf "%s\033|" "$@"; printf err >&2', "sh", "-c", "$(id) *", "--json"
    )
    assert (result.out, result.err) == ("-c\x1b|$(id) *\x1b|--json\x1b|", "err")


def test_run_shows_each_attempt_once_and_nothing_older(cli):
    Path("log").write_text("from last week\n")
    line = "echo try $ANYBATCH_ATTEMPT; echo e >&2; [ $ANYBATCH_ATTEMPT = 3 ]"
    result = cli("run", "--retries", "2", "--stdout", "log", "--join-output", "--shell", line)
    assert (result.status, result.out) == (0, "try 1\ne\ntry 2\ne\ntry 3\ne\n")
    assert result.err.count("trying again") == 2
    assert cli("logs", "last", "--attempt", "2").out == "try 2\ne\n"
    assert cli("logs", "last", "--attempt", "4").status == 2


def test_a_job_that_never_ran_shows_no_older_output(cli):
    Path("log").write_text("from last week\n")
    cli("run", "false")
    result = cli("run", "--after", "last", "--stdout", "log", "--join-output", "true")
    assert result.status == 125
    assert "last week" not in result.out + cli("logs", "last").out + cli("status", "last").out


def test_every_command_prints_the_same_json(cli):
    (ran,) = cli("run", "--json", "--name", "é\n", "echo", "hello").objects
    assert list(ran) == KEYS
    assert (ran["name"], ran["state"], ran["exit_code"]) == ("é\n", "succeeded", 0)
    assert Path(ran["stdout"]).read_text() == "hello\n"
    for command in ("status", "wait", "cancel", "hold", "release", "info"):
        (found,) = cli(command, "last", "--json").objects
        assert found | {"usage": None} == ran | {"usage": None}
    assert [list(job) for job in cli("submit", "--json", "--array", "1-2", "true").objects] == [KEYS] * 2


def test_a_group_is_one_row_and_its_failures_are_explained(cli):
    line = "seq 100 >&2; ((ANYBATCH_INDEX < 4))"
    group = cli("submit", "--array", "1-3,10-50:10%2", "--name", "align", "--shell", line).id
    assert re.fullmatch("[a-z][0-9][a-z0-9]{4}", group)
    waited = cli("wait", "align")
    assert waited.status == 1
    assert f"{group}.10 (align) failed: exited with code 1" in waited.out
    assert "  | 99\n  | 100\n" in waited.out
    assert "| 50\n" not in waited.out
    assert f"and 2 more: anybatch status {group} --state failed" in waited.out
    _, row = cli("status").out.splitlines()
    assert re.fullmatch(f"{group} +align +local +failed .* 8 jobs: 3 succeeded, 5 failed", row)
    failed = cli("status", "--state", "unsuccessful").out.splitlines()[1:]
    assert [row.split()[0] for row in failed] == [f"{group}.{n}0" for n in range(1, 6)]
    assert len(cli("status", "-l").out.splitlines()) == 9
    assert [row.split()[0] for row in cli("status", f"{group}.3", f"{group}.1").out.splitlines()] == [
        *("ID", f"{group}.1", f"{group}.3")
    ]
    assert cli("wait", f"{group}.2").status == 0
    assert "8 jobs: 3 succeeded" in cli("info", group).out
    assert f"name one, such as {group}.1" in cli("logs", group, "--follow").err


def test_status_keeps_open_jobs_in_sight_and_older_ones_out(cli):
    client = Client()
    running = client.submit(JobSpec(GATE))
    barriers = [client.submit(JobSpec(None)) for _ in range(23)]
    shown = cli("status").out
    assert running.id in shown
    assert [job.id in shown for job in barriers] == [False] * 3 + [True] * 20
    assert "3 older submissions not shown" in shown
    assert barriers[0].id in cli("status", "--all").out
    assert len(cli("status", "--json").objects) == 24


def test_hold_release_and_cancel(cli):
    parent = cli("submit", "--shell", GATE).id
    kept, dropped = (cli("submit", "--after-any", parent, "true").id for _ in range(2))
    assert "2 jobs held" in cli("hold", kept, dropped).err
    assert "cancelled 1 job" in cli("cancel", dropped).err
    Path("gate").touch()
    assert cli("wait", parent).status == 0
    assert [job["state"] for job in cli("status", kept, dropped, "--json").objects] == ["held", "cancelled"]
    assert "released 1 job" in cli("release", kept).err
    assert cli("wait", kept).status == 0


def test_a_wait_that_runs_out_leaves_the_jobs_for_cancel_all(cli):
    cli("submit", "--array", "1-3", "--shell", GATE)
    result = cli("wait", "--all", "--timeout", "0.2s", "--json")
    assert (result.status, len(result.objects)) == (3, 3)
    assert "3 jobs still open" in result.err
    assert "cancelled 3 jobs" in cli("cancel", "--all").err
    assert [job["state"] for job in cli("wait", "last", "--json").objects] == ["cancelled"] * 3
    assert cli("wait", "--all").status == 0


def test_retry_makes_new_jobs_of_the_failures_with_changed_fields(cli):
    old = cli("submit", "--array", "1-3", "-m", "100M", "--shell", "((ANYBATCH_INDEX != 2 || FIXED))").id
    cli("wait", old)
    new = cli("retry", old, "--env", "FIXED=1", "-t", "5m").id
    (job,) = cli("wait", new, "--json").objects
    assert (job["id"], job["state"]) == (f"{new}.2", "succeeded")
    spec = Client().get(job["id"]).spec
    assert (spec.memory, spec.time) == (100 << 20, timedelta(minutes=5))
    assert Client().get(f"{old}.2").status().state is State.FAILED
    assert "nothing to retry: 1 succeeded" in cli("retry", new).err


def test_logs_and_info(cli):
    job = cli("submit", "--env", "KEY=hunter2", "-c", "1", "--shell", "echo out; echo err >&2; exit 4").id
    followed = cli("logs", "-f", job)
    assert (followed.status, followed.out) == (0, "out\n")
    assert followed.err.startswith("err\n")
    assert (cli("logs", job, "--stdout").err, cli("logs", job, "--stderr").out) == ("", "err\n")
    shown = cli("info", job, "-v")
    assert re.search(r"^exit_code +4$.*^  \| err$", shown.out, re.MULTILINE | re.DOTALL)
    assert re.search(r"^env +KEY$.*^resources +cpus 1$", shown.out, re.MULTILINE | re.DOTALL)
    assert "hunter2" not in shown.out + shown.err


def test_clean_spares_open_jobs_and_named_files(cli):
    (ended,) = cli("run", "--json", "--stdout", "mine", "echo", "kept").objects
    running = cli("submit", "--shell", GATE).id
    assert cli("clean", "--older-than", "1h").out == "removed 0 jobs\n"
    assert cli("clean", "--dry-run").out == "would remove 1 job\n"
    assert cli("clean").out == "removed 1 job\n"
    assert (Path("mine").read_text(), Path(ended["stderr"]).exists()) == ("kept\n", False)
    assert [job["id"] for job in cli("status", "--json").objects] == [running]


def test_clean_with_a_backend_spares_the_others(cli, down):
    kept = cli("run", "--json", "-b", "local", "true").objects[0]["id"]
    cli("run", "true")
    assert cli("clean", "-b", "flaky", "--older-than", "0s").out == "removed 1 job\n"
    assert [job["id"] for job in cli("status", "--json").objects] == [kept]


@pytest.mark.parametrize(("first", "status"), [("false", 1), ("true", 0)])
def test_a_wait_remembers_what_was_cleaned_meanwhile(cli, first, status):
    ended = cli("run", "--json", first).objects[0]["id"]
    waiting = spawn("wait", "--json", ended, cli("submit", "--shell", GATE).id)
    assert ended in waiting.stdout.readline()
    assert cli("clean").out == "removed 1 job\n"
    Path("gate").touch()
    assert "has meanwhile removed 1" in waiting.communicate(timeout=120)[1]
    assert waiting.returncode == status


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(("command", "status"), [("submit", 0), ("run", 125)])
def test_a_full_stdout_does_not_hide_that_a_job_was_submitted(cli, command, status):
    with open("/dev/full", "w") as full:
        process = spawn(command, "--shell", f"echo hello; {GATE}", stdout=full)
        said = process.communicate(timeout=120)[1].splitlines()
    (line,) = [line for line in said if not re.match(r"anybatch: \w+ is (pending|running)", line)]
    assert process.returncode == status
    assert Client().get("last").id in line and "No space left" in line


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("job.sh", None),
        ("tool", "write `./tool`"),
        ("true --array=1-3", "--array follows the program"),
        ("-- true --array=1-3", None),
        ("--prefix bash job.sh", None),
        ("true -c 1", None),
    ],
)
def test_a_likely_slip_gets_a_warning(cli, line, warning):
    for name, mode in {"job.sh": 0o644, "tool": 0o755, "true": 0o644}.items():
        Path(name).touch(mode)
    Path("tool").write_bytes(b"\x7fELF\0")
    result = cli("submit", "--dry-run", *line.split())
    assert result.status == 0
    assert warning in result.err if warning else not result.err


def test_a_dry_run_submits_nothing(cli):
    result = cli("submit", "--dry-run", "--array", "1-500", "echo", "a b\x1b")
    assert "# 500 jobs in 1 submission to local" in result.out
    assert r"echo 'a b\x1b'" in result.out
    assert cli("submit", "--dry-run", "--json", "true").objects == []
    assert Client().jobs() == []


def test_verbose_logs_to_stderr_for_that_command_only(cli):
    assert "event=" in cli("run", "-v", "true").err
    assert not cli("run", "true").err


def test_a_warning_is_one_line(cli):
    Path("job.sh").write_text("#SBATCH --time=1\n")
    (line,) = cli("run", "bash", "job.sh").err.splitlines()
    assert line.startswith("anybatch: warning: anybatch does not read #SBATCH lines")


def test_falling_back_to_local_is_said(cli, monkeypatch):
    monkeypatch.delenv("ANYBATCH_BACKEND")
    monkeypatch.setattr("anybatch._plugins.detection.probe", lambda config: {"local": False, "other": False})
    assert "found no scheduler, so this machine runs the jobs" in cli("run", "true").err
    assert not cli("run", "-b", "local", "true").err


def test_a_job_submitted_in_an_outage_runs_with_no_client(cli, down):
    down.touch()
    result = cli("submit", "--shell", "echo ran >> trace")
    assert result.status == 0
    assert re.search("1 job waits to be sent .*the controller is down.*the keeper", result.err)
    shown = cli("status")
    assert (shown.status, "keeper: process" in shown.out, "cannot be reached" in shown.err) == (3, True, True)
    down.unlink()
    until(Path("trace").exists)
    assert (cli("wait", result.id).status, Path("trace").read_text()) == (0, "ran\n")


def test_the_keeper_delivers_a_cancel_that_could_not_be(cli, down):
    job = cli("submit", "--shell", f"trap 'touch stopped; exit' TERM; touch ready; {GATE}").id
    until(Path("ready").exists)
    down.touch()
    assert cli("cancel", job).status == 3
    down.unlink()
    until(Path("stopped").exists)


def test_with_no_keeper_wait_all_does_its_work(cli, down, configure):
    configure("[scheduler]\nkeeper = false")
    down.touch()
    result = cli("submit", "touch", "ran")
    assert (result.status, "run `anybatch wait --all`" in result.err) == (0, True)
    assert not keeper.running(Path(os.environ["ANYBATCH_STATE_DIR"]))
    assert "no keeper" in cli("status").out
    down.unlink()
    assert (cli("wait", "--all").status, Path("ran").exists()) == (0, True)


def test_all_means_this_site(cli, configure):
    configure('[scheduler]\nsite = "alpha"')
    job = cli("submit", "--shell", GATE).id
    configure('[scheduler]\nsite = "beta"')
    for command in ("wait", "cancel"):
        result = cli(command, "--all")
        assert (result.status, "leaves out the open jobs of local:alpha" in result.err) == (0, True)
    assert not Client().get(job).status().state.ended
