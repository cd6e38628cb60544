"""What a backend's hooks promise, checked with no core in between.

Exit records hide most of a backend's mistakes from a client, until the day a job leaves none.
"""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from anybatch._model.values import Batch, Resources, State
from anybatch._plugins.shell import Reply
from anybatch.errors import QueueFullError, RejectedError, SpecError, UnavailableError
from anybatch.testing.bench import Fault
from anybatch.testing.trial import AWKWARD_FOLDER, HOG, Check, Trial, expect

CHECKS: list[Check] = []

# Two requests that differ in one field. `ranks_per_node` is missing: a scheduler need not hear of it.
REQUESTS: dict[str, tuple[Any, Any]] = {
    "cpus": (1, 2),
    "memory": (256 << 20, 2 << 30),
    "disk": (256 << 20, 2 << 30),
    "gpus": (1, 2),
    "gpu_type": ("alpha", "beta"),
    "nodes": (2, 3),
    "hosts": (("alpha",), ("beta",)),
    "time": (timedelta(minutes=2), timedelta(minutes=4)),
    "queue": ("alpha", "beta"),
    "account": ("alpha", "beta"),
    "priority": (-10, -20),
}

OUTAGES: dict[str, Fault] = {
    "fails": lambda call: Reply(call.argv, 1, "", "Connection refused\n"),
    "runs out of time": lambda call: None,
}
GARBAGE: dict[str, Fault] = {
    "prints nonsense": lambda call: Reply(call.argv, 0, "<h1>Bad Gateway</h1>\n", "")
}


def check(function: Check) -> Check:
    CHECKS.append(function)
    return function


# Most of the slow ones come first, since checks start in this order.


@check
async def time_limit_is_named(t: Trial) -> None:
    """A job that outruns `Resources.time` is stopped, and ends as `timeout`."""
    t.needs_enforced("time")
    with t.short_jobs():
        [job] = await t.send(t.batch(t.forever, time=timedelta(seconds=3)))
    end = await t.end_of(job)
    expect(
        end.state is State.TIMEOUT,
        f"a job that outran its time limit ended as {end}. Give State.TIMEOUT when the scheduler names "
        "that cause, or take 'time' out of Capabilities.enforces",
    )


@check
async def memory_limit_is_named(t: Trial) -> None:
    """A job that outgrows `Resources.memory` is stopped, and ends as `out_of_memory`."""
    t.needs_enforced("memory")
    async with t.bench.memory:
        [job] = await t.send(t.batch(HOG, memory=100 << 20))
        end = await t.end_of(job)
    expect(
        end.state is State.OUT_OF_MEMORY,
        f"a job that held 240M and asked for 100M ended as {end}. Give State.OUT_OF_MEMORY when the "
        "scheduler names that cause, or take 'memory' out of Capabilities.enforces",
    )


@check
async def capabilities_are_consistent(t: Trial) -> None:
    """What `capabilities` declares is complete, and the same for every instance."""
    can = t.can
    unknown = set(can.resources) - {field.name for field in dataclasses.fields(Resources)}
    expect(not unknown, f"Capabilities.resources takes the fields of Resources: remove {sorted(unknown)}")
    expect(
        can.max_array_size == 1 or can.index_variable,
        "an array's elements cannot tell which they are: set Capabilities.index_variable",
    )
    expect(
        can.shared_filesystem or t.hooks.has("find"),
        "with no shared file system, only `find` keeps a job from running twice: add that hook",
    )
    expect(
        t.bench.connect().capabilities().site == can.site,
        "Capabilities.site differs between two instances, so no client could carry on for another: "
        "name the cluster",
    )


@check
async def script_runs_once(t: Trial) -> None:
    """`submit` runs the script once, also from a folder with an awkward name."""
    for folder in ("plain", AWKWARD_FOLDER):
        batch = t.batch('echo ran >>"$out/ran"', under=folder)
        [job] = await t.send(batch)
        await t.gone(job)
        runs = await t.left_by(batch, 0, "ran", f"the script in {batch.folder} did not run")
        expect(runs == "ran\n", "the script ran more than once: submit it once, and never try again")


@check
async def ids_keep_their_own_ends(t: Trial) -> None:
    """`exit_info` gives each job its own exit code, also in a new instance."""
    jobs = [job for code in (0, 3, 4) for job in await t.send(t.batch(f"exit {code}"))]
    for job in jobs:
        await t.end_of(job)
    for order in (jobs, jobs[::-1]):
        answer = await t.ask(t.bench.connect().exit_info, order)
        for job, code in zip(jobs, (0, 3, 4), strict=True):
            end = answer.get(job)
            expect(
                end or not t.can.enforces,
                f"a new instance's exit_info left out job {job.id}, which has ended. Report it, and keep "
                "no state in the backend: each call may come from a new process",
            )
            expect(
                not end or (end.state, end.exit_code) == (State.FAILED if code else State.SUCCEEDED, code),
                f"job {job.id} exited with {code}, but exit_info gave {end}. Match the scheduler's rows to "
                "handles by id, never by position, and give the script's own code",
            )
            expect(
                not end or all(when is None or when.tzinfo for when in (end.started, end.ended)),
                f"exit_info gave a time with no zone: {end}. Use datetime.astimezone() on local times",
            )


@check
async def killed_script_is_a_failure(t: Trial) -> None:
    """A script that dies of SIGKILL is `failed`: no success, and no cause that nobody named."""
    [job] = await t.send(t.batch("kill -KILL $$"))
    end = await t.end_of(job)
    expect(
        end.state is State.FAILED and end.exit_code != 0,
        f"a script that killed itself ended as {end}. Give State.FAILED with the signal, and name a cause "
        "only when the scheduler does",
    )


@check
async def live_job_is_listed(t: Trial) -> None:
    """`monitor` lists a job from its submit on, also in a new instance, and `exit_info` does not."""
    batch = t.batch(t.forever)
    [job] = await t.send(batch)
    status = (await t.ask(t.bench.connect().monitor, [job])).get(job)
    expect(
        status and not status.state.ended,
        f"right after the submit, a new instance's monitor gave {status} for job {job.id}. Return the id "
        "that the scheduler lists, and keep no state in the backend",
    )
    await t.one_runs(batch, [job])
    end = (await t.ask(t.hooks.exit_info, [job])).get(job)
    expect(end is None, f"exit_info gave {end} for a running job: leave out jobs that have not ended")


@check
async def unknown_job_is_left_out(t: Trial) -> None:
    """A job that the scheduler does not know is left out of every answer, and is never a success."""
    [real] = await t.send(t.batch(t.forever))
    missing = t.stranger(real, re.sub(r"\d+", lambda n: str(int(n[0]) + 900_000), real.id, count=1))
    for hook in ("monitor", "exit_info"):
        for handles in ([missing], [missing, real]):
            answer = await t.ask(getattr(t.hooks, hook), handles)
            expect(
                missing not in answer,
                f"{hook} gave {answer.get(missing)} for a job that never existed. Leave out a handle that "
                "the scheduler does not know: absence is not success",
            )
            expect(
                hook != "monitor" or real not in handles or real in answer,
                "one unknown id made monitor lose a live job: read the rest of the scheduler's answer",
            )


@check
async def reused_id_is_a_stranger(t: Trial) -> None:
    """A job with our id and another token is neither reported nor cancelled."""
    batch = t.batch(t.forever)
    [real] = await t.send(batch)
    old = t.stranger(real, real.id)
    advice = "Ids are reused: send Batch.name or Batch.token with the job, and compare it with Handle.token"
    expect(old not in await t.ask(t.hooks.monitor, [old]), f"monitor took another job for ours. {advice}")
    await t.one_runs(batch, [real])
    await t.ask(t.hooks.cancel, [old])
    await t.stays_alive([real], f"cancel stopped another job that had the same id. {advice}")


@check
async def array_elements_match_their_ids(t: Trial) -> None:
    """Each element of an array runs once with its own index, and id N is element N's."""
    t.needs(t.can.max_array_size > 1, "Capabilities.max_array_size is 1")
    batch = t.batch('echo ran >>"$out/ran"; exit $((10 + index))', size=min(3, t.can.max_array_size))
    jobs = await t.send(batch)
    await t.gone(*jobs)
    advice = (
        f"Make {t.can.index_variable} run from Capabilities.first_index ({t.can.first_index}) "
        f"to {t.can.first_index + batch.size - 1}, and return the ids in that order"
    )
    strays = sorted(
        {path.name for path in batch.folder.glob("out.*")} - {f"out.{n}" for n in range(batch.size)}
    )
    expect(not strays, f"an array of {batch.size} ran an element outside its range ({strays}). {advice}")
    for index, job in enumerate(jobs):
        runs = await t.left_by(batch, index, "ran", f"element {index} did not run. {advice}")
        expect(runs == "ran\n", f"element {index} ran more than once. {advice}")
        end = await t.end_of(job)
        expect(
            end.exit_code == 10 + index,
            f"element {index} exited with {10 + index}, but its id {job.id} has {end}. {advice}",
        )


@check
async def throttle_is_kept(t: Trial) -> None:
    """No more than `Batch.max_running` elements run at once, and the others are `pending`."""
    t.needs(t.can.throttle and t.can.max_array_size > 1, "Capabilities.throttle is false")
    batch = dataclasses.replace(t.batch(t.forever, size=2), max_running=1)
    jobs = await t.send(batch)
    first = await t.one_runs(batch, jobs)
    [second] = set(jobs) - {first}
    await t.stays_pending(second, "Batch.max_running=1 and a running element", "throttle")
    await t.ask(t.hooks.cancel, [first])
    await t.one_runs(batch, [second])


@check
async def order_is_kept(t: Trial) -> None:
    """A batch is `pending` until the jobs of `Batch.after` have ended, and then it runs."""
    t.needs(t.can.ordering, "Capabilities.ordering is false")
    slow = t.batch(t.forever)
    [parent] = await t.send(slow)
    [quick] = await t.send(t.batch("exit 0"))
    [waits] = await t.send(dataclasses.replace(t.batch("exit 0"), after=(quick, parent)))
    runs = dataclasses.replace(t.batch('echo ran >"$out/ran"'), after=(quick,))
    [child] = await t.send(runs)
    await t.one_runs(slow, [parent])
    await t.stays_pending(waits, "a running job in Batch.after", "ordering")
    await t.ask(t.hooks.cancel, [parent])
    await t.gone(waits, child)
    await t.left_by(runs, 0, "ran", "a batch did not run after its parent had succeeded")


@check
async def cancel_stops_only_its_jobs(t: Trial) -> None:
    """`cancel` ends a running job, and spares other batches and the rest of its array."""
    batch = t.batch(t.forever, size=min(2, t.can.max_array_size))
    jobs = await t.send(batch)
    victim = await t.one_runs(batch, jobs)
    others = [job for job in jobs if job != victim] + await t.send(t.batch(t.forever))
    await t.ask(t.hooks.cancel, [victim])
    await t.gone(victim, advice="cancel must stop a job that is running")
    await t.stays_alive(
        others,
        f"cancelling job {victim.id} ended another job too. Name exactly the handles' ids, never a whole "
        "array, a job name or a user",
    )
    end = (await t.ask(t.hooks.exit_info, [victim])).get(victim)
    expect(
        not end or end.state in (State.CANCELLED, State.FAILED),
        f"a cancelled job ended as {end}: give State.CANCELLED, or State.FAILED if no cause is named",
    )


@check
async def cancel_removes_a_waiting_job(t: Trial) -> None:
    """`cancel` ends a job that has not started."""
    job = await t.waiting_job()
    await t.ask(t.hooks.cancel, [job])
    await t.gone(job, advice="cancel must also remove a job that still waits")


@check
async def ended_job_is_no_error(t: Trial) -> None:
    """`cancel` and `control` pass over a job that has ended, and still serve the others."""
    [ended] = await t.send(t.batch("exit 0"))
    await t.gone(ended)
    [live] = await t.send(t.batch(t.forever))
    values: dict[str, Any] = {"hold": None, "release": None, "signal": "USR1", "priority": -10}
    calls: dict[str, Callable[[], object]] = {
        f"control({action!r})": functools.partial(t.hooks.control, [ended], action, values[action])
        for action in t.controls
    }
    calls["cancel"] = lambda: t.hooks.cancel([ended])
    for name, call in calls.items():
        try:
            call()
        except Exception as error:
            raise AssertionError(
                f"{name} raised {error!r} for a job that had ended. A job can end at any moment, so that is "
                "no error: run the command with check=False and accept this answer"
            ) from error
    await t.ask(t.hooks.cancel, [ended, live])
    await t.gone(live, advice="cancel must go on to the live jobs after one that has ended")


@check
async def outage_is_not_an_empty_queue(t: Trial) -> None:
    """When commands fail, hang or print nonsense, hooks raise `UnavailableError` and invent nothing."""
    batch = t.batch(t.forever)
    [job] = await t.send(batch)
    hooks = t.bench.connect()
    hooks.capabilities()

    def misread(hook: str, how: str, answer: object) -> str:
        return (
            f"when every command {how}, {hook} answered {answer!r}. An outage is not an empty queue: "
            "raise reply.unavailable() unless the scheduler gave an answer that you can read"
        )

    for how, fault in (OUTAGES | GARBAGE).items():
        with hooks.intercept(fault):
            with _unavailable_or_nothing("monitor", how):
                states = hooks.monitor([job])
                expect(job in states and not states[job].state.ended, misread("monitor", how, states))
            with _unavailable_or_nothing("exit_info", how):
                ends = hooks.exit_info([job])
                expect(not ends, misread("exit_info", how, ends))
            if hooks.has("find"):
                with _unavailable_or_nothing("find", how):
                    found = hooks.find(batch)
                    expect(found == [job.id], misread("find", how, found))
    expect(
        job in await t.ask(hooks.monitor, [job]), "monitor lost a job after an outage: remember no failure"
    )
    for how, fault in OUTAGES.items():
        with hooks.intercept(fault) as calls, _unavailable_or_nothing("cancel", how):
            hooks.cancel([job])
            expect(not calls, misread("cancel", how, None))


@contextlib.contextmanager
def _unavailable_or_nothing(hook: str, how: str) -> Iterator[None]:
    try:
        yield
    except UnavailableError:
        pass
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError(
            f"when a command {how}, {hook} raised {error!r}. The outcome is unknown, and the core will try "
            "again: raise reply.unavailable()"
        ) from error


@check
async def unanswered_submit_is_not_repeated(t: Trial) -> None:
    """A submit with no readable answer raises `UnavailableError`, and is not sent again."""
    for how, fault in {"runs out of time": OUTAGES["runs out of time"], **GARBAGE}.items():
        batch = t.batch("exit 0")
        with t.hooks.intercept(fault, about=batch) as calls, _unavailable_or_nothing("submit", how):
            ids = t.adopt(batch, t.hooks.submit(batch))
            expect(
                not calls,
                f"when its command {how}, submit returned {[job.id for job in ids]}. Check the shape of an "
                "id, and raise reply.unavailable() for anything else",
            )
        sent = [(call.argv, call.stdin) for call in calls]
        expect(
            len(sent) == len(set(sent)),
            "submit sent the same command again, so a job could run twice. Leave retries to the core",
        )


@check
async def jobs_are_asked_about_in_bulk(t: Trial) -> None:
    """`monitor` and `exit_info` need fewer commands than there are jobs."""
    jobs = [job for _ in range(6) for job in await t.send(t.batch("exit 0"))]
    for hook in ("monitor", "exit_info"):
        await t.ask(getattr(t.hooks, hook), jobs[:1])  # what a backend asks only once does not count
        with t.hooks.watch() as calls:
            getattr(t.hooks, hook)(jobs)
        expect(
            len(calls) < len(jobs),
            f"{hook} ran {len(calls)} commands for {len(jobs)} jobs. Ask about all of them in one command, "
            "and split long lists with Shell.chunks",
        )
        await t.gone(*jobs)


@check
async def no_resource_is_dropped(t: Trial) -> None:
    """Each field in `Capabilities.resources` changes what is sent, or is refused."""
    probe = t.batch("exit 0")
    through_shell = bool(_sent(t, probe))
    t.needs(through_shell or t.hooks.has("preview"), "the backend runs no command and has no preview hook")
    for name in sorted(REQUESTS.keys() & set(t.can.resources)):
        company: dict[str, Any] = {"gpus": 1} if name == "gpu_type" else {}
        batches = [t.batch("exit 0", **company, **{name: value}) for value in REQUESTS[name]]
        try:
            first, second = (
                _anonymous(_sent(t, batch) if through_shell else t.hooks.preview(batch), batch)
                for batch in batches
            )
        except (SpecError, RejectedError):
            continue
        expect(
            first != second,
            f"submit sends the same for {name}={REQUESTS[name][0]} and {name}={REQUESTS[name][1]}. Pass "
            f"batch.resources.{name} to the scheduler, or take {name!r} out of Capabilities.resources so "
            "that such a job is refused",
        )


def _sent(t: Trial, batch: Batch) -> str:
    """The commands and files of a submit, which is kept from the scheduler if it goes through the shell."""
    with t.hooks.intercept(lambda call: None, about=batch) as calls, contextlib.suppress(UnavailableError):
        t.adopt(batch, t.hooks.submit(batch))
    files = [path.read_text(errors="replace") for path in sorted(batch.folder.iterdir()) if path.is_file()]
    return repr([[(call.argv, call.stdin, call.env) for call in calls], files]) if calls else ""


def _anonymous(text: str, batch: Batch) -> str:
    return text.replace(batch.token, "")


@check
async def unknown_queue_is_rejected(t: Trial) -> None:
    """A refusal is `RejectedError`, in the scheduler's words."""
    t.needs_resource("queue")
    batch = t.batch("exit 0", queue="no_such_queue")
    try:
        t.adopt(batch, t.hooks.submit(batch))
    except (RejectedError, SpecError) as error:
        expect(str(error).strip(), "the refusal has no words: raise RejectedError(reply.message)")
    except (UnavailableError, QueueFullError) as error:
        raise AssertionError(
            f"an unknown queue raised {error!r}, so the core would try for ever: raise RejectedError"
        ) from error
    else:
        raise AssertionError(
            "a job for an unknown queue was accepted. Pass batch.resources.queue on, or take 'queue' out of "
            "Capabilities.resources"
        )


@check
async def find_knows_a_batch_by_its_token(t: Trial) -> None:
    """`find` gives the ids of a submitted batch, in a new instance, and `None` for any other."""
    t.needs(t.hooks.has("find"), "the backend has no find hook")
    batches = [t.batch(t.forever, size=size) for size in {1, min(3, t.can.max_array_size)}]
    for batch in batches:
        ids = [job.id for job in await t.send(batch)]
        found = await t.ask(t.bench.connect().find, batch)
        expect(found == ids, f"submit gave {ids}, but find gave {found}: look for Batch.token or Batch.name")
    found = await t.ask(t.hooks.find, t.batch("exit 0"))
    expect(found is None, f"find gave {found} for a batch that was never submitted: return None")


@check
async def hold_and_release(t: Trial) -> None:
    """A waiting job is `held` after `control("hold")`, and no longer after `control("release")`."""
    t.needs_control("hold", "release")
    for _ in range(5):  # with no ordering, a job may start before the hold arrives
        job = await t.waiting_job()
        with contextlib.suppress(RejectedError) if not t.can.ordering else contextlib.nullcontext():
            t.hooks.control([job], "hold", None)
        await t.rounds(2)
        if (state := t.state(job)) is State.HELD or t.can.ordering:
            break
        await t.ask(t.hooks.cancel, [job])
    expect(state is State.HELD, f"after a hold, monitor gave {state}: give State.HELD for a person's hold")
    await t.ask(t.hooks.control, [job], "release", None)
    await t.until(lambda: t.state(job) is not State.HELD, "a released job to leave State.HELD")
    await t.stays_alive([job], "a release ended the job: it must only lift the hold")


@check
async def signal_reaches_the_script(t: Trial) -> None:
    """`control("signal")` delivers the named signal to a running script."""
    t.needs_control("signal")
    batch = t.batch(t.forever, first="""trap 'echo USR1 >"$out/got"; kill $!; exit 7' USR1""")
    [job] = await t.send(batch)
    await t.one_runs(batch, [job])
    await t.ask(t.hooks.control, [job], "signal", "USR1")
    await t.gone(job, advice="send the signal to the script itself")
    await t.left_by(batch, 0, "got", "the job ended without its trap for USR1: send the signal that is named")


@check
async def priority_is_passed_on(t: Trial) -> None:
    """`control("priority")` tells the scheduler the value, and the job lives on."""
    t.needs_control("priority")
    job = await t.waiting_job()
    sent = []
    for value in REQUESTS["priority"]:
        with t.hooks.watch() as calls:
            t.hooks.control([job], "priority", value)
        sent.append([(call.argv, call.stdin) for call in calls])
    expect(
        sent[0] != sent[1] or not sent[0] or not t.can.ordering,  # a job that has started needs no priority
        "control runs the same commands for two priorities: pass the value on, or take 'priority' out of "
        "Capabilities.controls",
    )
    await t.stays_alive([job], "a new priority ended the job")


@check
async def preview_changes_nothing(t: Trial) -> None:
    """`preview` writes and submits nothing."""
    t.needs(t.hooks.has("preview"), "the backend has no preview hook")
    batch = t.batch(t.forever)
    before = set(batch.folder.iterdir())
    text = await t.ask(t.hooks.preview, batch)
    expect(isinstance(text, str), f"preview gave {text!r}: return text")
    expect(set(batch.folder.iterdir()) == before, "preview wrote to Batch.folder: leave that to submit")
    if t.hooks.has("find") and (found := await t.ask(t.hooks.find, batch)):
        t.adopt(batch, found)
        raise AssertionError("preview submitted the batch: leave that to submit")
