"""No answer, an answer that cannot be read, and "you may not" are told apart, and none changes a state."""

import signal
import warnings
from unittest import mock

import pytest
from core.tests.sim import rounds, sql, until

from anybatch import (
    ConfigError,
    ExitInfo,
    JobSpec,
    RejectedError,
    Reply,
    State,
    UnavailableError,
    UnreadableError,
    Usage,
)
from anybatch._plugins.backend import Backend

UNREADABLE = Reply(("squeue",), 0, "41|3:0\n", "").unavailable()
EXPIRED = ConfigError("your login has expired: run kinit")
OURS = pytest.mark.parametrize("error", [UNREADABLE, ValueError("41|3:0")], ids=["declared", "a crash"])


def wait_briefly(job):
    with pytest.raises(TimeoutError):
        job.wait(0.02)


def test_a_reply_is_unreadable_only_if_the_command_worked():
    assert type(Reply(("squeue",), 0, "what?", "").unavailable()) is UnreadableError
    assert type(Reply(("squeue",), 1, "", "timed out").unavailable()) is UnavailableError


def test_an_unreadable_part_is_quoted_from_its_start():
    error = Reply(("squeue",), 0, "all of it", "").unreadable(f"41|3:0\n{'x' * 9999}")
    assert str(error).startswith("squeue gave an answer that cannot be read: 41|3:0; xxx")
    assert len(str(error)) < 700


@OURS
def test_answers_that_stay_unreadable_are_reported_once_as_our_fault(sim, error):
    sim.can(version="26.05.5")
    client = sim.client()
    job = client.submit(JobSpec("true"))
    sim.errors["monitor"] = error
    rounds(sim, client)
    with pytest.warns(RuntimeWarning) as caught:
        wait_briefly(job)
        wait_briefly(job)
    (message,) = (str(each.message) for each in caught)
    for part in ("sim 26.05.5", "41|3:0", "fault of anybatch's sim backend", "doctor --record"):
        assert part in message
    assert job.status().state is State.PENDING


def test_one_unreadable_answer_blames_nobody(sim):
    client = sim.client(scheduler={"poll_interval": "1h"})
    job = client.submit(JobSpec("true"))
    sim.errors["monitor"] = UNREADABLE
    until(lambda: client.poll(refresh=True) or "monitor" in sim.calls)
    with warnings.catch_warnings(action="error"):
        wait_briefly(job)


def test_a_report_holds_no_secret(sim, client, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2-hunter2")
    job = client.submit(JobSpec("true"))
    sim.errors["monitor"] = UnreadableError("qstat printed hunter2-hunter2")
    rounds(sim, client)
    with pytest.warns(RuntimeWarning, match="qstat printed xxxxx"):
        wait_briefly(job)
    assert b"hunter2" not in client._context.journal.path.read_bytes()


@pytest.mark.parametrize("error", [UNREADABLE, EXPIRED], ids=["unreadable", "denied"])
@pytest.mark.parametrize("hook", ["monitor", "exit_info", "cancel", "find"])
def test_a_hook_that_fails_holds_up_no_submit(sim, hook, error):
    client = sim.client(scheduler={"poll_interval": "1h"})
    running, gone = (client.submit(JobSpec("sleep 600")) for _ in "ab")
    sim.start(sim.of(running))
    sim.kill(sim.of(gone), State.NODE_FAILURE)
    sim.errors[hook] = error
    if hook == "cancel":
        until(lambda: running.status().state is State.RUNNING)
        with pytest.raises(type(error)):
            running.cancel()
    elif hook == "find":
        sim.after_submit = UNREADABLE
        client.submit(JobSpec("true"))
    until(lambda: client.poll(refresh=True) or sim.calls.count(hook) > 1)
    assert client.submit(JobSpec("true")).native_id


def test_held_back_jobs_go_out_while_the_queue_is_unreadable(sim):
    client = sim.client(scheduler={"max_queued": 1})
    sim.errors["monitor"] = UNREADABLE
    jobs = client.submit_many([JobSpec("true")] * 3)
    assert [info.state for info in sim.drive(client, jobs)] == [State.SUCCEEDED] * 3


@pytest.mark.parametrize("hook", ["monitor", "find"])
def test_a_cancel_needs_no_other_hook(sim, client, hook):
    job = client.submit(JobSpec("sleep 600"))
    element = sim.start(sim.of(job))
    until(lambda: job.status().state is State.RUNNING)
    sim.errors[hook] = UNREADABLE
    sim.after_submit = UNREADABLE
    client.submit(JobSpec("true"))
    rounds(sim, client)
    job.cancel()
    assert element.state is State.CANCELLED


@pytest.mark.parametrize("error", [UNREADABLE, ValueError("41|3:0"), EXPIRED], ids=str)
def test_no_job_is_judged_without_an_end_that_is_there_to_be_had(sim, client, error):
    job = client.submit(JobSpec("true"))
    sim.errors["exit_info"] = error
    sim.kill(sim.of(job), State.NODE_FAILURE)
    rounds(sim, client, 30)
    assert not job.status().state.ended
    sim.errors.clear()
    assert job.wait(60).state is State.NODE_FAILURE


def test_a_cancel_ends_a_job_whose_end_cannot_be_read(sim, client):
    job = client.submit(JobSpec("sleep 600"))
    sim.start(sim.of(job))
    until(lambda: job.status().state is State.RUNNING)
    sim.errors["exit_info"] = UNREADABLE
    sim.kill(sim.of(job), State.NODE_FAILURE, signal.SIGKILL)
    job.cancel()
    assert until(lambda: (state := job.status().state).ended and state) is State.CANCELLED


@OURS
def test_a_submit_that_cannot_be_looked_up_is_not_sent_again(sim, client, error):
    sim.after_submit, sim.errors["find"] = UNREADABLE, error
    job = client.submit(JobSpec("true"))
    until(lambda: client.poll() or sim.calls.count("find") > 5)
    assert "its submit got no usable answer" in job.status().reason
    sim.run_all()
    assert (job.wait(60).state, len(sim.batches)) == (State.SUCCEEDED, 1)


@pytest.mark.parametrize("error", [EXPIRED, RejectedError("your login has expired")], ids=repr)
def test_a_denied_query_stops_a_wait_and_harms_no_job(sim, client, error):
    job = client.submit(JobSpec("true"))
    sim.errors["monitor"] = error
    with pytest.raises(ConfigError, match=r"your login has expired.*unharmed"):
        job.wait(60)
    assert (job.status().state, sim.of(job).state) == (State.PENDING, State.PENDING)
    sim.errors.clear()
    rounds(sim, client, 1)
    wait_briefly(job)
    assert sim.drive(client, [job])[0].state is State.SUCCEEDED


def test_a_denied_submit_raises_and_leaves_nothing(sim, client):
    sim.errors["submit"] = EXPIRED
    for count in (1, 2):  # the second is no less entitled to hear of it
        with pytest.raises(ConfigError, match="kinit"):
            client.submit(JobSpec("true"))
        assert (client.jobs(), sim.calls.count("submit")) == ([], count)


def test_a_later_submit_that_is_denied_stops_only_the_waits_that_need_it(sim):
    client = sim.client(scheduler={"max_queued": 2})
    other = client.submit(JobSpec("true"))
    first, second = client.submit_many([JobSpec("true")] * 2)
    sim.errors["submit"] = EXPIRED
    sim.run(sim.of(first))
    with pytest.raises(ConfigError, match="kinit"):
        second.wait(60)
    assert second.status().reason == f"not sent yet: {EXPIRED}"
    wait_briefly(other)
    sim.errors.clear()
    assert sim.drive(client, [second])[0].state is State.SUCCEEDED


def test_another_clients_denial_makes_this_one_try_for_itself(sim):
    slow = {"poll_interval": "1h"}
    stale, fresh = sim.client(scheduler=slow), sim.client(scheduler=slow)
    job = stale.submit(JobSpec("true"))
    sim.errors["monitor"] = EXPIRED
    until(lambda: stale.poll(refresh=True) or "monitor" in sim.calls)
    with pytest.raises(ConfigError, match="kinit"):
        fresh.wait(job.id, 60)  # not an hour later
    sim.errors.clear()
    mended = sim.client(scheduler=slow).get(job.id)
    until(lambda: wait_briefly(mended) or not stale._context.cluster().failures_delaying([1]))


def test_a_denied_cancel_is_kept_for_later(sim, client):
    job = client.submit(JobSpec("sleep 600"))
    sim.start(sim.of(job))
    until(lambda: job.status().state is State.RUNNING)
    sim.errors["cancel"] = EXPIRED
    with pytest.raises(ConfigError, match=r"kinit\. The cancel is noted"):
        job.cancel()
    sim.errors.clear()
    assert sim.client().wait(job.id, 60)[0].state is State.CANCELLED


def test_a_denied_hook_is_not_hammered(sim):
    client = sim.client(scheduler={"poll_interval": "1h", "max_queued": 1})
    first, _ = client.submit_many([JobSpec("true")] * 2)
    sim.errors["submit"] = EXPIRED
    sim.run(sim.of(first))
    until(lambda: client.poll() or sim.calls.count("submit") == 2)
    sql(client, "UPDATE hook_failures SET count = 12")  # as after some time
    for _ in range(20):
        client._context.loop.send(client._context.cluster(), client._context.cluster().route())
    assert sim.calls.count("submit") == 2


def test_accounting_gives_its_figures_while_the_controller_is_down(sim, client):
    job = client.submit(JobSpec("true"))
    sim.drive(client, [job])
    sim.of(job).info = ExitInfo(State.SUCCEEDED, 0, usage=Usage(max_rss_bytes=123_456))
    with mock.patch.object(Backend, "capabilities", side_effect=UnavailableError("the controller is down")):
        assert sim.client().get(job.id).exit_info().usage.max_rss_bytes == 123_456
