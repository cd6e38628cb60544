"""What a user is promised on every backend, checked through the public `Client`.

Jobs give their evidence on stdout, which arrives with or without a shared file system.
"""

import dataclasses
import itertools
import os
import random
import shlex
import signal
from datetime import timedelta
from unittest import mock

from anybatch._model.values import Resources, State
from anybatch.errors import RejectedError, SpecError
from anybatch.testing.hook_checks import REQUESTS
from anybatch.testing.trial import AWKWARD_FOLDER, HOG, Check, Trial, expect

CHECKS: list[Check] = []

FRAGMENTS = [
    *(
        " ",
        "  ",
        "'",
        '"',
        "\\",
        "\\q",
        "$HOME",
        "${x}",
        "$(touch ran)",
        "`touch ran`",
        "$$(x)",
        "$ENV(HOME)",
    ),
    *("%j", "%J", "%", "*", "~", ";", "&", "|", ",", "=", ">", "!", "-n", "#", "\t", "é", "日本語", "🙂"),
    *("\n", "\n#SBATCH --hold\n", "\n#$ -h\n", "\n#PBS -h\n", "\n#BSUB -H\n", "\nqueue 2\n", "\r\n"),
]


def check(function: Check) -> Check:
    CHECKS.append(function)
    return function


# Time and memory. These are the slow ones, and checks start in this order.


@check
async def time_limit(t: Trial) -> None:
    """A job that outruns its limit is `timeout`, even if it then exits with 0."""
    t.needs_enforced("time")
    with t.short_jobs():
        job = t.submit(f"trap 'exit 0' TERM INT XCPU USR1 USR2; {t.forever}", time="3s")
    await t.ends(job, State.TIMEOUT)


@check
async def grow_after_timeout(t: Trial) -> None:
    """With `grow`, the attempt after a timeout asks for more time."""
    t.needs_enforced("time")
    with t.short_jobs():
        job = t.submit(f'[ "$ANYBATCH_ATTEMPT" = 2 ] || {{ {t.forever}; }}', time="5s", retries=1, grow=20)
    await t.ends(job, State.SUCCEEDED)
    t.had_attempts(job, State.TIMEOUT, State.SUCCEEDED)
    asked = t.batch_of(job).resources.time
    expect(asked and asked >= timedelta(seconds=100), f"5s grew by 20 to {asked}")


@check
async def warn_before(t: Trial) -> None:
    """The program gets its warning, also inside a pipeline, and any end after it is `timeout`."""
    t.needs_resource("time")
    program = ["bash", "-c", f"trap 'echo saved; kill $!; exit 0' USR1; {t.forever}"]
    commands = (program, f"{shlex.join(program)} | cat")
    with t.short_jobs():
        jobs = t.submit_many([t.spec(command, time="60s", warn_before="54s") for command in commands])
    for job in jobs:
        await t.ends(job, State.TIMEOUT)
        t.printed(job, "saved\n")


@check
async def memory_limit(t: Trial) -> None:
    """A job that outgrows its memory is `out_of_memory`."""
    t.needs_enforced("memory")
    async with t.bench.memory:
        await t.ends(t.submit(HOG, memory="100M"), State.OUT_OF_MEMORY)


@check
async def grow_after_out_of_memory(t: Trial) -> None:
    """With `grow`, the attempt after `out_of_memory` asks for more memory."""
    t.needs_enforced("memory")
    async with t.bench.memory:
        job = t.submit(f'[ "$ANYBATCH_ATTEMPT" = 2 ] || {{ {HOG}; }}', memory="100M", retries=1, grow=2)
        await t.ends(job, State.SUCCEEDED)
    t.had_attempts(job, State.OUT_OF_MEMORY, State.SUCCEEDED)
    asked = t.batch_of(job).resources.memory
    expect(asked == 200 << 20, f"100M grew by 2 to {asked} bytes")


# Endings


@check
async def forgotten_job(t: Trial) -> None:
    """A job that the scheduler has forgotten keeps its own code, and with no record it is `lost`."""
    client = t.own_client(forgetful=True)
    jobs = t.submit_many([t.spec("true"), t.spec("exit 3")], client)
    await t.ends(jobs[0], State.SUCCEEDED, 0)
    await t.ends(jobs[1], State.FAILED, 3)
    if t.can.shared_filesystem:  # otherwise a missing record is a missing output, which has its own end
        # The script is the command's grandparent.
        kill = "read -r _ _ _ up _ </proc/$PPID/stat || up=$(ps -o ppid= -p $PPID); kill -KILL $up"
        [job] = t.submit_many([t.spec(["bash", "-c", kill])], client)
        await t.ends(job, State.LOST)


@check
async def exit_0(t: Trial) -> None:
    """A job that exits with 0 has `succeeded`, with a host and times."""
    end = await t.ends(t.submit(["true"]), State.SUCCEEDED, 0)
    expect(
        end.host and end.started and end.ended and end.started.tzinfo and end.started <= end.ended,
        f"the host or a time is missing or wrong in {end}. Check Capabilities.host_variable",
    )


@check
async def exit_3(t: Trial) -> None:
    """Any other code is `failed`, also those to which a scheduler gives a meaning."""
    codes = (3, 99, 100)
    for job, code in zip(t.submit_many([t.spec(f"exit {code}") for code in codes]), codes, strict=True):
        await t.ends(job, State.FAILED, code)


@check
async def failure_early_in_a_pipe(t: Trial) -> None:
    """A pipeline fails when any of its commands does."""
    await t.ends(t.submit("(exit 5) | cat"), State.FAILED, 5)


@check
async def failing_setup(t: Trial) -> None:
    """A failing `setup` line fails the job before its command, and a good one shapes the command's shell."""
    specs = [t.spec("echo ran", setup=["false", "true"]), t.spec("echo $MADE", setup=["MADE=here"])]
    bad, good = t.submit_many(specs)
    await t.ends(bad, State.FAILED, 1)
    t.printed(bad, "")
    await t.ends(good, State.SUCCEEDED)
    t.printed(good, "here\n")


@check
async def missing_program(t: Trial) -> None:
    """A program that the node lacks is `failed` with 127."""
    await t.ends(t.submit("no-such-program --version"), State.FAILED, 127)


@check
async def sigkill(t: Trial) -> None:
    """A command that dies of SIGKILL is `failed`, with that signal."""
    async with t.bench.memory:  # a kill for memory on the same node would be taken for the cause
        job = t.submit(["bash", "-c", "kill -KILL $$"])
        end = await t.ends(job, State.FAILED, 137)
    expect(end.signal == signal.SIGKILL, f"the signal is missing in {end}")


@check
async def cancel_while_pending(t: Trial) -> None:
    """A job that is cancelled while it waits is `cancelled`, and never runs."""
    running, waiting = await t.one_running_one_waiting()
    waiting.cancel()
    await t.ends(waiting, State.CANCELLED)
    expect(not running.status().state.ended, "cancelling one job ended another: cancel exactly the handles")
    running.cancel()
    await t.ends(running, State.CANCELLED)
    t.printed(waiting, "")


@check
async def cancel_while_running(t: Trial) -> None:
    """A running job is `cancelled`, and another client can do that."""
    job = t.submit(f"echo started; {t.forever}")
    await t.one_started(job)
    t.bench.new_client().get(job.id).cancel()
    await t.ends(job, State.CANCELLED)


@check
async def trapped_term(t: Trial) -> None:
    """A cancelled job that traps TERM and exits with 0 is `cancelled`."""
    job = t.submit(f"trap 'exit 0' TERM INT; echo started; {t.forever}")
    await t.one_started(job)
    job.cancel()
    await t.ends(job, State.CANCELLED)


# Text, environment and files


@check
async def awkward_text(t: Trial) -> None:
    """Arguments, variables and names arrive unchanged, and none of them is run."""
    seeded = random.Random(0)
    texts = ["".join(FRAGMENTS), *("".join(seeded.choices(FRAGMENTS, k=5)) for _ in range(3))]
    show = ["bash", "-c", 'printf "%s\\0" "$TEXT" "$@"', "show"]
    specs = [t.spec([*show, text, "", *FRAGMENTS], env={"TEXT": text}, name=text[:100]) for text in texts]
    for job, text in zip(t.submit_many(specs), texts, strict=True):
        await t.ends(job, State.SUCCEEDED)
        t.printed(job, "".join(f"{word}\0" for word in (text, text, "", *FRAGMENTS)))
        expect(job.spec.name == text[:100], f"the name {text[:100]!r} became {job.spec.name!r}")
    expect(not (t.folder / "ran").exists(), "text was run as a command")


@check
async def awkward_folders(t: Trial) -> None:
    """The working folder, the spool and the output path may hold any character."""
    (cwd := t.folder / AWKWARD_FOLDER).mkdir()
    spec = t.spec("echo here | tee made", cwd=cwd, stdout=f"{AWKWARD_FOLDER}/log", outputs=["made"])
    [job] = t.submit_many([spec], t.own_client(spool=f"spool {AWKWARD_FOLDER}"))
    await t.ends(job, State.SUCCEEDED, advice="Keep Batch.folder out of directives, or escape it there.")
    t.holds(cwd / "made", "here\n")
    t.holds(cwd / AWKWARD_FOLDER / "log", "here\n")


@check
async def environment(t: Trial) -> None:
    """A job sees the submitter's variables unless told not to, its own `env`, and who it is."""
    show = 'echo "${KIT_OUTER-unset} $KIT_OWN $ANYBATCH_JOB_ID $ANYBATCH_ATTEMPT $ANYBATCH_CPUS"'
    show += '; [ -n "$ANYBATCH_HOSTS" ]'
    cpus = 1 if "cpus" in t.can.resources else None
    with mock.patch.dict(os.environ, KIT_OUTER="outer"):
        specs = [t.spec(show, env={"KIT_OWN": "own"}, inherit_env=each, cpus=cpus) for each in (True, False)]
        jobs = t.submit_many(specs)
    for job, outer in zip(jobs, ("outer", "unset"), strict=True):
        await t.ends(job, State.SUCCEEDED)
        t.printed(job, f"{outer} own {job.id} 1 1\n", "Keep the submitter's variables from the scheduler.")


@check
async def streams(t: Trial) -> None:
    """stdout and stderr are kept apart or joined, in the spool or where the job says."""
    command = "echo out; echo err >&2"
    named = t.spec(command, stdout="logs/{id}.out", stderr="logs/{id}.err")
    jobs = t.submit_many([t.spec(command), named, t.spec(command, join_output=True)])
    for job in jobs:
        await t.ends(job, State.SUCCEEDED)
    t.printed(jobs[0], "out\n")
    t.holds(jobs[0].stderr, "err\n")
    t.holds(t.folder / "logs" / f"{jobs[1].id}.out", "out\n")
    t.holds(t.folder / "logs" / f"{jobs[1].id}.err", "err\n")
    t.printed(jobs[2], "out\nerr\n")


@check
async def stdin(t: Trial) -> None:
    """A job reads the file named in `stdin`, and otherwise nothing."""
    (t.folder / "in").write_text("text\n")
    jobs = t.submit_many([t.spec(["cat"], stdin="in"), t.spec(["cat"])])
    for job, text in zip(jobs, ("text\n", ""), strict=True):
        await t.ends(job, State.SUCCEEDED)
        t.printed(job, text)


@check
async def inputs_and_outputs(t: Trial) -> None:
    """A command finds its `inputs` and leaves its `outputs`, and an early failure keeps its code."""
    (t.folder / "data").mkdir()
    (t.folder / "data" / "a b").write_text("one\n")
    (t.folder / "c").write_text("two\n")
    command = "mkdir result && cat 'data/a b' c >result/both"
    specs = [t.spec(command, inputs=["data", "c"], outputs=["result"]), t.spec("exit 3", outputs=["never"])]
    copies, fails = t.submit_many(specs)
    await t.ends(copies, State.SUCCEEDED, advice="Carry both folders of each entry in Batch.files.")
    t.holds(t.folder / "result" / "both", "one\ntwo\n")
    await t.ends(fails, State.FAILED, 3)


# Groups and controls


@check
async def group_is_sent_as_arrays(t: Trial) -> None:
    """Different commands share a submission where there are arrays, and each runs once as itself."""
    jobs = t.submit_many([t.spec(f"echo {n} $ANYBATCH_JOB_ID; exit {n}") for n in range(4)])
    for n, job in enumerate(jobs):
        await t.ends(job, State.FAILED if n else State.SUCCEEDED, n)
        t.printed(job, f"{n} {job.id}\n")
    expect(len({job.native_id for job in jobs}) == 4, "jobs share a native id: give each element its own")
    t.sent_in_few(jobs)


@check
async def max_running(t: Trial) -> None:
    """No more than `max_running` jobs of a group run at once."""
    jobs = t.submit_many([t.spec("date +%s; sleep 2; date +%s") for _ in range(3)], max_running=1)
    for job in jobs:
        await t.ends(job, State.SUCCEEDED)
    spans = sorted([int(second) for second in job.stdout.read_text().split()] for job in jobs)
    expect(
        all(before[1] <= after[0] for before, after in itertools.pairwise(spans)),
        f"jobs overlapped under max_running=1: {spans}. Honour Batch.max_running, or set throttle=False",
    )


@check
async def submit_limits(t: Trial) -> None:
    """Under `max_queued` and `submit_rate`, jobs are held back and fed in, and each runs once."""
    client = t.own_client(max_queued=2, submit_rate="20/m")
    jobs = t.submit_many([t.spec(f"echo {n}") for n in range(4)], client)
    for n, job in enumerate(jobs):
        await t.ends(job, State.SUCCEEDED)
        t.printed(job, f"{n}\n")
    sizes = [batch.size for batch, _ in t.spy(client).batches]
    expect(max(sizes) <= 2 and sum(sizes) == 4, f"under max_queued=2, four jobs went out as {sizes}")
    times = sorted({job._row()["submitted"] for job in jobs})
    gap = min(after - before for before, after in itertools.pairwise(times))
    expect(gap >= 2.9, f"under a submit_rate of 20 a minute, two were {gap:.1f} s apart")


@check
async def held_job_waits_for_release(t: Trial) -> None:
    """A held job is `held` and does not start, until it is released."""
    t.needs_control("hold", "release")
    running, waiting = await t.one_running_one_waiting()
    waiting.hold()
    await t.until(lambda: waiting.status().state is State.HELD, "job.hold() to give State.HELD")
    running.cancel()
    await t.ends(running, State.CANCELLED)
    await t.rounds(3)
    expect(waiting.status().state is State.HELD, f"a held job became {waiting.status()}")
    waiting.release()
    await t.one_started(waiting)


@check
async def signal_reaches_the_program(t: Trial) -> None:
    """`job.signal` reaches the program, whose own end is the verdict."""
    t.needs_control("signal")
    job = t.submit(["bash", "-c", f"trap 'echo got; kill $!; exit 7' USR1; echo started; {t.forever}"])
    await t.one_started(job)
    job.signal("USR1")
    await t.ends(job, State.FAILED, 7)
    t.printed(job, "started\ngot\n")


@check
async def priority(t: Trial) -> None:
    """A job may be submitted with a priority."""
    t.needs_resource("priority")
    job = t.submit("true", priority=-10)
    await t.ends(job, State.SUCCEEDED)
    expect(t.batch_of(job).resources.priority == -10, "the priority did not reach the backend")


@check
async def what_cannot_be_expressed_is_refused(t: Trial) -> None:
    """A resource that the backend lacks, or an unknown queue, is refused and leaves no job behind."""
    client = t.own_client()
    lacking = {field.name for field in dataclasses.fields(Resources)} - set(t.can.resources)
    requests = {name: REQUESTS[name][1] for name in sorted(lacking & REQUESTS.keys())}
    for name, value in (requests | {"queue": "no_such_queue"}).items():
        company = {"gpus": 1} if name == "gpu_type" else {}
        try:
            t.submit_many([t.spec("true", **company, **{name: value})], client)
        except (SpecError, RejectedError):
            continue
        raise AssertionError(f"{name}={value!r} was accepted: raise RejectedError when the scheduler refuses")
    expect(not list(client.jobs()), "a refused job was left in the journal")


# Dependencies


@check
async def diamond(t: Trial) -> None:
    """A graph runs in order. Where the scheduler keeps order, no client need be alive for it."""
    client = t.own_client()
    top = t.spec("sleep 2; echo a >a", outputs=["a"])
    sides = [t.spec(f"cat a >{n}; echo {n} >>{n}", after=[top], inputs=["a"], outputs=[n]) for n in "bc"]
    barrier = t.spec(None, after=sides)
    bottom = t.spec("cat b c >part; mv part d", after=[barrier], inputs=["b", "c"], outputs=["d"])
    jobs = t.submit_many([top, *sides, barrier, bottom], client)
    if t.can.ordering and t.can.shared_filesystem:
        await t.until(  # a client does nothing between calls
            (t.folder / "d").exists,
            "a graph to finish with no client. Start a batch once Batch.after has ended, and no sooner",
        )
    for job in jobs:
        await t.ends(job, State.SUCCEEDED)
    t.holds(t.folder / "d", "a\nb\na\nc\n")


@check
async def failing_parent(t: Trial) -> None:
    """No descendant of a failed job runs. Each is `skipped`, and a child names the parent."""
    parent = t.submit("sleep 1; exit 3")
    child = t.submit("echo ran", after=[parent])
    grandchild = t.submit("echo ran", after=[t.submit(None, after=[child])])
    await t.ends(parent, State.FAILED, 3)
    late = t.submit("echo ran", after=[parent])
    for job in (child, grandchild, late):
        end = await t.ends(job, State.SKIPPED)
        t.printed(job, "")
        expect(job is grandchild or parent.id in (end.reason or ""), f"{end} does not name {parent.id}")


@check
async def after_any(t: Trial) -> None:
    """`after_any` runs a job once its parents have ended, whether they failed or were cancelled."""
    fails, stopped = t.submit_many([t.spec("exit 3"), t.spec(f"echo started; {t.forever}")])
    child = t.submit("echo ran", after_any=[fails, stopped])
    await t.one_started(stopped)
    await t.rounds(2)
    expect(child.status().state is State.PENDING, f"while its parent ran, a child was {child.status()}")
    stopped.cancel()
    await t.ends(child, State.SUCCEEDED)
    t.printed(child, "ran\n")


@check
async def stage_with_own_parents(t: Trial) -> None:
    """Jobs that each wait for their own parent share a submission, and each follows its own parent."""
    client = t.own_client()
    commands = ["sleep 2; echo 0 >0", "exit 3", "echo 2 >2"]
    parents = [t.spec(command, outputs=[str(n)]) for n, command in enumerate(commands)]
    children = [t.spec(f"cat {n}", after=[parent], inputs=[str(n)]) for n, parent in enumerate(parents)]
    jobs = t.submit_many(parents + children, client)[3:]
    for n, job in enumerate(jobs):
        await t.ends(job, State.SKIPPED if n == 1 else State.SUCCEEDED)
        t.printed(job, "" if n == 1 else f"{n}\n")
    if t.can.ordering and t.can.max_array_size >= 3:
        sent = len(t.spy(client).batches)
        expect(sent <= 3, f"two stages of three jobs took {sent} submissions")


# Retries and packs


@check
async def retries(t: Trial) -> None:
    """A job ends with its last attempt, and each attempt keeps its own end."""
    commands = ('[ "$ANYBATCH_ATTEMPT" = 2 ]', "exit $ANYBATCH_ATTEMPT")
    mends, never = t.submit_many([t.spec(command, retries=1, retry_on=["failed"]) for command in commands])
    await t.ends(mends, State.SUCCEEDED)
    t.had_attempts(mends, State.FAILED, State.SUCCEEDED)
    await t.ends(never, State.FAILED, 2)
    t.had_attempts(never, State.FAILED, State.FAILED)


@check
async def pack_keeps_verdicts_apart(t: Trial) -> None:
    """Packed jobs share one element, and each has its own code and output."""
    jobs = t.submit_pack([f"echo {n}; exit {n % 2}" for n in range(4)])
    for n, job in enumerate(jobs):
        await t.ends(job, State.FAILED if n % 2 else State.SUCCEEDED, n % 2)
        t.printed(job, f"{n}\n")
    expect(len({job.native_id for job in jobs}) == 1, "a pack took more than one element")


@check
async def pack_keeps_time_limits_apart(t: Trial) -> None:
    """A packed job is stopped at its own time limit, and the next one runs."""
    t.needs_resource("time")
    commands = (t.forever, "true", "true", "true")
    with t.short_jobs():
        slow, *rest = t.submit_many([t.spec(command, time="6s") for command in commands], pack=4)
    await t.ends(slow, State.TIMEOUT)
    for job in rest:
        await t.ends(job, State.SUCCEEDED)


@check
async def cancel_one_of_a_pack(t: Trial) -> None:
    """Cancelling packed jobs, running or not, spares the rest of the pack."""
    t.needs(t.can.shared_filesystem, "Capabilities.shared_filesystem is false")
    jobs = t.submit_pack([f"echo started; {t.forever}", "echo ran", "echo ran", "echo ran"])
    await t.one_started(jobs[0])
    t.client.cancel([jobs[2], jobs[0]])
    for job, state in zip(jobs, (State.CANCELLED, State.SUCCEEDED) * 2, strict=True):
        await t.ends(job, state)
    t.printed(jobs[2], "")


@check
async def killed_pack(t: Trial) -> None:
    """When a pack is killed, ended jobs keep their verdicts, and those not started are sent again."""
    t.needs(t.can.shared_filesystem, "Capabilities.shared_filesystem is false")
    first, running, last = t.submit_pack(
        ["echo ran >>first", f"echo started; {t.forever}", "echo ran >>last"]
    )
    await t.one_started(running)
    await t.ask(t.hooks.cancel, [t.handle_of(running)])  # as an administrator would
    await t.ends(first, State.SUCCEEDED)
    await t.ends(running, (State.CANCELLED, State.FAILED))
    await t.ends(last, State.SUCCEEDED)
    t.holds(t.folder / "first", "ran\n")
    t.holds(t.folder / "last", "ran\n")
