"""Which batch last got each id."""

from hypothesis import given
from hypothesis import strategies as st
from plugins.sge.tests.helpers import handle

from anybatch_drmaa._ids import IdOwners


@given(junk=st.binary())
def test_the_latest_owner_is_known_after_any_damage(junk, tmp_path_factory):
    path = tmp_path_factory.mktemp("owners") / "ids"
    path.write_bytes(junk + b"\n")
    old, new, unlisted = handle("7.2", "a" * 12), handle("7", "b" * 12), handle("8")
    IdOwners(path).record(["7.1", "7.2"], old.token)
    IdOwners(path).record(["7"], new.token)
    assert IdOwners(path).without_reused([old, new, unlisted]) == [new, unlisted]


def test_ids_that_start_with_a_host_do_not_replace_each_other(tmp_path):
    jobs = [handle("login.example.12.0", "a" * 12), handle("login.example.13.0", "b" * 12)]
    for job in jobs:
        IdOwners(tmp_path / "ids").record([job.id], job.token)
    assert IdOwners(tmp_path / "ids").without_reused(jobs) == jobs
