"""The order of starts."""

import json

from hypothesis import given
from hypothesis import strategies as st

from anybatch_local._protocol import ENDED, READY, RUNNING
from anybatch_local._supervisor.events import parse_events
from anybatch_local._supervisor.schedule import Schedule


def schedule_of(cpus, memory=10):
    schedule = Schedule()
    schedule.apply(["limits", {"cpus": cpus, "memory": memory}])
    return schedule


def submit(schedule, token, **fields):
    usual = {
        "size": 1,
        "cpus": 1,
        "memory": 0,
        "priority": 0,
        "max_running": None,
        "after": [],
        "paired": False,
    }
    schedule.apply(["submit", schedule.last_number + 1, 0, {"token": token, **usual, **fields}])


def start_all(schedule):
    started = []
    while element := schedule.next_to_start():
        started.append((element[0].token, element[1]))
        schedule.apply(["start", *started[-1]])
    return started


def end(schedule, token, index=0):
    schedule.apply(["end", token, index, ["succeeded"]])


def test_small_jobs_pass_a_big_one_until_only_they_are_in_its_way():
    schedule = schedule_of(2)
    submit(schedule, "old")
    submit(schedule, "big", cpus=2)
    submit(schedule, "small", size=100)
    assert start_all(schedule) == [("old", 0), ("small", 0)]
    end(schedule, "old")
    assert start_all(schedule) == []
    end(schedule, "small")
    assert start_all(schedule) == [("big", 0)]


def test_what_the_first_in_line_does_not_need_stays_in_use():
    schedule = schedule_of(4)
    submit(schedule, "old", memory=8)
    start_all(schedule)
    submit(schedule, "big", memory=8, priority=1)
    submit(schedule, "hungry", memory=1)
    submit(schedule, "small", size=9)
    assert start_all(schedule) == [("small", 0), ("small", 1)]


def test_a_job_accepted_before_the_limits_shrank_runs_alone():
    schedule = schedule_of(8)
    submit(schedule, "big", cpus=8, memory=10)
    submit(schedule, "small")
    schedule.apply(["limits", {"cpus": 2, "memory": 5}])
    assert start_all(schedule) == [("big", 0)]


BATCHES = st.fixed_dictionaries(
    {
        "size": st.integers(1, 5),
        "cpus": st.integers(1, 4),
        "memory": st.sampled_from([0, 3, 10]),
        "priority": st.integers(-1, 1),
        "max_running": st.none() | st.integers(1, 2),
        "paired": st.booleans(),
    }
)


@given(st.lists(BATCHES, min_size=1, max_size=6), st.randoms(use_true_random=False))
def test_any_history_keeps_the_limits_and_runs_everything_once(batches, chance):
    schedule, elements, running, started = schedule_of(4), [], [], []

    def advance():
        for token, index in start_all(schedule):
            wanted = schedule.arrays[token].submission
            parents = wanted["after"][index : index + 1] if wanted["paired"] else wanted["after"]
            assert all(schedule.arrays[t].states[i] == ENDED for t, i in parents)
            running.append((token, index))
            started.append((token, index))
        shapes = [schedule.arrays[token].shape for token, _ in running]
        assert sum(cpus for cpus, *_ in shapes) <= 4
        assert sum(memory for _, memory, *_ in shapes) <= 10
        for array in schedule.arrays.values():
            assert array.states.count(RUNNING) <= (array.submission["max_running"] or 5)
            assert running or READY not in array.states

    dropped = set()
    for number, fields in enumerate(batches):
        after = (
            [chance.choice(elements) for _ in range(fields["size"])]
            if elements and chance.random() < 0.5
            else []
        )
        submit(schedule, f"b{number}", after=after, **fields)
        elements += [(f"b{number}", index) for index in range(fields["size"])]
        for _ in range(chance.randrange(8)):
            token, index = chance.choice(elements)
            match chance.choice(["hold", "release", "priority", "drop", "end", "restart"]):
                case "hold" | "release" as kind:
                    schedule.apply([kind, token, [index]])
                case "priority":
                    schedule.apply(["priority", token, [index], chance.randint(-2, 2)])
                case "drop" if schedule.arrays[token].is_waiting(index):
                    schedule.apply(["drop", token, [index], ["cancelled"]])
                    dropped.add((token, index))
                case "end" if running:
                    end(schedule, *running.pop(chance.randrange(len(running))))
                case "restart":
                    old, schedule = schedule, Schedule()
                    for event in json.loads(json.dumps([*old.events(), *(["start", *e] for e in running)])):
                        schedule.apply(event)
                    assert all(schedule.arrays[t].states == array.states for t, array in old.arrays.items())
            advance()
    for token, index in elements:
        schedule.apply(["release", token, [index]])
    advance()
    while running:
        end(schedule, *running.pop())
        advance()
    assert sorted(started) == sorted(set(elements) - dropped)


END = b'["end","a",0,["succeeded"]]'
CUT_ENDS = [END[:length] for length in range(len(END))]


@given(st.lists(st.binary() | st.text('[]{},:"0a').map(str.encode) | st.sampled_from(CUT_ENDS)))
def test_garbage_among_the_events_ends_no_job(lines):
    schedule = schedule_of(1)
    submit(schedule, "a")
    start_all(schedule)
    for event in parse_events(lines):
        schedule.apply(event)
    assert list(schedule.arrays["a"].states) == [RUNNING]
    schedule.apply(*parse_events([END]))
    assert list(schedule.arrays["a"].states) == [ENDED]
