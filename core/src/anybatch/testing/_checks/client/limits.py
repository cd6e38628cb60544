"""Time and memory limits, and retries that raise them."""

import shlex
from datetime import timedelta

from anybatch._model.units import MIB
from anybatch._model.values import State
from anybatch.testing._checks.samples import MEMORY_HOG
from anybatch.testing._context.check import expect
from anybatch.testing._context.client import ClientContext


async def time_limit(ctx: ClientContext) -> None:
    """A job that outruns its limit is `timeout`, even if it then exits with 0."""
    ctx.needs_enforced("time")
    with ctx.skip_if_too_short():
        job = ctx.submit(f"trap 'exit 0' TERM INT XCPU USR1 USR2; {ctx.forever}", time="3s")
    await ctx.expect_end(job, State.TIMEOUT)


async def grow_after_timeout(ctx: ClientContext) -> None:
    """With `grow`, the attempt after a timeout asks for more time."""
    ctx.needs_enforced("time")
    with ctx.skip_if_too_short():
        job = ctx.submit(
            f'[ "$ANYBATCH_ATTEMPT" = 2 ] || {{ {ctx.forever}; }}', time="5s", retries=1, grow=20
        )
    await ctx.expect_end(job, State.SUCCEEDED)
    ctx.expect_attempts(job, State.TIMEOUT, State.SUCCEEDED)
    asked = ctx.batch_of(job).resources.time
    expect(asked and asked >= timedelta(seconds=100), f"5s grew by 20 to {asked}")


async def warn_before(ctx: ClientContext) -> None:
    """The program gets its warning, also inside a pipeline, and any end after it is `timeout`."""
    ctx.needs_resource("time")
    program = ["bash", "-c", f"trap 'echo saved; kill $!; exit 0' USR1; {ctx.forever}"]
    commands = (program, f"{shlex.join(program)} | cat")
    with ctx.skip_if_too_short():
        jobs = ctx.submit_many([ctx.spec(command, time="60s", warn_before="54s") for command in commands])
    for job in jobs:
        await ctx.expect_end(job, State.TIMEOUT)
        ctx.expect_stdout(job, "saved\n")


async def memory_limit(ctx: ClientContext) -> None:
    """A job that outgrows its memory is `out_of_memory`."""
    ctx.needs_enforced("memory")
    async with ctx.suite.memory_lock:
        await ctx.expect_end(ctx.submit(MEMORY_HOG, memory="100M"), State.OUT_OF_MEMORY)


async def grow_after_out_of_memory(ctx: ClientContext) -> None:
    """With `grow`, the attempt after `out_of_memory` asks for more memory."""
    ctx.needs_enforced("memory")
    async with ctx.suite.memory_lock:
        job = ctx.submit(
            f'[ "$ANYBATCH_ATTEMPT" = 2 ] || {{ {MEMORY_HOG}; }}', memory="100M", retries=1, grow=2
        )
        await ctx.expect_end(job, State.SUCCEEDED)
    ctx.expect_attempts(job, State.OUT_OF_MEMORY, State.SUCCEEDED)
    asked = ctx.batch_of(job).resources.memory
    expect(asked == 200 * MIB + ctx.extra_memory, f"100M grew by 2 to {asked} bytes")
