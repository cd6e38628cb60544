"""What condor_submit answers, and which kind of refusal that is."""

import pytest
from plugins.htcondor.tests.answers import REFUSALS, REPLIES, answering, cuts
from plugins.htcondor.tests.helpers import make_batch

from anybatch import (
    AnybatchError,
    ArrayTooLargeError,
    ConfigError,
    QueueFullError,
    RejectedError,
    UnavailableError,
)

NOT_COMMITTED = "\nERROR: Failed to commit job submission into the queue.\n"


def test_a_submit_that_is_cut_anywhere_is_no_answer(batch):
    for cut in cuts(REPLIES["submitted"]["stdout"]):
        with pytest.raises(UnavailableError):
            answering(("condor_submit", {"stdout": cut})).submit(batch)


def test_native_lines_are_not_sent_unchecked(tmp_path):
    with pytest.raises(UnavailableError):
        answering(("condor_submit", {"rc": 255})).submit(make_batch(tmp_path, native="rnak = Memory"))


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ("owner limit", QueueFullError),
        ("requirement", RejectedError),
        ("submit while down", UnavailableError),
        ("table", UnavailableError),
    ],
)
def test_only_a_certain_refusal_is_one(batch, reply, error):
    with pytest.raises(error):
        answering(("condor_submit", reply), ("condor_submit", "dry run")).submit(batch)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, ConfigError) for name in ("denied", "no token", "expired token", "disabled", "no ticket")),
        ("no credd", UnavailableError),
        ("schedd limit", QueueFullError),
        ("submission limit", ArrayTooLargeError),
        ("disabled key", RejectedError),
        ("requirement", RejectedError),
    ],
)
def test_the_kind_of_a_refused_submit(batch, name, kind):
    with pytest.raises(AnybatchError) as caught:
        answering(("condor_submit", REFUSALS[name])).submit(batch)
    assert type(caught.value) is kind


def test_fewer_ids_than_elements_is_no_answer(tmp_path):
    with pytest.raises(UnavailableError):
        answering(("condor_submit", "submitted")).submit(make_batch(tmp_path, size=2))


@pytest.mark.parametrize(
    "reply",
    [  # From submit_utils.cpp, submit.cpp and qmgmt.cpp of 25.14.
        {"stderr": "ERROR: proxy has expired\n"},
        {"stdout": "\nHellow, bob.\nPlease visit: https://example.org/key\n\n"},
        {"stderr": f"{NOT_COMMITTED}ERROR: Project x is suspended\n"},
    ],
)
def test_what_a_person_must_mend_stops_a_submit(batch, reply):
    with pytest.raises(ConfigError, match=r"has expired|example\.org/key|is suspended"):
        answering(("condor_submit", {"rc": 1, **reply})).submit(batch)


@pytest.mark.parametrize(
    "reason",
    [  # From qmgmt.cpp of 23.0.0, and then of 25.14.
        "Setting owner to bob, which is not a valid user account",
        "username is 'bob@example.org', but only users with domain example.com can submit jobs.",
        "Setting OsUser to bob, which is not a valid OS account",
        "Unknown User bob@example.org.",
        "No OS user for bob@example.org.",
    ],
)
def test_a_user_without_an_account_is_sent_to_the_administrator(batch, reason):
    with pytest.raises(ConfigError, match="takes no jobs from you") as caught:
        answering(("condor_submit", {"rc": 1, "stderr": f"{NOT_COMMITTED}ERROR: {reason}\n"})).submit(batch)
    assert reason.rstrip(".") in str(caught.value)
