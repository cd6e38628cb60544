"""The scheduler's ids and patterns stand for the right jobs, or for none."""

import pytest
from core.tests.sim import sql
from hypothesis import given
from hypothesis import strategies as st

from anybatch import Caption, Dependency, JobSpec, SpecError, State
from anybatch._client import native_ids
from anybatch._client.job_scripts import parents
from anybatch._spool.scripts import setting

TRUE = JobSpec("true")


def test_the_id_of_an_element_an_array_and_a_pack(sim, client):
    array = client.submit_many([TRUE] * 12)
    packed = client.submit_many([TRUE] * 4, pack=2)
    assert client.get("1_1") == array[1]
    assert client.jobs("1") == array
    assert client.jobs("1_[2-6:2,11%3]") == [array[index] for index in (2, 4, 6, 11)]
    assert client.jobs("2_1") == packed[2:]
    child = client.submit(JobSpec("true", after="2_1"))
    assert child.spec.after == (packed[2].id, packed[3].id)
    with pytest.raises(SpecError, match="only for a job that anybatch has submitted"):
        client.get("1_12")


def test_the_id_of_an_earlier_attempt_and_of_a_job_that_was_taken_back(sim, client):
    job = client.submit(JobSpec("false", retries=1))
    sim.drive(client, job)
    assert client.get("1_0") == client.get("2") == job
    packed = client.submit_many([TRUE] * 2, pack=2)
    client.hold(packed)
    assert packed[0].native_id is None
    assert client.jobs("3") == packed


def test_a_reused_id_is_refused(sim, client):
    first = client.submit(TRUE)
    sim.drive(client, first)
    sim.batches.clear()
    second = client.submit(TRUE)
    with pytest.raises(SpecError, match=f"more than once, for {second.id} .* and {first.id} "):
        client.cancel("1")
    assert second.status().state is State.PENDING


def test_an_id_from_before_the_scheduler_began_anew_is_refused(sim, client):
    sim.batches += [None] * 5
    old = client.submit(TRUE)
    sim.drive(client, old)
    sql(client, "UPDATE batches SET submitted = submitted - 86400")
    assert client.get("6") == old
    sim.batches.clear()
    client.submit(TRUE)
    with pytest.raises(SpecError, match=f"begun its ids anew since 6 was {old.id}"):
        client.submit(JobSpec("true", after="6"))


def test_an_id_counts_only_for_its_own_backend_and_site(sim, client):
    here = client.submit(TRUE)
    with pytest.raises(SpecError, match=f"Elsewhere it is {here.id}"):
        sim.client("basic").cancel("1")
    sim.can(site="two")
    other = sim.client()
    with pytest.raises(SpecError, match=f"Elsewhere it is {here.id}"):
        other.cancel("1")
    sim.batches.clear()
    there = other.submit(TRUE)
    assert (client.get("1"), other.get("1")) == (here, there)


def test_a_name_that_is_another_jobs_id_is_refused(sim, client):
    first, named = client.submit(TRUE), client.submit(JobSpec("true", name="1"))
    with pytest.raises(SpecError, match=f"names {named.id} .* the scheduler's id for {first.id}"):
        client.get("1")
    year = client.submit(JobSpec("true", name="2024"))
    assert client.get("2024") == year


FORMS = ["{}_{}", "{}.{}", "{}[{}]", "{}[{}].pbs", "{}[{}].pbs.example.org"]
small = st.integers(0, 12)


@given(st.sampled_from(FORMS), st.sampled_from(FORMS), small, small, small, small)
def test_ids_are_compared_by_their_parts(typed, stored, number, index, other_number, other_index):
    element = native_ids._parse(stored.format(other_number, other_index))
    is_same = (number, index) == (other_number, other_index)
    assert native_ids._parse(typed.format(number, index)).includes(element) == is_same
    for whole in ("{}", "{}[]", "{}[].pbs"):
        assert native_ids._parse(whole.format(number)).includes(element) == (number == other_number)
    assert not native_ids._parse(f"{other_number}.a").includes(native_ids._parse(f"{other_number}.b"))


def test_a_pattern_stands_for_what_each_matching_name_does(sim, client):
    old = client.submit(JobSpec("true", name="align"))
    sim.drive(client, old)
    tags = [Caption(tag) for tag in ("S1", "S10", "S2")]
    align = client.submit_many([JobSpec("true", name="align")] * 3, captions=tags)
    index, star = (client.submit(JobSpec("true", name=name)) for name in ("align-index", "a*"))
    assert client.jobs("al*") == [*align, index]
    assert client.jobs("align.S1*") == client.jobs("S1*") == client.jobs("a?ign.S[!2]*") == align[:2]
    assert client.jobs("a*") == [star]
    with pytest.raises(SpecError, match="no job's name or tag matches"):
        client.jobs("align.T*")


def test_the_name_that_the_scheduler_lists(sim, client):
    array = client.submit_many([JobSpec("true", name="align")] * 3)
    client.submit(JobSpec("true", name="align"))
    assert client.jobs(sim.batches[0].name) == array


def test_the_number_in_a_scripts_file_names(sim, client):
    array = client.submit_many([TRUE] * 3, indices=[1, 2, 3])
    number = setting.number(array[0].id, 0)
    assert client.jobs(str(number)) == array
    assert client.get(f"{number}_2") == array[1]
    with pytest.raises(SpecError, match="no job has the id"):
        client.get(str(number + 1000))


def test_that_number_is_no_strangers_id_in_a_dependency(sim, client):
    (job,) = client.submit_many([TRUE], indices=[1])
    number = str(setting.number(job.id, 0))
    assert parents.ids(client._context.cluster(), Dependency(number)) == [job.group]
