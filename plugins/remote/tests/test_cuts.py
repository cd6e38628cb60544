"""Lost connections. Each return may lead to the other login node."""

import contextlib
import json
import os
import random
import threading
from pathlib import Path

import pytest
from plugins.remote.tests.helpers import anybatch, start, submit, until, write

from anybatch import Client, JobSpec

pytestmark = [pytest.mark.scheduler("slurm"), pytest.mark.filterwarnings("ignore:.*cluster")]

ROUNDS = int(os.environ.get("ANYBATCH_TEST_CUT_ROUNDS", "2"))


@contextlib.contextmanager
def cutting(login, seed):
    """After a random number of bytes or of seconds, again and again. The gaps grow, so that all work ends."""
    chance, over, wire = random.Random(seed), threading.Event(), login.wire

    def cut():
        scale = 1.0
        while not over.is_set():
            wire.target = chance.choice(login.ports)
            wire.cut_after = int(chance.choice([30_000, 1_500_000]) * scale * chance.random())
            if not over.wait(1.5 * scale * chance.random()) and wire.cut_after is not None:
                wire.cut()
            scale *= 1.1

    (thread := threading.Thread(target=cut)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        wire.cut_after = None


def until_it_connects(*args):
    """A command that never reached the host says so, and has done nothing."""
    while True:
        stdout, stderr = (process := start(*args)).communicate()
        if "error: cannot reach" not in stderr:
            assert process.returncode == 0, stderr
            return stdout


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_nothing_is_lost_or_run_twice(login, seed):
    tally, client, cuts_before = login.write(f"tally-{seed}", ""), Client(), login.wire.cuts
    before = len(client.jobs())
    Path("in").write_bytes(data := random.Random(seed).randbytes(4_000_000))

    def line(name):
        return f"echo {name} >>{tally}; cat in >{name}; for n in 1 2 3; do seq 30000; sleep 0.3; done"

    with cutting(login, seed):
        jobs = client.submit_many([JobSpec(line(name), inputs=["in"], outputs=[name]) for name in "ab"])
        shown = until_it_connects("run", "--inputs", "in", "--outputs", "c", "--shell", line("c"))
        id = until_it_connects("submit", "--inputs", "in", "--outputs", "d", "--shell", line("d")).strip()
        until_it_connects("wait", id)
        assert [info.state for info in client.wait(jobs)] == ["succeeded"] * 2
    print(f"cuts: {login.wire.cuts - cuts_before}")
    assert login.wire.cuts > cuts_before
    assert shown == "".join(f"{number}\n" for number in range(1, 30001)) * 3
    assert sorted(tally.read_text().split()) == list("abcd") and len(client.jobs()) == before + 4
    assert {path.name: path.read_bytes() == data for path in Path().iterdir()} == dict.fromkeys(
        [*"abcd", "in"], True
    )


def test_a_submit_whose_answer_is_lost_is_not_made_again(login, gate):
    """The far `sbatch` waits at the gate, so the cut falls between the request and its answer."""
    real = login.run("command -v sbatch").strip()
    slow = f'#!/bin/sh\n[ "$1" = --version ] || {{ touch ~/asked; {gate.wait}; }}\nexec {real} "$@"\n'
    wrapper = login.write("slow-sbatch", slow, 0o755)
    client = Client(config={"scheduler": {"commands": {"sbatch": {"path": str(wrapper)}}}})

    def cut():
        until((login.home / "asked").exists)
        logins, login.wire.target = login.logins(), login.ports[1]
        login.wire.cut()
        until(lambda: login.logins() > logins)
        gate.open()

    (thread := threading.Thread(target=cut)).start()
    jobs = client.submit_many([JobSpec("true")] * 2, label="once")
    thread.join()
    assert client.jobs(label="once") == jobs
    assert [info.state for info in client.wait(jobs)] == ["succeeded"] * 2


@pytest.mark.parametrize("laptop", ["sleeps", "is switched off"])
def test_a_farm_with_retries_finishes_while_the_laptop_is_away(login, gate, laptop):
    done = login.write(f"done {laptop}", "")
    flaky = f"{gate.wait}; [ $ANYBATCH_ATTEMPT = 2 ] && echo made >a"
    lines = [
        {"name": "first", "cmd": flaky, "retries": 1, "outputs": ["a"]},
        {"cmd": f"cp a b; echo ran >>'{done}'", "after": "first", "inputs": ["a"], "outputs": ["b"]},
    ]
    write({"jobs.jsonl": "\n".join(map(json.dumps, lines))})
    farm = start("farm", "jobs.jsonl")
    assert "2 to run" in farm.stderr.readline()
    if laptop == "is switched off":
        farm.terminate()
        farm.communicate()
    login.wire.target = None
    login.wire.cut()
    gate.open()
    until(done.read_text)
    login.wire.target = login.ports[1]
    results = (
        farm.communicate()[0] if laptop == "sleeps" else anybatch("farm", "jobs.jsonl", "--resume").stdout
    )
    assert sorted(json.loads(line)["result"]["attempts"] for line in results.splitlines()) == [1, 2]
    assert Path("b").read_text() == "made\n" and done.read_text() == "ran\n"


def test_after_a_login_node_ends_our_processes_a_wait_starts_again_and_a_run_says_so(login, gate):
    requests = login.home / ".cache/anybatch/requests"
    login.wire.cut()  # so that all goes through the first node
    earlier = set(requests.glob("*/worker"))
    running = start("run", "--shell", f"echo started; {gate.wait}")
    assert running.stdout.readline() == "started\n"
    waiting = start("wait", "last")
    until(lambda: len(set(requests.glob("*/worker")) - earlier) == 2)
    sessions = [json.loads(file.read_text())[1] for file in set(requests.glob("*/worker")) - earlier]
    submit("--", "false")  # which is `last` from now on
    login.run("; ".join(f"kill -KILL {pid} $(pgrep -P {pid})" for pid in sessions))
    assert "was not repeated" in running.communicate()[1] and running.returncode == 125
    gate.open()
    assert "succeeded" in waiting.communicate()[0] and waiting.returncode == 0
