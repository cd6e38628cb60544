"""Damaged and senseless answers give a result or one of our errors, and end no job."""

import contextlib
import json
import re

from hypothesis import given
from hypothesis import strategies as st
from plugins.htcondor.tests.answers import (
    EVENTS,
    HELD,
    NO_JOBS,
    REPLIES,
    answering,
)
from plugins.htcondor.tests.helpers import handles, make_batch

from anybatch import (
    AnybatchError,
    Reply,
    State,
    UnavailableError,
)
from anybatch.testing import ReplayShell
from anybatch_htcondor import HTCondor, _accounting, _ads, _event_log, _status

DECIDING_CODES = re.compile(r'"(?:JobStatus|HoldReasonCode)"\s*:\s*-?\d+')
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from([3, 21, 34, 46])
)
ADS = st.builds(
    lambda code, changes: HELD | {"JobStatus": code} | changes,
    st.integers(0, 8),
    st.dictionaries(st.sampled_from(_ads.JOB_ATTRIBUTES.split(",")), SCALARS | st.lists(SCALARS, max_size=1)),
)


@given(st.text() | st.lists(ADS | SCALARS, max_size=2).map(json.dumps) | ADS.map(lambda ad: json.dumps([ad])))
def test_any_answer_gives_states_or_our_error(text):
    with contextlib.suppress(UnavailableError):
        for ad in _ads.parse(Reply(("condor_q",), 0, text, "")):
            end = _accounting.exit_info(ad)
            assert end or not _status.job_status(ad).state.ended
            assert not end or end.state is not State.SUCCEEDED or (ad["JobStatus"], ad["ExitCode"]) == (4, 0)


@given(st.integers(0, len(EVENTS)), st.integers(0, 300), st.text())
def test_a_damaged_event_log_invents_no_success(start, length, noise):
    ads = _event_log.parse(EVENTS[:start] + noise + EVENTS[start + length :])
    assert State.SUCCEEDED not in {end.state for ad in ads.values() if (end := _accounting.exit_info(ad))}


@given(name=st.sampled_from(sorted(REPLIES)), data=st.data())
def test_any_damage_gives_a_result_or_one_of_our_errors_and_ends_no_job(name, data, tmp_path_factory):
    batch = make_batch(tmp_path_factory.getbasetemp() / "damage", token=HELD["AnybatchToken"])
    stream = "stdout" if REPLIES[name]["stdout"] else "stderr"
    text = REPLIES[name][stream]
    start, length = data.draw(st.integers(0, len(text))), data.draw(st.sampled_from([0, 1, 9, len(text)]))
    damaged = REPLIES[name] | {stream: text[:start] + data.draw(st.text()) + text[start + length :]}
    programs = ["condor_q", "condor_history", "condor_submit", "condor_rm", "condor_config_val"]
    programs += ["condor_qedit", "condor_release"]
    jobs = handles(batch, ["1.0", "6.1"])
    hooks = {"monitor": [jobs], "exit_info": [jobs], "cancel": [jobs], "submit": [batch], "find": [batch]}
    ended = set()
    for hook, arguments in (hooks | {"capabilities": []}).items():
        backend = HTCondor(ReplayShell([damaged | {"argv": programs}] * 20, match="program"))
        with contextlib.suppress(AnybatchError):
            result = getattr(backend, hook)(*arguments)
            if hook in ("monitor", "exit_info"):
                ended |= {job.id for job, found in result.items() if found.state.ended}
    # Damage that leaves another valid status or hold code is no garbage: it says that the job has ended.
    if set(DECIDING_CODES.findall(damaged[stream])) <= set(DECIDING_CODES.findall(text)):
        assert ended <= ({"6.1"} if name == "history" else set())


@given(st.text() | st.text('[]{}",: \n0123456789'))
def test_garbage_ends_no_job(tmp_path_factory, garbage):
    batch = make_batch(tmp_path_factory.getbasetemp() / "garbage", token=HELD["AnybatchToken"])
    (batch.folder / "events").write_text(garbage, errors="replace")
    jobs, answer = handles(batch, ["1.0"]), {"stdout": garbage}
    with contextlib.suppress(UnavailableError):
        assert answering(*[("condor_q", answer)] * 3).monitor(jobs) == {}
    assert answering(*NO_JOBS, ("condor_history", answer), ("condor_history", {})).exit_info(jobs) == {}
