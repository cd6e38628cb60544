"""Arrays, their throttle, and batches that wait for others."""

import dataclasses

from anybatch._model.values import Handle
from anybatch.testing._context.check import expect
from anybatch.testing._context.hooks import HookContext

_NO_ROOM = "no second slot came free, so the jobs would have waited anyway"


async def array_elements_match_their_ids(ctx: HookContext) -> None:
    """Each element of an array runs once with its own index, and id N is element N's."""
    ctx.needs(ctx.capabilities.max_array_size > 1, "Capabilities.max_array_size is 1")
    batch = ctx.make_batch(
        'echo ran >>"$out/ran"; exit $((10 + index))', size=min(3, ctx.capabilities.max_array_size)
    )
    jobs = await ctx.submit(batch)
    await ctx.wait_until_gone(*jobs)
    first = ctx.capabilities.first_index
    advice = (
        f"Make {ctx.capabilities.index_variable} run from Capabilities.first_index ({first}) "
        f"to {first + batch.size - 1}, and return the ids in that order"
    )
    written = {path.name for path in batch.folder.glob("out.*")}
    strays = sorted(written - {f"out.{index}" for index in range(batch.size)})
    expect(not strays, f"an array of {batch.size} ran an element outside its range ({strays}). {advice}")
    for index, job in enumerate(jobs):
        runs = await ctx.read_output(batch, index, "ran", f"element {index} did not run. {advice}")
        expect(runs == "ran\n", f"element {index} ran more than once. {advice}")
        end = await ctx.wait_for_end(job)
        expect(
            end.exit_code == 10 + index,
            f"element {index} exited with {10 + index}, but its id {job.id} has {end}. {advice}",
        )


async def throttle_is_kept(ctx: HookContext) -> None:
    """No more than `Batch.max_running` elements run at once, and the others are `pending`."""
    ctx.needs(
        ctx.capabilities.throttle and ctx.capabilities.max_array_size > 1, "Capabilities.throttle is false"
    )
    batch = dataclasses.replace(ctx.make_batch(ctx.forever, size=2), max_running=1)
    async with ctx.suite.two_slots_lock:
        jobs = await ctx.submit(batch)
        first = await ctx.wait_for_running(batch, jobs)
        [second] = set(jobs) - {first}
        cause = f"Batch.max_running=1 and {first.id} running"
        had_room = await ctx.expect_stay_pending({second: cause}, "throttle")
        await ctx.call(ctx.hooks.cancel, [first])
    await ctx.wait_for_running(batch, [second])
    ctx.needs(had_room, _NO_ROOM)


async def order_is_kept(ctx: HookContext) -> None:
    """A job or an array is `pending` until the jobs of `Batch.after` have ended, and then it runs."""
    ctx.needs(ctx.capabilities.ordering, "Capabilities.ordering is false")
    slow_batch = ctx.make_batch(ctx.forever)
    async with ctx.suite.two_slots_lock:
        [slow] = await ctx.submit(slow_batch)
        [quick] = await ctx.submit(ctx.make_batch("exit 0"))
        children: dict[Handle, str] = {}
        for size, parents in ((1, (quick, slow)), (min(2, ctx.capabilities.max_array_size), (slow,))):
            batch = dataclasses.replace(ctx.make_batch("exit 0", size=size), after=parents)
            cause = f"Batch.size={size}, Batch.after={[each.id for each in parents]} and {slow.id} running"
            children |= dict.fromkeys(await ctx.submit(batch), cause)
        free_batch = dataclasses.replace(ctx.make_batch('echo ran >"$out/ran"'), after=(quick,))
        [free_job] = await ctx.submit(free_batch)
        await ctx.wait_for_running(slow_batch, [slow])
        had_room = await ctx.expect_stay_pending(children, "ordering")
        await ctx.call(ctx.hooks.cancel, [slow])
    await ctx.wait_until_gone(*children, free_job)
    await ctx.read_output(free_batch, 0, "ran", "a batch did not run after its parent had succeeded")
    ctx.needs(had_room, _NO_ROOM)
