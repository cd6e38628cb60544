"""A job that the scheduler stops at a limit is reported with that cause."""

from datetime import timedelta

from anybatch._model.units import MIB
from anybatch._model.values import State
from anybatch.testing._checks.samples import MEMORY_HOG
from anybatch.testing._context.check import expect
from anybatch.testing._context.hooks import HookContext


async def time_limit_is_named(ctx: HookContext) -> None:
    """A job that outruns `Resources.time` is stopped, and ends as `timeout`."""
    ctx.needs_enforced("time")
    with ctx.skip_if_too_short():
        [job] = await ctx.submit(ctx.make_batch(ctx.forever, time=timedelta(seconds=3)))
    end = await ctx.wait_for_end(job)
    expect(
        end.state is State.TIMEOUT,
        f"a job that outran its time limit ended as {end}. Give State.TIMEOUT when the scheduler names "
        "that cause, or take 'time' out of Capabilities.enforces",
    )


async def memory_limit_is_named(ctx: HookContext) -> None:
    """A job that outgrows `Resources.memory` is stopped, and ends as `out_of_memory`."""
    ctx.needs_enforced("memory")
    async with ctx.suite.memory_lock:
        [job] = await ctx.submit(ctx.make_batch(MEMORY_HOG, memory=100 * MIB))
        end = await ctx.wait_for_end(job)
    expect(
        end.state is State.OUT_OF_MEMORY,
        f"a job that held 240M and asked for 100M ended as {end}. Give State.OUT_OF_MEMORY when the "
        "scheduler names that cause, or take 'memory' out of Capabilities.enforces",
    )
