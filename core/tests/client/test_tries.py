"""A name or a group stands for the latest try of each of its jobs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch import Caption, JobSpec, RejectedError, SpecError, State
from anybatch._journal import spans

MENDED = "echo $ANYBATCH_INDEX >> runs; ((ANYBATCH_INDEX < 3)) || [ -e mended$ANYBATCH_INDEX ]"


@pytest.fixture
def parts(sim, client):
    """Four jobs, of which 3 and 4 have failed."""
    jobs = client.submit_many([JobSpec(MENDED, name="part")] * 4, indices=range(1, 5))
    sim.drive(client, jobs)
    return jobs


def states(client, name):
    return {job.id.partition(".")[2]: str(job.status().state) for job in client.jobs(name)}


def test_a_retry_of_one_job_leaves_the_others_in_its_name_and_group(sim, client, parts, tmp_path):
    (tmp_path / "mended3").touch()
    (again,) = client.retry("part.3")
    sim.drive(client, again)
    three = {"1": "succeeded", "2": "succeeded", "3": "succeeded", "4": "failed"}
    assert states(client, "part") == states(client, parts[0].group) == three
    assert client.get("part.3") == again
    assert client.jobs(again.group) == [again]
    assert client.get(parts[2].id).status().state is State.FAILED
    assert next(client.snapshots(parts[2])).replaced_by == again.id
    for parent in ("part", parts[0].group):
        assert sim.drive(client, client.submit(JobSpec("true", after=parent)))[0].state is State.SKIPPED

    (tmp_path / "mended4").touch()
    client.retry(parts[0].group)
    assert sim.drive(client, client.submit(JobSpec("true", after="part")))[0].state is State.SUCCEEDED
    assert sorted((tmp_path / "runs").read_text().split()) == list("123344")


def test_a_second_retry_repeats_neither_a_success_nor_what_is_open(sim, client, tmp_path):
    first = client.submit(JobSpec("[ -e mended ]"))
    sim.drive(client, first)
    (second,) = client.retry(first.id)
    assert client.retry(first.id) == []
    sim.drive(client, second)
    (tmp_path / "mended").touch()
    (third,) = client.retry(first)
    sim.drive(client, third)
    assert client.retry([first, second, third]) == []
    assert [job.replaced_by for job in client.snapshots([first, second, third])] == [third.id, third.id, None]


def test_a_child_waits_for_its_parents_latest_try(sim, client, tmp_path):
    parent = JobSpec("[ -e mended ]", name="parent")
    jobs = client.submit_many([parent, JobSpec("true", name="child", after=parent)])
    sim.drive(client, jobs)
    sim.drive(client, client.retry("parent"))  # which is now younger than its child
    (tmp_path / "mended").touch()
    again = client.retry(jobs[0].group)
    assert len({job.group for job in again}) == 1
    assert [info.state for info in sim.drive(client, again)] == [State.SUCCEEDED] * 2


def test_a_child_can_be_retried_after_its_parent(sim, client, tmp_path):
    parent = client.submit(JobSpec("[ -e mended ]"))
    child = client.submit(JobSpec("true", after=parent))
    sim.drive(client, child)
    (tmp_path / "mended").touch()
    sim.drive(client, client.retry(parent))
    assert sim.drive(client, client.retry(child))[0].state is State.SUCCEEDED


def test_a_name_keeps_the_failures_of_a_loop_of_submits(sim, client, tmp_path):
    jobs = [client.submit(JobSpec(command, name="loop")) for command in ("[ -e mended ]", "true")]
    sim.drive(client, jobs)
    (tmp_path / "mended").touch()
    (again,) = client.retry("loop")
    sim.drive(client, again)
    assert client.jobs("loop") == [jobs[1], again]


def test_a_retry_of_an_older_submission_does_not_take_the_name(sim, client, parts):
    newer = client.submit(JobSpec("false", name="part"))
    sim.drive(client, [newer, *client.retry(parts[2], command="true")])
    assert client.jobs("part") == [newer]


def test_a_renamed_retry_goes_by_both_names(sim, client, parts):
    (again,) = client.retry("part.3", name="other")
    assert client.jobs("other") == [again]
    assert again in client.jobs("part")


def test_a_refused_retry_replaces_nothing(sim, client, parts):
    (second,) = client.retry("part.3")
    sim.drive(client, second)
    sim.before_submit = RejectedError("no such queue")
    with pytest.raises(RejectedError):
        client.retry("part.3")
    assert client.get("part.3") == second
    assert next(client.snapshots(parts[2])).replaced_by == second.id


def test_a_job_has_one_next_try(client, parts):
    client.retry("part.3")
    with pytest.raises(SpecError, match="has just tried"):
        client.submit_many([JobSpec("true")], replaces=[parts[2]])


def test_the_tries_of_a_job_are_cleaned_together(sim, client, parts):
    again = client.retry("part.3")
    assert client.clean() == 0
    sim.drive(client, again)
    assert client.clean() == 5


def test_tags_name_jobs_and_barriers_can_be_hidden(sim, client, tmp_path):
    rows = [JobSpec(["test", "-e", tag], name="a.b") for tag in ("7", "x.fq")]
    barrier = JobSpec(None, after=rows)
    captions = [Caption("7", "look for 7"), Caption("x.fq"), Caption(hidden=True), Caption()]
    jobs = client.submit_many([*rows, barrier, JobSpec("true", after=barrier)], captions=captions)
    sim.drive(client, jobs)
    assert client.jobs() == client.jobs(jobs[0].group) == [*jobs[:2], jobs[3]]
    assert [client.get(text) for text in ("a.b.7", "a.b.x.fq", "x.fq")] == [jobs[0], jobs[1], jobs[1]]
    with pytest.raises(SpecError, match="no job has"):
        client.get("a.b.1")  # the index of another sample

    (tmp_path / "7").touch()
    (tmp_path / "x.fq").touch()
    again = client.retry(jobs[0].group)
    assert [info.state for info in sim.drive(client, again)] == [State.SUCCEEDED] * 3
    first = next(client.snapshots(again))
    assert (first.title, first.command) == ("a.b.7", "look for 7")


def test_united_groups_have_one_id(sim, client):
    first = client.submit_many([JobSpec("true", name="step"), JobSpec("false", name="step")])
    sim.drive(client, first)
    second = client.submit_many([JobSpec("true", name="step")])
    assert client.unite([first[0], *second], drop_others=True) == first[0].group
    assert client.jobs("step") == client.jobs(first[0].group) == client.jobs("last") == [first[0], *second]
    client.unite(first)
    assert client.jobs("step") == [*first, *second]


def test_receipts_outlast_clean_until_they_are_replaced_or_forgotten(sim, client):
    def listed():
        return [(each.key, str(each.state), each.job is None) for each in client.receipts(label="mine")]

    jobs = client.submit_many(map(JobSpec, ["true", "false"]), label="mine", keys="ab", receipts=True)
    sim.drive(client, [*jobs, *client.submit_many([JobSpec("true")], label="other", keys="c")])
    times = next(client.receipts(jobs)).file_times()
    lasting = client.folder("mine", lasting=True)
    assert client.clean() == 3
    assert listed() == [("a", "succeeded", True), ("b", "failed", True)]
    assert list(client.receipts(label="other")) == []
    kept, failed = client.receipts(label="mine")
    assert times
    assert kept.file_times() == times

    again = client.submit_many([JobSpec("true")], label="mine", keys="B", replaces=[failed], receipts=True)
    sim.drive(client, again)
    assert listed() == [("a", "succeeded", True), ("B", "succeeded", False)]
    client.clean()
    assert (listed(), lasting.exists()) == ([("a", "succeeded", True), ("B", "succeeded", True)], True)
    client.clean(receipts=True)
    assert (listed(), lasting.exists()) == ([], False)


@given(st.sets(st.integers(0, 40)), st.sets(st.integers(0, 40)))
def test_keys_can_be_taken_out_of_spans(keys, others):
    assert [pk for span in spans.without(spans.of(keys), others) for pk in span] == sorted(keys - others)
