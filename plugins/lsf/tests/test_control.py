"""Cancels and controls, on what Volclava really answered."""

import pytest
from plugins.lsf.tests.helpers import HELD, backend, commands, handle, last, recorded, said, showing

from anybatch import ConfigError, RejectedError, UnavailableError


@pytest.mark.parametrize(
    "answer",
    [*recorded("bkill_finished", "bkill"), last("dependency_array", "bkill")],
    ids=lambda row: " ".join(row["argv"]),
)
def test_a_cancel_that_exits_with_255_may_have_worked(answer):
    lsf, shell = backend(recorded("array_throttle", "bjobs -w")[0], answer)
    lsf.cancel([handle(f"16[{index}]", "thr") for index in (4, 1, 3)])
    assert commands(shell)[-1] == "bkill 16[1] 16[3-4]"


def test_a_login_banner_does_not_fail_a_cancel():
    answer = last("dependency_array", "bkill")
    lsf, shell = backend(showing("RUN"), answer | {"stderr": "Authorized use only\n" + answer["stderr"]})
    lsf.cancel([HELD])
    shell.assert_done()


@pytest.mark.parametrize(
    "stderr", ["Connection closed by 127.0.0.1 port 22\r\n", "Job <12>: Operation is in pro"]
)
def test_a_cancel_whose_link_broke_is_no_refusal(stderr):
    with pytest.raises(UnavailableError):
        backend(showing("RUN"), said("bkill", "", stderr, 255))[0].cancel([HELD])


def test_a_refused_cancel_is_an_error():
    answer = last("bkill_finished", "bkill 999999")
    answer["stderr"] = answer["stderr"].replace("No matching job found", "User permission denied")
    with pytest.raises(ConfigError, match="User permission denied"):
        backend(showing("RUN"), answer)[0].cancel([HELD])
    with pytest.raises(RejectedError, match="User permission denied"):  # as after an administrator's bstop
        backend(showing("PSUSP"), answer | {"argv": ["bresume"]})[0].control([HELD], "release", None)


@pytest.mark.parametrize(
    ("action", "value", "word", "command"),
    [
        ("hold", None, "PEND", "bstop 12"),
        ("hold", None, "RUN", None),
        ("release", None, "PSUSP", "bresume 12"),
        ("release", None, "USUSP", "bresume 12"),
        ("release", None, "SSUSP", None),
        ("release", None, "DONE", None),
        ("signal", "USR1", "RUN", "bkill -s USR1 12"),
        ("signal", "TERM", "PEND", None),
    ],
)
def test_controls_go_only_to_jobs_that_they_fit(action, value, word, command):
    answers = [said(command.split()[0])] if command else []
    lsf, shell = backend(showing(word), *answers)
    lsf.control([HELD], action, value)
    assert commands(shell)[1:] == ([command] if command else [])
