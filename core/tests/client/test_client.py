import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

import pytest
from core.tests.sim import until

from anybatch import Client, ConfigError, ExitInfo, JobSpec, SpecError, State, Usage

TRUE = JobSpec(["true"])


def test_ids_names_and_last_select_jobs(client):
    one = client.submit(TRUE.replace(name="prep"))
    group = client.submit_many([TRUE] * 3, indices=[5, 7, 9])
    id = group[0].id.split(".")[0]
    assert not one.id.isdigit() and "." not in one.id
    assert client.get("prep") == client.get(one.id) == client.get(one.native_id) == one
    assert client.jobs(id) == client.jobs("last") == group
    assert client.get(f"{id}.7") == group[1]
    for selector, message in [
        (id, "stands for 3 jobs"),
        (f"{id}.6", "between 5 and 9"),
    ]:
        with pytest.raises(SpecError, match=message):
            client.get(selector)


def test_an_index_may_follow_a_name_or_last(client):
    jobs = client.submit_many([TRUE.replace(name="big")] * 3, indices=[4, 5, 6])
    assert client.get("big.5") == client.get("last.5") == jobs[1]
    with pytest.raises(SpecError, match=r"no job has the id or name 'big\.7'"):
        client.get("big.7")
    named = client.submit(TRUE.replace(name="big.5"))
    assert client.get("big.5") == named


def test_jobs_are_yielded_as_they_end(sim, client):
    jobs = client.submit_many([TRUE] * 3)
    ends = client.as_completed(jobs)
    for job in reversed(jobs):
        sim.run(sim.of(job))
        assert next(ends) is job
    assert list(ends) == []


def test_a_wait_that_runs_out_changes_nothing(client):
    job = client.submit(TRUE)
    with pytest.raises(TimeoutError, match="1 of 1 jobs"):
        job.wait(timeout=0.01)
    assert (job.status().state, job.exit_info()) == (State.PENDING, None)
    assert client.jobs(state="pending") == [job]


def test_plain_records_need_no_query_however_many_ask(sim):
    clients = [sim.client(scheduler={"poll_interval": "1h"}) for _ in range(3)]
    jobs = clients[0].submit_many([TRUE] * 20)
    sim.run_all()
    for client in clients:
        assert {job.status().state for job in client.jobs()} == {State.SUCCEEDED}
    assert len(jobs) == 20 and set(sim.calls) == {"capabilities", "submit"}


def test_usage_is_asked_once_for_a_whole_group(sim):
    client = sim.client(scheduler={"poll_interval": "1h"})
    jobs = client.submit_many([TRUE] * 10)
    sim.run_all()
    for element in sim.elements.values():
        element.info = ExitInfo(State.FAILED, 1, usage=Usage(max_rss_bytes=4096))
    assert {(job.exit_info().state, job.exit_info().usage.max_rss_bytes) for job in jobs} == {
        ("succeeded", 4096)
    }
    assert sim.calls.count("exit_info") == 1


def test_memory_that_accounting_gets_late_is_asked_for_again(sim):
    job = sim.client().submit(JobSpec("sleep 1"))
    sim.run_all()
    assert sim.client(scheduler={"grace": "1h"}).get(job.id).exit_info().usage.max_rss_bytes is None
    sim.of(job).info = ExitInfo(State.SUCCEEDED, 0, usage=Usage(max_rss_bytes=4096))
    assert job.exit_info().usage.max_rss_bytes == 4096


def test_threads_share_a_client(sim, client):
    def work(_):
        return client.submit(JobSpec("echo $ANYBATCH_JOB_ID >>runs")).wait(120).state

    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(work, n) for n in range(24)]

        def serve():
            for element in list(sim.elements.values()):
                if not element.process:
                    sim.run(element)
            return all(future.done() for future in futures)

        until(serve)
    assert [future.result() for future in futures] == [State.SUCCEEDED] * 24
    assert sorted(Path("runs").read_text().split()) == sorted(job.id for job in client.jobs())


def test_too_many_jobs_are_refused_before_they_are_all_read(client):
    with pytest.raises(SpecError, match="more than 1,000,000 jobs"):
        client.submit_many(repeat(TRUE))


@pytest.mark.parametrize("command", [["./job.sh"], "bash job.sh", "#$ -l h_rt=5\ntrue"])
def test_directives_in_a_script_get_a_warning(client, command):
    Path("job.sh").write_text("#!/bin/bash\n#SBATCH --mem=1G\n")
    with pytest.warns(UserWarning, match="does not read #"):
        client.submit(JobSpec(command))


def test_a_misspelt_backend_in_native_gets_a_warning(client):
    with pytest.warns(UserWarning, match="'simm', which is ignored: did you mean 'sim'"):
        client.submit(JobSpec("true", native={"simm": ["--flag"]}))


def test_a_refused_default_is_named_as_one(sim):
    sim.can(resources={"cpus"})
    client = sim.client(config={"defaults": {"account": "physics"}})
    with pytest.raises(SpecError, match=r"cannot express account.*account is set under \[defaults\] in"):
        client.submit(JobSpec("true"))


def test_arguments_of_the_wrong_type_are_explained(client):
    for call in (client.wait, client.cancel, client.submit_many, lambda given: client.jobs(since=given)):
        with pytest.raises(SpecError):
            call(3)
    with pytest.raises(ConfigError, match="ANYBATCH_CONFIG"):
        Client(config="site.toml")


def test_a_preview_submits_and_stores_nothing(sim, client):
    text = client.preview([JobSpec(["echo", "a b"])] * 1500)
    assert "1,500 jobs in 2 submissions" in text and "echo 'a b'" in text
    assert (sim.batches, client.jobs()) == ([], [])
    assert not Path(os.environ["ANYBATCH_SPOOL_DIR"]).exists()


def test_clean_spares_open_jobs_their_parents_and_named_files(sim, client):
    named = client.submit(JobSpec("echo kept", stdout="mine"))
    done = client.submit_many([TRUE], label="x")[0]
    folder, log = client.folder("x"), done.stdout
    parents = [client.submit(TRUE) for _ in range(2)]
    child = client.submit(TRUE.replace(after=parents))
    for job in (named, done, parents[0]):
        sim.run(sim.of(job))
    assert client.clean("1h") == 0
    assert client.clean() == 2
    assert client.jobs() == [*parents, child]
    assert Path("mine").read_text() == "kept\n"
    assert not log.exists() and not folder.exists()
    assert sim.drive(client, [child])[0].state is State.SUCCEEDED
    with pytest.raises(SpecError, match="removed by `anybatch clean`"):
        done.wait()


def test_a_journal_from_the_future_or_a_damaged_one_is_refused_untouched(client):
    client.submit(TRUE)
    path = Path(os.environ["ANYBATCH_STATE_DIR"], "journal.sqlite")
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(ConfigError, match="format 99, from a newer anybatch"):
        Client().jobs()
    path.write_text("not a database" * 20)
    with pytest.raises(ConfigError, match=r"cannot use the journal.*move it aside"):
        Client().jobs()
    assert path.read_text() == "not a database" * 20


def test_a_client_leaves_its_process_alone():
    program = """
import logging, signal, sys, threading
def setup():
    root = logging.getLogger()
    return [signal.getsignal(n) for n in (2, 15, 17)], threading.active_count(), root.handlers[:], root.level
before = setup()
from anybatch import Client, JobSpec
assert Client("local").submit(JobSpec("true")).wait(120).state == "succeeded"
assert setup() == before
assert not {"structlog", "importlib_metadata", "rich", "click"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
