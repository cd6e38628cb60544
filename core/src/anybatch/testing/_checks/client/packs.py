"""Several jobs that run in turn inside one of the scheduler's."""

from anybatch._model.values import State
from anybatch.testing._context.check import expect
from anybatch.testing._context.client import ClientContext


async def pack_keeps_verdicts_apart(ctx: ClientContext) -> None:
    """Packed jobs share one element, and each has its own code and output."""
    jobs = ctx.submit_pack([f"echo {n}; exit {n % 2}" for n in range(4)])
    for n, job in enumerate(jobs):
        await ctx.expect_end(job, State.FAILED if n % 2 else State.SUCCEEDED, n % 2)
        ctx.expect_stdout(job, f"{n}\n")
    expect(len({job.native_id for job in jobs}) == 1, "a pack took more than one element")


async def pack_keeps_time_limits_apart(ctx: ClientContext) -> None:
    """A packed job is stopped at its own time limit, and the next one runs."""
    ctx.needs_resource("time")
    commands = (ctx.forever, "true", "true", "true")
    with ctx.skip_if_too_short():
        slow, *rest = ctx.submit_many([ctx.spec(command, time="6s") for command in commands], pack=4)
    await ctx.expect_end(slow, State.TIMEOUT)
    for job in rest:
        await ctx.expect_end(job, State.SUCCEEDED)


async def cancel_one_of_a_pack(ctx: ClientContext) -> None:
    """Cancelling packed jobs, running or not, spares the rest of the pack."""
    ctx.needs(ctx.capabilities.shared_filesystem, "Capabilities.shared_filesystem is false")
    jobs = ctx.submit_pack([f"echo started; {ctx.forever}", "echo ran", "echo ran", "echo ran"])
    await ctx.wait_for_start(jobs[0])
    ctx.client.cancel([jobs[2], jobs[0]])
    states = (State.CANCELLED, State.SUCCEEDED, State.CANCELLED, State.SUCCEEDED)
    for job, state in zip(jobs, states, strict=True):
        await ctx.expect_end(job, state)
    ctx.expect_stdout(jobs[2], "")


async def killed_pack(ctx: ClientContext) -> None:
    """When a pack is killed, ended jobs keep their verdicts, and those not started are sent again."""
    ctx.needs(ctx.capabilities.shared_filesystem, "Capabilities.shared_filesystem is false")
    first, running, last = ctx.submit_pack(
        ["echo ran >>first", f"echo started; {ctx.forever}", "echo ran >>last"]
    )
    await ctx.wait_for_start(running)
    await ctx.call(ctx.hooks.cancel, [ctx.handle_of(running)])  # as an administrator would
    await ctx.expect_end(first, State.SUCCEEDED)
    await ctx.expect_end(running, (State.CANCELLED, State.FAILED))
    await ctx.expect_end(last, State.SUCCEEDED)
    ctx.expect_file(ctx.folder / "first", "ran\n")
    ctx.expect_file(ctx.folder / "last", "ran\n")
