"""Outages, denials and answers that cannot be read, in queries and removals."""

import pytest
from plugins.htcondor.tests.answers import REFUSALS, REPLIES, answering
from plugins.htcondor.tests.helpers import handles

from anybatch import (
    ConfigError,
    UnavailableError,
    UnreadableError,
)
from anybatch.testing import ReplayShell
from anybatch_htcondor import HTCondor


def test_an_outage_is_named_without_the_advice_that_follows(batch):
    with pytest.raises(UnavailableError, match=r"Can't find address for schedd localhost$"):
        answering(("condor_q", "query while down")).monitor(handles(batch, ["1.0"]))
    with pytest.raises(UnavailableError, match="Can't find address"):
        answering(("condor_rm", "remove while down")).cancel(handles(batch, ["1.0"]))


@pytest.mark.parametrize("how", ["denied", "without a token"])
def test_a_denied_command_is_neither_an_outage_nor_a_job_that_has_gone(batch, how):
    job = handles(batch, ["1.0"])
    with pytest.raises(ConfigError):
        answering(("condor_q", REFUSALS[f"query {how}"])).monitor(job)
    with pytest.raises(ConfigError):
        answering(("condor_rm", REFUSALS[f"remove {how}"])).cancel(job)
    answering(("condor_rm", REFUSALS["remove no job"])).cancel(job)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("table", UnreadableError),
        ({"rc": 1, "stderr": "Error: unrecognized argument -json\n"}, UnreadableError),
        ({"stdout": ""}, UnavailableError),
        ({**REPLIES["query while down"], "rc": 0}, UnavailableError),
        # A handshake that breaks off is no verdict on the user. From authentication.cpp.
        ({"rc": 1, "stderr": "AUTHENTICATE:1002:Failure performing handshake\n"}, UnavailableError),
    ],
)
def test_no_answer_is_told_from_one_that_cannot_be_read(batch, reply, kind):
    with pytest.raises(UnavailableError) as caught:
        answering(*[("condor_q", reply)] * 3).monitor(handles(batch, ["1.0"]))
    assert type(caught.value) is kind


def test_cancel_removes_the_jobs_that_exist_even_if_it_cannot_read_the_factory(batch):
    (batch.folder / "throttled").touch()
    shell = ReplayShell([{"argv": ["condor_q"], "stdout": "[{?"}, {"argv": ["condor_rm"]}], match="program")
    with pytest.raises(UnreadableError):
        HTCondor(shell).cancel(handles(batch, ["1.0"]))
    shell.assert_done()
