"""Holding, signals, priority, and requests that must be refused."""

from anybatch._model.fields import RESOURCES
from anybatch._model.values import State
from anybatch.errors import RejectedError, SpecError
from anybatch.testing._checks.samples import RESOURCE_VALUES, request_for
from anybatch.testing._context.check import expect
from anybatch.testing._context.client import ClientContext


async def held_job_waits_for_release(ctx: ClientContext) -> None:
    """A held job is `held` and does not start, until it is released."""
    ctx.needs_control("hold", "release")
    running, waiting = await ctx.submit_running_and_waiting()
    waiting.hold()
    await ctx.wait_until(lambda: waiting.status().state is State.HELD, "job.hold() to give State.HELD")
    running.cancel()
    await ctx.expect_end(running, State.CANCELLED)
    await ctx.wait_for_polls(3)
    expect(waiting.status().state is State.HELD, f"a held job became {waiting.status()}")
    waiting.release()
    await ctx.wait_for_start(waiting)


async def signal_reaches_the_program(ctx: ClientContext) -> None:
    """`job.signal` reaches the program, whose own end is the verdict."""
    ctx.needs_control("signal")
    job = ctx.submit(["bash", "-c", f"trap 'echo got; kill $!; exit 7' USR1; echo started; {ctx.forever}"])
    await ctx.wait_for_start(job)
    job.signal("USR1")
    await ctx.expect_end(job, State.FAILED, 7)
    ctx.expect_stdout(job, "started\ngot\n")


async def priority(ctx: ClientContext) -> None:
    """A job may be submitted with a priority."""
    ctx.needs_resource("priority")
    job = ctx.submit("true", priority=-10)
    await ctx.expect_end(job, State.SUCCEEDED)
    expect(ctx.batch_of(job).resources.priority == -10, "the priority did not reach the backend")


async def what_cannot_be_expressed_is_refused(ctx: ClientContext) -> None:
    """A resource that the backend lacks, or an unknown queue, is refused and leaves no job behind."""
    client = ctx.own_client()
    lacking = set(RESOURCES) - set(ctx.capabilities.resources)
    requests = {name: RESOURCE_VALUES[name][1] for name in sorted(lacking & RESOURCE_VALUES.keys())}
    for name, value in (requests | {"queue": "no_such_queue"}).items():
        try:
            ctx.submit_many([ctx.spec("true", **request_for(name, value))], client)
        except (SpecError, RejectedError):
            continue
        raise AssertionError(f"{name}={value!r} was accepted: raise RejectedError when the scheduler refuses")
    expect(not list(client.jobs()), "a refused job was left in the journal")
