"""The `cancel` hook, on running, waiting and ended jobs."""

import functools
from collections.abc import Callable
from typing import Any

from anybatch._model.values import State
from anybatch.testing._context.check import expect
from anybatch.testing._context.hooks import HookContext


async def cancel_stops_only_its_jobs(ctx: HookContext) -> None:
    """`cancel` ends a running job, and spares other batches and the rest of its array."""
    batch = ctx.make_batch(ctx.forever, size=min(2, ctx.capabilities.max_array_size))
    jobs = await ctx.submit(batch)
    victim = await ctx.wait_for_running(batch, jobs)
    others = [job for job in jobs if job != victim]
    others += await ctx.submit(ctx.make_batch(ctx.forever))
    await ctx.call(ctx.hooks.cancel, [victim])
    await ctx.wait_until_gone(victim, advice="cancel must stop a job that is running")
    await ctx.expect_stays_live(
        others,
        f"cancelling job {victim.id} ended another job too. Name exactly the handles' ids, never a whole "
        "array, a job name or a user",
    )
    end = (await ctx.call(ctx.hooks.exit_info, [victim])).get(victim)
    expect(
        not end or end.state in (State.CANCELLED, State.FAILED),
        f"a cancelled job ended as {end}: give State.CANCELLED, or State.FAILED if no cause is named",
    )


async def cancel_removes_a_waiting_job(ctx: HookContext) -> None:
    """`cancel` ends a job that has not started."""
    job = await ctx.submit_waiting_job()
    status = (await ctx.call(ctx.hooks.monitor, [job])).get(job)
    await ctx.call(ctx.hooks.cancel, [job])
    await ctx.wait_until_gone(job, advice="cancel must also remove a job that still waits")
    ctx.needs(status and status.state is State.PENDING, "the job started at once, so none was seen to wait")


async def ended_job_is_no_error(ctx: HookContext) -> None:
    """`cancel` and `control` pass over a job that has ended, and still serve the others."""
    [ended] = await ctx.submit(ctx.make_batch("exit 0"))
    await ctx.wait_until_gone(ended)
    [live] = await ctx.submit(ctx.make_batch(ctx.forever))
    values: dict[str, Any] = {"hold": None, "release": None, "signal": "USR1", "priority": -10}
    calls: dict[str, Callable[[], object]] = {
        f"control({action!r})": functools.partial(ctx.hooks.control, [ended], action, values[action])
        for action in ctx.controls
    }
    calls["cancel"] = lambda: ctx.hooks.cancel([ended])
    for name, call in calls.items():
        try:
            call()
        except Exception as error:
            raise AssertionError(
                f"{name} raised {error!r} for a job that had ended. A job can end at any moment, so that is "
                "no error: run the command with check=False and accept this answer"
            ) from error
    await ctx.call(ctx.hooks.cancel, [ended, live])
    await ctx.wait_until_gone(
        live, advice="cancel must stop each live job, also one that waits or follows an ended one"
    )
