"""Jobs on workers: which of the client's checks run there too, and what only a worker can meet."""

from anybatch._model.values import State
from anybatch.errors import SpecError
from anybatch.testing._checks.client import controls, data, dependencies, endings, limits, retries
from anybatch.testing._context.check import expect
from anybatch.testing._context.client import ClientContext

REPEATED = (
    limits.time_limit,
    limits.grow_after_timeout,
    limits.memory_limit,
    limits.grow_after_out_of_memory,
    endings.exit_0,
    endings.exit_3,
    endings.failure_early_in_a_pipe,
    endings.failing_setup,
    endings.missing_program,
    endings.sigkill,
    endings.cancel_while_pending,
    endings.cancel_while_running,
    endings.trapped_term,
    data.awkward_text,
    data.awkward_folders,
    data.environment,
    data.streams,
    data.stdin,
    data.inputs_and_outputs,
    controls.held_job_waits_for_release,
    controls.signal_reaches_the_program,
    controls.priority,
    dependencies.diamond,
    dependencies.failing_parent,
    dependencies.after_any,
    dependencies.stage_with_own_parents,
    retries.retries,
)


async def need_a_shared_file_system(ctx: ClientContext) -> None:
    """Without one, workers are refused with the advice to use `pack`, and no job is left behind."""
    ctx.needs(not ctx.capabilities.shared_filesystem, "Capabilities.shared_filesystem is true")
    client = ctx.own_client()
    try:
        ctx.submit_many([ctx.spec("true")], client, workers=1)
    except SpecError as refusal:
        expect("pack" in str(refusal), f"the refusal does not name pack: {refusal}")
    else:
        raise AssertionError("workers were accepted")
    expect(not list(client.jobs()), "a refused job was left in the journal")


async def cancelled_from_outside(ctx: ClientContext) -> None:
    """A worker's end stops only the job that it runs, which is no success. Another worker runs the rest."""
    ctx.needs(ctx.capabilities.shared_filesystem, "Capabilities.shared_filesystem is false")
    traps_term = f"trap 'exit 0' TERM INT; echo started; {ctx.forever}"
    commands = ("echo ran >>first", traps_term, "echo ran >>last")
    first, running, last = ctx.submit_many([ctx.spec(command) for command in commands], workers=1)
    await ctx.wait_for_start(running)
    await ctx.call(ctx.hooks.cancel, [ctx.handle_of(running)])  # as an administrator would
    await ctx.expect_end(first, State.SUCCEEDED)
    await ctx.expect_end(running, (State.CANCELLED, State.NODE_FAILURE))
    await ctx.expect_end(last, State.SUCCEEDED)
    ctx.expect_file(ctx.folder / "first", "ran\n")
    ctx.expect_file(ctx.folder / "last", "ran\n")
