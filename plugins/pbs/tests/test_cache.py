"""A site's cache in front of `qstat`. What it prints follows `process_jobs` in NCAR/qstat-cache."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from plugins.pbs.tests.helpers import TOKEN, batch, handle, replaying, row, sent

from anybatch import State, UnavailableError

SILENT = row("openpbs/unknown_id:3", stderr="", rc=0)  # valid JSON that leaves the job out


def miss(job, before=""):
    return {"argv": ["qstat"], "rc": 153, "stdout": f"{before}qstat: Unknown Job Id {job}\n"}


def new(job):
    return replace(handle(job, TOKEN), submitted=datetime.now(UTC))


def stubborn(job, *more):
    """A backend whose cache cannot be passed."""
    return replaying(SILENT, miss(job), miss(job), *more, dialect="openpbs")


def test_the_server_is_asked_only_about_what_the_cache_lacks():
    cached = miss("999999.pbs01", before=row("openpbs/exit_3:2")["stdout"])
    pbs, shell = replaying(SILENT, cached, row("openpbs/unknown_id:3", stdout=""), dialect="openpbs")
    assert list(pbs.monitor([handle("3.pbs01"), new("999999.pbs01")])) == [handle("3.pbs01")]
    assert ["QSCACHE_BYPASS" in call.env for call in shell.calls[1:]] == [False, False, True]
    assert sent(shell)[-1] == ["qstat", "-t", "-x", "-f", "999999.pbs01"]


def test_a_cache_that_cannot_be_passed_is_believed_only_of_an_old_job():
    assert (
        stubborn("7.pbs01")[0].monitor([replace(new("7.pbs01"), submitted=datetime.fromtimestamp(0, UTC))])
        == {}
    )
    (status,) = stubborn("7.pbs01")[0].monitor([new("7.pbs01")]).values()
    assert status.state is State.PENDING
    assert stubborn("7.pbs01")[0].exit_info([new("7.pbs01")]) == {}


def test_a_new_element_is_cancelled_without_the_rest_of_its_array():
    pbs, shell = stubborn("7", {"argv": ["qdel"]})  # the cache drops an array's brackets
    pbs.cancel([new("7[1].pbs01")])
    assert sent(shell)[-1] == ["qdel", "7[1].pbs01"]
    with pytest.raises(UnavailableError, match="yet"):
        stubborn("7")[0].control([new("7[1].pbs01")], "hold", None)


def test_a_child_waits_for_a_new_parent():
    pbs, shell = stubborn("7.pbs01", "openpbs/exit_3:0")
    pbs.submit(batch(after=(new("7.pbs01"),)))
    assert sent(shell)[-1][-1] == "depend=afterany:7.pbs01"


def test_a_child_is_not_parked_for_a_parent_that_the_cache_lacks():
    rows = "openpbs/dependency_deleted_parent:6", SILENT, miss("43.pbs01"), miss("43.pbs01")
    (status,) = replaying(*rows)[0].monitor([handle("45.pbs01")]).values()
    assert status.state is State.PENDING
