"""A job whose name has lost its token: the kit's recorded answers, with only the name changed."""

import json
import re

import pytest
from plugins.pbs.tests.helpers import RECORDINGS, handle, replaying, sent


def listing(dialect, job, token):
    """The first answer of `qstat` that shows the job as running, with its name changed."""
    for line in (RECORDINGS / f"{dialect}-kit.jsonl").read_text().splitlines():
        for call in json.loads(line).get("calls", []):
            text = call.get("stdout", "")
            if call["argv"][0] == "qstat" and job in text and re.search(r'job_state(":"|>)R', text):
                renamed = re.sub(rf'(Job_Name(?:":"|>)){token}', r"\1renamed", text)
                assert renamed != text
                return call | {"stdout": renamed}
    raise AssertionError(f"no answer shows {job}")


@pytest.mark.parametrize(
    ("dialect", "job", "token"),
    [
        ("openpbs", "65[1].pbs01", "k0f65d6bac8c"),
        ("torque", "91.torque01", "k62fa6c5a7a5"),
        ("torque", "65[1].torque01", "k4fcbe66529a"),
    ],
)
def test_it_is_followed_and_cancelled_and_a_stranger_is_not(dialect, job, token):
    answer = listing(dialect, job, token)
    ours, stale = handle(job, token), handle(job, "zzzzzzzzzzzz")
    backend, shell = replaying(answer, answer, answer, {"argv": ["qdel"]}, dialect=dialect)
    assert list(backend.monitor([ours, stale])) == [ours]
    backend.cancel([stale])
    backend.cancel([ours])
    assert [argv[0] for argv in sent(shell)] == ["qstat", "qstat", "qstat", "qdel"]
